"""Steers the DAGs of tests/stack/dags/figure_dags.py, and works out in plain SQL what they should give."""

from datetime import date, timedelta

# For each DAG, which amounts `a` belong to its figure `f`.
PLAIN_SQL = {
    "7_days": "a.day BETWEEN f.day - 6 AND f.day",
    "to_date": "a.day <= f.day AND date_trunc('month', a.day) = date_trunc('month', f.day)",
    "ever": "a.day <= f.day",
    "running": "a.day BETWEEN '{first}' AND f.day",
    "close": "date_trunc('month', a.day) = f.day",
    "plain_months": "date_trunc('month', a.day) = f.day",
    "weekdays": "a.day BETWEEN f.day AND f.day + CASE extract(isodow FROM f.day) WHEN 5 THEN 2 ELSE 0 END",
}


def days_from(first, count):
    return [date.fromisoformat(first) + timedelta(days=number) for number in range(count)]


class Figures:
    """Some days of the DAG `name`, and of those kinds of figure over it."""

    def __init__(self, stack, days, kinds, name="amounts"):
        self.stack, self.days, self.kinds, self.name = stack, days, kinds, name
        self.dags = [name, *(f"{name}_{kind}" for kind in kinds)]
        self.within = f"BETWEEN '{days[0]}' AND '{days[-1]}'"
        self.sent = {}

    def send(self, amounts):
        self.sent |= amounts
        self.stack.upload_all({f"{self.name}_{day}.csv": f"Amount\n{amount}\n" for day, amount in amounts.items()})

    def backfill(self, dag_id, days, *options, check=True):
        return self.stack.cli("backfill", dag_id, "--from", days[0], "--to", days[-1], *options, check=check)

    def load(self):
        """Send a file for each day, and run the DAG that takes them."""
        for dag_id in self.dags:
            self.stack.wait_for_dag(dag_id)
        self.send({day: 100 + number for number, day in enumerate(self.days)})
        self.backfill(self.name, self.days)

    def all_loaded(self):
        rows = self.stack.sql(f"SELECT day, amount FROM {self.name} WHERE day {self.within}")
        return {date.fromisoformat(row["day"]): int(row["amount"]) for row in rows} == self.sent

    def values(self):
        """For each DAG and day: its figure, and what plain SQL gives. They are read at one instant."""
        queries = [
            f"""(SELECT DISTINCT ON (day) dag_id, day, value, (
                     SELECT sum(amount) FROM {self.name} a WHERE {PLAIN_SQL[kind].format(first=self.days[0])})
                 FROM figures f WHERE dag_id = '{self.name}_{kind}' AND day {self.within} ORDER BY day, id DESC)"""
            for kind in self.kinds
        ]
        rows = self.stack.sql(" UNION ALL ".join(queries))
        return {(row["dag_id"], row["day"]): (row["value"], row["sum"]) for row in rows}

    def wrong(self):
        return {key: pair for key, pair in self.values().items() if pair[0] != pair[1]}

    def executions(self):
        """How often the figures' tasks have executed, by kind."""
        rows = self.stack.sql(f"SELECT dag_id FROM figures WHERE day {self.within}")
        return {kind: sum(row["dag_id"] == f"{self.name}_{kind}" for row in rows) for kind in self.kinds}

    def runs(self):
        """How often Airflow has started a run of any of these DAGs, whatever became of it."""
        names = ", ".join(f"'{name}'" for name in self.dags)
        query = f"""SELECT coalesce(sum(clear_number + 1), 0) AS runs FROM dag_run
                    WHERE dag_id IN ({names}) AND logical_date::date {self.within}"""
        return int(self.stack.sql(query, "airflow")[0]["runs"])

    def outcomes(self, day):
        query = f"SELECT outcome FROM intake_ledger WHERE source = '{self.name}' AND period = '{day}' ORDER BY id"
        return [row["outcome"] for row in self.stack.sql(query)]
