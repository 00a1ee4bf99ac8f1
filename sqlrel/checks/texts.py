"""Text that was added to later, and gives that away by quoting a date after its row's."""

import calendar
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date

import numpy as np

from sqlrel.checks.clocks import share
from sqlrel.checks.context import DAY, TEXT_READ, YEAR, AuditContext
from sqlrel.discovery.profile import as_text
from sqlrel.schema.tables import Table, Type
from sqlrel.sql import nodes

_ROWS, _CHARACTERS = 2000, 5000
_FEWEST_ROWS, _LEAST_SHARE = 10, 0.01
_MONTHS = {name.casefold(): number for number, name in enumerate(calendar.month_abbr) if name}
_IN_DIGITS = re.compile(r"(?<![\d./-])(\d{4}|\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d?)(?![-/.]?\d)")
_IN_WORDS = re.compile(r"(?:\b(\d\d?)\w{0,2}\.? )?\b([a-z]{3})[a-z]*\.? (?:(\d\d?)\w{0,2},? )?(\d{4})\b", re.IGNORECASE)
_YEAR_FIRST = re.compile(r"(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?)")
_EPOCH = date(1970, 1, 1)


def check_quoted_dates(context: AuditContext, table: Table) -> None:
    texts = [column.name for column in context.open_columns(table) if column.type is Type.TEXT]
    time, joins = context.dating(table, "t")
    if not (texts and time and context.is_calendar):
        return
    sample = context.sample(table)
    starts = {name: sample.values[name][:_ROWS].dropna().astype(str) for name in texts}
    texts = [name for name, start in starts.items() if start.str.contains(rf"\d[-/.年 ]\d|^.{{{TEXT_READ}}}").any()]
    if not texts:
        return
    whole = (nodes.call("left", as_text(context.read(table, name)), nodes.literal(_CHARACTERS)) for name in texts)
    columns = {"time": time, **{f"c{i}": each for i, each in enumerate(whole)}}
    order = [nodes.ordered(context.hash(table))]
    rows = context.fetch(table, nodes.select(columns, context.some_rows(table, _ROWS), joins=joins, order=order))
    born, looks = rows["time"].to_numpy(float), sample.cutoffs[: len(rows)]
    for i, name in enumerate(texts):
        is_seen = rows[f"c{i}"].notna().to_numpy() & (born <= context.last_cutoff)
        n_later = sum(
            any(then < quoted < then + 2 * YEAR and quoted + DAY > look for quoted in _quoted_days(text, then))
            for text, then, look in zip(rows[f"c{i}"][is_seen], born[is_seen], looks[is_seen], strict=True)
        )
        if n_later >= max(_FEWEST_ROWS, _LEAST_SHARE * is_seen.sum()):
            evidence = (
                f"quotes a date after its row's own, and after a cutoff, in {share(n_later / is_seen.sum())} of the "
                "rows checked, so it may have been added to later"
            )
            context.hide("later_text", table, name, evidence, "If it never changes once it is written")


def _quoted_days(text: str, near: float) -> Iterator[float]:
    """In seconds. Where the order of day, month and year is open, it is the reading nearest to the row's time."""
    for readings in _readings(text):
        days = []
        for year, month, day in readings:
            with suppress(ValueError):
                days.append((date(year + 2000 * (year < 100), month, day) - _EPOCH).days * float(DAY))
        if days:
            yield days[int(np.argmin(np.abs(np.array(days) - near)))]


def _readings(text: str) -> Iterator[list[tuple[int, int, int]]]:
    for first, _, second, third in _IN_DIGITS.findall(text):
        a, b, c = int(first), int(second), int(third)
        yield [(a, b, c)] if len(first) == 4 else [(c, a, b), (c, b, a)] * (len(third) > 1)
    yield from ([(int(year), int(month), int(day))] for year, month, day in _YEAR_FIRST.findall(text))
    for before, month, after, year in _IN_WORDS.findall(text) if re.search(r" \d{4}", text) else ():
        if (before or after) and month.casefold() in _MONTHS:
            yield [(int(year), _MONTHS[month.casefold()], int(after or before))]
