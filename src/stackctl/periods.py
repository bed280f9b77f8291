"""Periods as the API server describes them."""

from collections.abc import Iterable
from typing import Any

Period = dict[str, Any]


def ranges(periods: Iterable[Period]) -> str:
    """As in "2010-12-01 to 2010-12-03, 2010-12-08"."""
    stretches: list[list[Period]] = []
    for period in periods:
        if stretches and stretches[-1][-1]["end"] == period["start"]:
            stretches[-1].append(period)
        else:
            stretches.append([period])
    return ", ".join(each[0]["label"] + (f" to {each[-1]['label']}" if each[1:] else "") for each in stretches)
