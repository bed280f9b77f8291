"""Tells a total from a row, by its label and by the sums of the rows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum, auto

import pyarrow as pa
import pyarrow.compute as pc

from stackkit.intake.reading import footers, numbers
from stackkit.intake.reading.header import Header, Line
from stackkit.intake.reading.layout import NUMBER_KINDS, Layout
from stackkit.intake.reading.values import Batch


class Verdict(Enum):
    ROW = auto()
    TOTAL = auto()
    TOTAL_IF_LAST = auto()
    WRONG_TOTAL = auto()
    UNCLEAR = auto()


@dataclass(frozen=True)
class Sums:
    """Floats will do, as nothing of them is stored."""

    rows: int
    by_place: dict[int, float]

    def __add__(self, other: Sums) -> Sums:
        return Sums(self.rows + other.rows, {at: sum_ + other.by_place[at] for at, sum_ in self.by_place.items()})

    def __sub__(self, other: Sums) -> Sums:
        return Sums(self.rows - other.rows, {at: sum_ - other.by_place[at] for at, sum_ in self.by_place.items()})

    def agree(self, line: Line, tolerance: float = 1e-11) -> list[bool]:
        """For each of the line's figures, whether it is its column's sum."""
        return [
            any(math.isclose(figure, sum_, rel_tol=tolerance, abs_tol=1e-7) for figure in figures)
            for at, sum_ in self.by_place.items()
            if self.rows and (figures := _figures(line, at))
        ]


class Totals:
    def __init__(self, layout: Layout, header: Header) -> None:
        self.places = {at: header.places[c.name] for at, c in enumerate(layout.columns) if c.kind in NUMBER_KINDS}
        self.has_labels = len(self.places) < len(layout.columns)
        self.sums = self.at_subtotal = Sums(0, dict.fromkeys(self.places.values(), 0.0))
        self.ranges = dict.fromkeys(self.places.values(), (0.0, 0.0))  # Each column's lowest and highest figure.

    def add(self, batch: Batch) -> None:
        self.sums += self._sums_of(batch)
        for at, place in self.places.items():
            found, (lowest, highest) = pc.min_max(batch.values[at].cast(pa.float64())).as_py(), self.ranges[place]
            self.ranges[place] = min(lowest, found["min"] or 0.0), max(highest, found["max"] or 0.0)

    def has_figures(self, line: Line) -> bool:
        return any(_figures(line, place) for place in self.places.values())

    def judge(self, line: Line, could_be_row: bool) -> Verdict:
        """By the rows above it."""
        verdict = self._judge(line, could_be_row)
        if verdict in (Verdict.TOTAL, Verdict.TOTAL_IF_LAST):
            self.at_subtotal = self.sums
        return verdict

    def _judge(self, line: Line, could_be_row: bool) -> Verdict:
        texts = footers.texts(line.cells)
        alone, said = len(texts) <= 1, any(map(footers.says_total, texts))
        hinted = alone and (footers.has_total_word(texts[0]) if texts else not could_be_row)
        if not (said or hinted):
            return Verdict.ROW
        groups = (self.sums, self.sums - self.at_subtotal)
        # One figure may be something else, such as an average price.
        partly = [sums for sums in groups if any(found := sums.agree(line)) and found.count(False) <= 1]
        of_several = any(sums.rows > 1 for sums in partly)
        if not could_be_row:
            if not texts:  # A row that lacks its name can equal the sum by chance.
                return Verdict.TOTAL_IF_LAST if partly else Verdict.ROW
            if said and alone and self.has_figures(line) and not any(any(sums.agree(line, 0.01)) for sums in groups):
                return Verdict.WRONG_TOTAL
            return Verdict.TOTAL if (said and alone) or of_several else Verdict.ROW
        if alone and said and footers.is_never_an_item(texts[0]):
            return Verdict.TOTAL if partly or not self.places else Verdict.WRONG_TOTAL
        if alone and said and any(all(sums.agree(line)) for sums in partly):
            return Verdict.TOTAL_IF_LAST
        return Verdict.UNCLEAR if of_several else Verdict.ROW

    def may_be_total(self, line: Line, values: Batch, last: bool) -> bool:
        """Whether the file's first or last row, now that all are read, is a total after all."""
        texts = footers.texts(line.cells)
        said = any(map(footers.says_total, texts))
        own = self._sums_of(values)
        rest = self.sums - own
        if said and rest.rows > 1 and (found := rest.agree(line, tolerance=0.01)) and all(found):
            return True  # It is above its rows, or was summed before they were rounded.
        if not last or len(texts) > 1:
            return False
        filled = [at for at, figure in own.by_place.items() if figure]
        if said:
            # A total may be wrong, or its file may have lost rows. But none is less than one of its rows,
            # unless others are negative.
            is_item = all(self.ranges[at][0] >= 0 and own.by_place[at] < self.ranges[at][1] for at in filled)
            return rest.rows > 1 and not is_item if filled else not self.places and rest.rows > 0
        # Under a label in another language, or none. A few whole numbers add up by chance.
        fewest = 10 if all(own.by_place[at].is_integer() for at in filled) else 3
        return bool(filled) and rest.rows >= (2 if self.has_labels and not texts else fewest) and all(rest.agree(line))

    def _sums_of(self, batch: Batch) -> Sums:
        sums = {place: pc.sum(batch.values[at].cast(pa.float64())).as_py() or 0.0 for at, place in self.places.items()}
        return Sums(len(batch.lines), sums)


def _figures(line: Line, place: int) -> list[float]:
    return list(map(float, numbers.readings(line.cells[place]).values())) if place < len(line.cells) else []
