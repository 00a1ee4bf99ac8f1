"""Reads the period that ends a name, as in events_20240105, events_2024-01 and events_2024."""

import calendar
import re
from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from itertools import pairwise
from typing import NamedTuple

_DATED = re.compile(r"(?s)(.*?[^\W_])[-_. ]*(?<!\d)((?:19[7-9]|20\d)\d)(?:[-_.]?(\d\d)(?:[-_.]?(\d\d))?)?")
_NUMBERED = re.compile(r"(?s)(.*?[^\W_])[-_. ]*(?<!\d)\d+")


class ShardPeriod(NamedTuple):
    first: date
    last: date
    table: str

    @property
    def is_year(self) -> bool:
        return self.first.month != self.last.month


def stem_and_period(name: str) -> tuple[str, ShardPeriod] | None:
    if not (found := _DATED.fullmatch(name)):
        return None
    stem, year, month, day = found.groups()
    try:
        first = date(int(year), int(month or 1), int(day or 1))
    except ValueError:
        return None
    last_month = int(month or 12)
    last = date(first.year, last_month, int(day or calendar.monthrange(first.year, last_month)[1]))
    return stem, ShardPeriod(first, last, name)


def families(names: Iterable[str]) -> dict[str, list[ShardPeriod]]:
    """By the name that they would have together, the tables whose names differ only in periods that do not overlap."""
    names, found, spellings, numbered = sorted(names), defaultdict(list), dict[str, str](), set()
    for name in names:
        if dated := stem_and_period(name):
            found[spellings.setdefault(dated[0].casefold(), dated[0])].append(dated[1])
        elif other := _NUMBERED.fullmatch(name):
            numbered.add(other[1].casefold())
    whole = set(map(str.casefold, names))  # beside the table itself, dated ones are its backups
    return {
        stem: sorted(periods)
        for stem, periods in found.items()
        if stem.casefold() not in whole
        and not (stem.casefold() in numbered and periods[0].is_year)
        and all(one.last < other.first for one, other in pairwise(sorted(periods)))
    }
