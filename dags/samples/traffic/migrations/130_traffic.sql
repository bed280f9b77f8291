-- Made-up and real events never share a row, so the made-up ones can be removed exactly.
CREATE TABLE traffic (
    day date NOT NULL,
    page text,
    is_sample boolean NOT NULL,
    events bigint NOT NULL,
    visitors bigint NOT NULL
);
CREATE INDEX ON traffic (day);
