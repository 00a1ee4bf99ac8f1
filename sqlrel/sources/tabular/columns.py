"""Gives each column of text cells the type that all its values fit."""

from collections.abc import Collection, Sequence

from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.sources.tabular.dates import date_option, date_readings, declared_reading, warn_of_dates_as_numbers
from sqlrel.sources.tabular.numbers import MARKS, number_readings
from sqlrel.sources.tabular.target import LoadedTable
from sqlrel.sources.tabular.values import Reading, Values, matches, try_cast
from sqlrel.sql import nodes
from sqlrel.sql.nodes import Node
from sqlrel.toml_text import toml_text

_BOOLEAN = "(?i)true|false"


def typed_columns(
    target: LoadedTable, columns: Sequence[Values], usual_mark: str | None, with_points: Collection[str]
) -> dict[str, Node]:
    """`usual_mark` settles numbers that nothing else does. The cells `with_points` surely have decimal points."""
    settings = target.settings
    names = [values.name for values in columns]
    formats = target.date_formats(names)
    text, numeric, ignored = (
        target.spelled(each, names) for each in (settings.text, settings.numeric, settings.ignore)
    )
    dating = (settings.time, settings.valid_from, settings.valid_to, *settings.late.values())
    times = {name.casefold() for name in dating if isinstance(name, str)}
    counted = set(map(str.casefold, settings.time_units))

    def readings_of(values: Values) -> list[Reading]:
        marks = (".",) if values.stored in with_points else (settings.decimal,) if settings.decimal else MARKS
        if values.name in text:
            return []
        if values.name in formats:
            return [declared_reading(values, formats[values.name])]
        if values.name in numeric or (not values.sample and values.name.casefold() in counted):
            return number_readings(values, marks, forced=True)
        if not values.sample:  # an empty table still has its time column
            return [Reading(nodes.cast(exp.Null(), exp.DType.DATE))] if values.name.casefold() in times else []
        if values.mostly(_BOOLEAN) and values.first_unlike(_BOOLEAN) is None:
            return [Reading(nodes.when(matches(values.text, _BOOLEAN), try_cast(values.text, exp.DType.BOOLEAN)))]
        warn_of_dates_as_numbers(values)
        return date_readings(values) or number_readings(values, marks, forced=False)

    found = [readings_of(values) for values in columns]
    # One file is written one way, so a column that can be read in only one way settles those that can in two.
    written = [readings for values, readings in zip(columns, found, strict=True) if values.stored not in with_points]
    shown = {readings[0].convention for readings in written if len(readings) == 1}
    if shown.isdisjoint(MARKS):
        shown.add(usual_mark)
    typed, doubts = {}, []
    for values, readings in zip(columns, found, strict=True):
        supported = [reading for reading in readings if len(readings) == 1 or reading.convention in shown]
        if readings and len(supported) != 1 and values.name not in ignored:
            doubts.append(_doubt(values, readings))
        typed[values.name] = supported[0].value if len(supported) == 1 else values.text
    if doubts:
        raise SqlrelError("\n".join(doubts))
    return typed


def _doubt(values: Values, readings: list[Reading]) -> str:
    example = values.first(nodes.binary(readings[0].value, "<>", readings[1].value))
    conventions = [str(reading.convention) for reading in readings]
    options = [f"decimal = {toml_text(c)}" if c in MARKS else date_option(values.name, c) for c in conventions]
    return (
        f"{values.target.origin}: column {values.name!r} can be read in more than one way, as in {example!r}. "
        f"Set {' or '.join(options)} {values.target.section}."
    )
