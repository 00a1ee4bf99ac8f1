"""Recognises moments that are stored as numbers or in parts."""

import re
from dataclasses import replace

from sqlglot import exp

from sqlrel.discovery.decisions import Decision, Topic
from sqlrel.discovery.names import YEARS, Marker, word_set
from sqlrel.discovery.profile import NumberRange, as_number
from sqlrel.discovery.survey import Survey
from sqlrel.schema.computed import with_unit
from sqlrel.schema.tables import Column, Table, TimeUnit, Type
from sqlrel.sql import nodes, stored_times
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.tables import table_rows

TIME_WORDS = word_set("date time datetime timestamp ts dt dat at on day utc epoch unix unixtime")
_MOMENT_WORDS = TIME_WORDS | word_set("created updated start started end ended cutoff from to until since")
_CLOCK_WORDS = word_set("time tm hour uhrzeit zeit hora heure ora tijd")
_PARTS = (
    YEARS - {"season"} | word_set("yyyy jahr ano año anno annee année jaar"),
    word_set("month mon mm monat mes mês mese mois maand"),
    word_set("day dd dom tag dia día giorno jour dag"),
)
_PERIOD_WORDS = _CLOCK_WORDS.union(*_PARTS, YEARS, word_set("t second seconds minute minutes week quarter period"))
_YEARS = (1700, 2100)
_EPOCHS = (TimeUnit.SECONDS, TimeUnit.MILLISECONDS, TimeUnit.MICROSECONDS, TimeUnit.NANOSECONDS)
_PLAUSIBLE = (4e8, 4.2e9)  # 1982 to 2103, in seconds. No two units can put one number there
_LOWEST, _HIGHEST = 19_000_101, 99_991_231
_A_MONTH_ON = 69  # from 20240131 to 20240201
_MIN_DAYS = 10
_YEAR = 365.2425 * 86_400


def guess_units(survey: Survey) -> None:
    """Notes the unit of each number that is named as a time, that spells dates, or that falls among them."""
    nameless = []
    for table in survey.examined():
        has_date = bool(table.time) or any(column.type.is_moment for column in table.columns)
        numbers = [each for each in table.columns if each.type.is_number and _may_be_a_time(survey, table, each)]
        named = [each for each in numbers if _is_named_as_a_time(survey, table, each)]
        is_open = not (table.static or survey.settings(table).links is not None or survey.given.table(table.name).key)
        for column in _large(survey, table, numbers if is_open or not (has_date or table.static) else named):
            if column in named:
                if unit := _unit_of(survey, table, column, share=0.5):
                    _note(survey, table, column, unit)
            elif _spells_dates(survey, table, column):
                _note(survey, table, column, TimeUnit.YYYYMMDD)
            elif not has_date:
                nameless.append((table, column))
        if is_open:
            _read_texts_as_dates(survey, table)
    dates = [
        spread_in_seconds(survey, table, column)
        for table in (survey.examined() if nameless else ())
        for column in table.columns
        if column.type.is_moment or column.unit
    ]
    for table, column in nameless:
        if unit := _unit_of(survey, table, column, share=1):
            own = spread_in_seconds(survey, table, replace(column, unit=unit))
            is_among_dates = any(own.low <= each.high and each.low <= own.high for each in dates if each.n_known)
            if (
                is_among_dates
                and own.width > 86_400
                and own.width < 30 * _YEAR
                and survey.tables[table.name].time is None
            ):
                _note(survey, table, column, unit)


def _spells_dates(survey: Survey, table: Table, column: Column) -> bool:
    """As 20240131 does. Numbers that count on from such a one soon reach a day that no month has."""
    spread = survey.profile.spreads(table, [column])[column.name]
    if spread.high > _HIGHEST or _unit_of(survey, table, column, share=1) is not TimeUnit.YYYYMMDD:
        return False
    return spread.width > _A_MONTH_ON and survey.profile.varieties(table, [column])[column.name].n_distinct >= _MIN_DAYS


def _read_texts_as_dates(survey: Survey, table: Table) -> None:
    """Some systems store such dates as text, with 00000000 for none."""
    ends = (
        end for links in survey.links.values() for k in links for end in ((k.table, k.columns), (k.to, k.to_columns))
    )
    texts = [c for c in table.columns if c.type is Type.TEXT and not c.computed and _may_be_a_time(survey, table, c)]
    ranges = survey.profile.text_ranges(table, texts)
    texts = [each for each in texts if re.fullmatch(r"\d{8}", ranges[each.name].last)]
    joined = {name for owner, names in ends if owner == table.name for name in names} if texts else set()
    for column in (each for each in texts if each.name not in joined and table.key != (each.name,)):
        if _spells_dates(survey, table, column):
            survey.tables[table.name] = with_unit(survey.tables[table.name], column.name, TimeUnit.YYYYMMDD)
            survey.guessed.append(Decision(table.name, Topic.KIND, (column.name,), True, "spells dates", "date"))


def _note(survey: Survey, table: Table, column: Column, unit: TimeUnit) -> None:
    survey.tables[table.name] = survey.tables[table.name].with_column(replace(column, unit=unit))


def _is_named_as_a_time(survey: Survey, table: Table, column: Column) -> bool:
    is_cutoff = table.name == survey.task_table and column.name.casefold() == str(survey.task.cutoff).casefold()
    stated = (
        table.time,
        table.versions and table.versions.until,
        *(each.late.column for each in table.columns if each.late),
    )
    return is_cutoff or column.name in stated or not _MOMENT_WORDS.isdisjoint(survey.name(table, column.name).words)


def may_count_time(survey: Survey, table: Table, column: Column) -> bool:
    """Whether its name or the size of its numbers suggests a time, even where no unit was noted."""
    words = survey.name(table, column.name).words
    if column.unit or _is_named_as_a_time(survey, table, column) or not _PERIOD_WORDS.isdisjoint(words):
        return True
    spread = survey.profile.spread(table, column.name)
    if spread.low >= _YEARS[0] and spread.high <= _YEARS[1]:
        return True
    unit = _unit_of(survey, table, column, share=1) if spread.high >= _LOWEST else None
    return unit is not None and spread.width * unit.seconds > 86_400


def _may_be_a_time(survey: Survey, table: Table, column: Column) -> bool:
    name = survey.name(table, column.name)
    is_plain = name.marker is Marker.NONE or name.stem[-1:] == ("date",)  # order_date_key
    return column.name == table.time or (is_plain and not name.is_measure and column.kind is None)


def _large(survey: Survey, table: Table, columns: list[Column]) -> list[Column]:
    spreads = survey.profile.spreads(table, columns)
    return [column for column in columns if spreads[column.name].high >= _LOWEST]


def _number(dialect: Dialect, column: Column) -> nodes.Node:
    return as_number(dialect, nodes.column("t", column.name), column.type)


def _unit_of(survey: Survey, table: Table, column: Column, share: float) -> TimeUnit | None:
    """The one unit that fits, if it fits that share of the values. Zero and below stand for no time."""
    dialect, number = survey.profile.dialect, _number(survey.profile.dialect, column)

    def between(low: float, high: float) -> nodes.Node:
        return exp.Between(this=number, low=nodes.literal(low), high=nodes.literal(high))

    fits = {unit: between(_PLAUSIBLE[0] / unit.seconds, _PLAUSIBLE[1] / unit.seconds) for unit in _EPOCHS}
    is_date = nodes.is_known(
        stored_times.from_number(dialect, nodes.column("t", column.name), column, TimeUnit.YYYYMMDD)
    )
    fits[TimeUnit.YYYYMMDD] = exp.And(this=between(_LOWEST, _HIGHEST), expression=is_date)
    tests = [nodes.binary(number, ">", nodes.literal(0)), *fits.values()]
    counts = {f"n{i}": exp.Count(this=nodes.when(test, nodes.literal(1))) for i, test in enumerate(tests)}
    [(n, *found)] = survey.profile.rows(table, nodes.select(counts, survey.profile.sample(table, [column.name])))
    units = {unit: n_fitting for unit, n_fitting in zip(fits, found, strict=True) if n_fitting}
    # One number in 27 spells a date by chance, but a column of dates has next to no others.
    needed = max(share, 0.95) if TimeUnit.YYYYMMDD in units else share
    return next(iter(units)) if len(units) == 1 and sum(units.values()) >= needed * n else None


def in_seconds(dialect: Dialect, column: Column) -> nodes.Node:
    """A moment of the table `t`, or a number with a unit, since 1970."""
    node = nodes.column("t", column.name)
    if not column.unit:
        return as_number(dialect, node, column.type)
    type = Type.DATE if column.unit is TimeUnit.YYYYMMDD else Type.TIMESTAMP
    return as_number(dialect, stored_times.from_number(dialect, node, column, column.unit), type)


def spread_in_seconds(survey: Survey, table: Table, column: Column) -> NumberRange:
    """Where the column has a unit; a YYYYMMDD number is placed to within a few days."""
    spread, unit = survey.profile.spread(table, column.name), column.unit
    if unit is None:
        return spread
    if spread.low <= 0:  # it stands for no time
        moment = in_seconds(survey.profile.dialect, column)
        measures = {function: nodes.call(function, moment) for function in ("count", "min", "max")}
        known = nodes.binary(_number(survey.profile.dialect, column), ">", nodes.literal(0))
        query = nodes.select(measures, survey.profile.whole(table, names=[column.name]), where=known)
        [(n, first, last)] = survey.profile.rows(table, query)
        return NumberRange(n, first or 0.0, last or 0.0)
    ends = (spread.low, spread.high)
    if unit is TimeUnit.YYYYMMDD:
        low, high = ((n // 10_000 - 1970 + (n // 100 % 100 - 1) / 12) * _YEAR + (n % 100 - 1) * 86_400 for n in ends)
    else:
        low, high = (n * unit.seconds for n in ends)
    return NumberRange(spread.n_known, low, high)


def date_parts(survey: Survey, table: Table, year: str) -> list[str]:
    """The year with the month and the day that are named as it is, if they spell real dates; else nothing."""

    def role(name: str, words: frozenset[str]) -> tuple[str, ...] | None:
        spelled = survey.name(table, name).words
        return None if words.isdisjoint(spelled) else tuple(word for word in spelled if word not in words)

    wanted, numbers = role(year, _PARTS[0]), [each.name for each in table.columns if each.type.is_number]
    parts = [name for words in _PARTS for name in [each for each in numbers if role(each, words) == wanted][:1]]
    return parts if wanted is not None and len(parts) == 3 and _spell_moments(survey, table, parts) else []


def is_year(survey: Survey, table: Table, name: str) -> bool:
    return not (YEARS | _PARTS[0]).isdisjoint(survey.name(table, name).words)


def with_clock(survey: Survey, table: Table, date: list[str]) -> list[str]:
    """The parts of a date, and the time of day that is named for the same event, if there is one."""

    def event(name: str) -> set[str]:
        return (
            set(survey.name(table, name).words) - TIME_WORDS - _CLOCK_WORDS - _PARTS[0] - word_set("datum fecha data")
        )

    for column in (each for each in table.columns if each.type in (Type.TEXT, Type.OTHER) and each.kind is None):
        is_named_so = not _CLOCK_WORDS.isdisjoint(survey.name(table, column.name).words)
        if is_named_so and event(column.name) == event(date[0]) and _spell_moments(survey, table, [*date, column.name]):
            return [*date, column.name]
    return date


def _spell_moments(survey: Survey, table: Table, names: list[str]) -> bool:
    """In nearly every row that has the first part, as a row with no time would be hidden."""
    values = list(nodes.columns_of("t", names).values())
    moment = stored_times.from_parts(survey.profile.dialect, values, [table.column(name) for name in names])
    counts = {"n": exp.Count(this=values[0]), "moments": exp.Count(this=moment)}
    source = table_rows(survey.profile.dialect, table, "t", names)
    [(n, n_moments)] = survey.profile.rows(table, nodes.select(counts, source))
    return n_moments > 0 and n_moments >= 0.99 * n
