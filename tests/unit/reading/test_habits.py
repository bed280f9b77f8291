"""Random tables, saved with random combinations of people's habits, give their own rows or a refusal."""

import csv
import gzip
import io
import random
import zipfile
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import openpyxl
import pytest

from stackkit.intake.reading import Column, Layout, RefusedFile

DAY = datetime(2010, 12, 1, tzinfo=UTC)
COLUMNS = [
    Column("Order No", "order_no", "identifier"),
    Column("Item", "item"),
    Column("Count", "count", "integer"),
    Column("Amount", "amount", "decimal"),
    Column("Sold At", "sold_at", "timestamp"),
    Column("Due", "due", "date", required=False),
    Column("Customer", "customer", "identifier", required=False),
    Column("Note", "note", required=False),
]
TEXTS = ["Mug", "NA", "NULL", "Total Care", "Tea, green", 'Pipe 7"', '"Best" jam', "a;b|c", "C:\\new", "two\nlines"]
TEXTS += ["Crème £5", "Łódź", "Чай", "Source code", "End table", "12,000"]
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%d-%b-%y", "%B %d, %Y", "%Y%m%d"]
CLOCKS = [" %H:%M:%S", " %I:%M:%S %p", " %H:%M:%S.%f0", " %H:%M:%S UTC"]
FOOTERS = ["({} rows affected)", "End of report", "Generated on 2010-12-02", "All prices are net of tax."]


def random_table(chance):
    columns = [c for c in COLUMNS if c.name in ("item", "amount") or chance.random() < 0.6]
    chance.shuffle(columns)
    places, largest = chance.choice([0, 2, 2, 3]), chance.choice([30, 30_000, 3_000_000])
    makers = {
        "identifier": lambda: chance.choice([str(chance.randrange(1, 99_999)), f"0{chance.randrange(999)}", "C5-A"]),
        "text": lambda: chance.choice(TEXTS),
        "integer": lambda: chance.choice([0, -4, 12, 1200, 25_000, chance.randrange(5000)]),
        "decimal": lambda: Decimal(chance.randrange(-largest // 10, largest) * chance.choice([1, 10])).scaleb(-places),
        "timestamp": lambda: DAY + timedelta(seconds=chance.randrange(86_400)),
        "date": lambda: date(2011, 1, 1) + timedelta(days=chance.randrange(365)),
    }
    rows = [
        tuple(makers[c.kind]() if c.required or chance.random() < 0.7 else None for c in columns)
        for _ in range(chance.randrange(1, 9))
    ]
    return Layout(columns, "sold_at" if COLUMNS[4] in columns else None), rows


class Habits:
    """One person's way of saving a table."""

    def __init__(self, chance):
        self.chance = chance
        self.separator = chance.choice(",,;\t|")
        self.mark = chance.choice("..,")
        self.grouping = self.sometimes({".": ",", ",": "."}[self.mark], "\u00a0", "'")
        if self.separator == "," and self.grouping == ".":
            self.grouping = ""  # Or its whole amounts could be, byte for byte, another table's with three places.
        self.money = self.sometimes("${}", "{} €", "EUR {}") or "{}"
        self.negative = self.sometimes("({})", "{}-") or "-{}"
        self.null = self.sometimes("NA", "NULL", "\\N", "#N/A", "nan")
        self.identifier = self.sometimes('="{}"', "{}.0", " {} ") or "{}"
        self.date, self.clock = chance.choice(DATES), chance.choice(CLOCKS)

    def sometimes(self, *choices):
        return self.chance.choice(choices) if self.chance.random() < 0.3 else ""

    def cell(self, column, value):
        if value is None:
            return "" if column.kind == "text" else self.null
        if column.kind in ("integer", "decimal"):
            figures = f"{Decimal(abs(value)):,f}".translate({ord(","): self.grouping, ord("."): self.mark})
            figures = self.money.format(figures) if column.kind == "decimal" else figures
            return self.negative.format(figures) if value < 0 else figures
        if column.kind in ("date", "timestamp"):
            return value.strftime(self.date + (self.clock if column.kind == "timestamp" else ""))
        return self.identifier.format(value) if column.kind == "identifier" and value.isdigit() else value

    def lines(self, columns, rows, cell):
        """With the number of lines that are neither header nor row nor empty."""
        header = [(self.sometimes(str.upper, lambda name: name.replace(" ", "_")) or str)(c.header) for c in columns]
        body = [[cell(c, value) for c, value in zip(columns, row, strict=True)] for row in rows]
        below = []
        if label := self.sometimes("Total", "Grand total", "TOTAL:"):
            total = [
                cell(c, sum(row[at] for row in rows)) if c.kind in ("integer", "decimal") else ""
                for at, c in enumerate(columns)
            ]
            total[[c.name for c in columns].index("item")] = label
            below.append(total)
        if self.sometimes(True):
            header, body = [*header, "Amount %"], [[*row, "20"] for row in body]
            below = [[*row, ""] for row in below]
        if self.sometimes(True):
            body, below = ([[*row, ""] for row in part] for part in (body, below))
        if self.sometimes(True):
            body.insert(self.chance.randrange(len(body) + 1), self.chance.choice([[], [""] * len(header)]))
        above = self.sometimes([["Daily sales"]], [["Report date", "2010-12-01"], []]) or []
        if footer := self.sometimes(*FOOTERS):
            below += [[], [footer.format(len(rows))]]
        return [*above, header, *body, *below], sum(map(any, above + below))

    def as_csv(self, columns, rows):
        lines, others = self.lines(columns, rows, self.cell)
        quoting, line_end = self.sometimes("all", "backslash"), self.chance.choice(["\n", "\r\n"])
        out = io.StringIO()
        if quoting == "backslash":
            for line in lines:
                escaped = (cell.replace('"', '\\"') for cell in line)
                out.write(self.separator.join(f'"{cell}"' for cell in escaped) + line_end)
        else:
            style = csv.QUOTE_ALL if quoting else csv.QUOTE_MINIMAL
            csv.writer(out, delimiter=self.separator, lineterminator=line_end, quoting=style).writerows(lines)
        text = out.getvalue().removesuffix(self.sometimes(line_end))
        try:
            content = text.encode(self.sometimes("utf-8-sig", "utf-16", "utf-16-le", "cp1250", "cp1252") or "utf-8")
        except UnicodeEncodeError:
            content = text.encode()
        return (self.sometimes(gzip.compress, zipped) or bytes)(content), others

    def as_workbook(self, columns, rows):
        def cell(column, value):
            return value.replace(tzinfo=None) if isinstance(value, datetime) else value

        lines, others = self.lines(columns, rows, cell)
        book, out = openpyxl.Workbook(), io.BytesIO()
        for line in lines:
            book.active.append(line)
        book.save(out)
        return out.getvalue(), others


def zipped(content):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("table.csv", content)
    return out.getvalue()


@pytest.mark.parametrize(
    "seeds", [range(60), pytest.param(range(60, 1000), marks=pytest.mark.slow)], ids=["some", "many"]
)
def test_habits_give_the_same_rows_or_a_refusal(read, left_out, seeds):
    refusals = Counter()
    for seed in seeds:
        chance = random.Random(seed)
        layout, rows = random_table(chance)
        habits = Habits(chance)
        content, others = (habits.as_workbook if seed % 25 == 0 else habits.as_csv)(layout.columns, rows)
        try:
            found = read(content, layout)
        except RefusedFile as refusal:
            refusals[refusal.problem] += 1
        else:
            assert (found, len(left_out)) == (rows, others), f"seed {seed}: {content!r}"
    # Refusing everything would pass too.
    assert refusals.total() < len(seeds) / 4, refusals.most_common(5)
