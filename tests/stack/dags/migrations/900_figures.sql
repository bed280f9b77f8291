CREATE TABLE amounts (day date NOT NULL, amount bigint NOT NULL);

-- A row for each execution of a figure's task. A day's last row is its figure.
CREATE TABLE figures (
    id     bigint GENERATED ALWAYS AS IDENTITY,
    dag_id text NOT NULL,
    day    date NOT NULL,
    value  bigint NOT NULL
);
