-- Made-up and real sales never share a row, so the made-up ones can be removed exactly.
CREATE TABLE revenue_7d (
    day date NOT NULL,  -- The last of the seven.
    is_sample boolean NOT NULL,
    orders bigint NOT NULL,
    revenue numeric NOT NULL,
    PRIMARY KEY (day, is_sample)
);

CREATE TABLE monthly_close (
    month date NOT NULL,  -- Its first day.
    is_sample boolean NOT NULL,
    orders bigint NOT NULL,
    revenue numeric NOT NULL,
    PRIMARY KEY (month, is_sample)
);
