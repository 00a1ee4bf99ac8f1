"""Guesses the column that says when each row became known."""

import re
from bisect import bisect
from collections import Counter
from dataclasses import dataclass, replace
from enum import IntEnum

from sqlrel.discovery.advice import put
from sqlrel.discovery.decisions import Decision, Topic
from sqlrel.discovery.imports import share_imported
from sqlrel.discovery.names import YEARS, Marker, root
from sqlrel.discovery.profile import NumberRange
from sqlrel.discovery.stored_times import TIME_WORDS, date_parts, is_year, spread_in_seconds, with_clock
from sqlrel.discovery.survey import Survey
from sqlrel.schema.computed import dated_by_parts
from sqlrel.schema.tables import Column, Kind, Table, Type

_PERSONAL = re.compile(
    r"birth|\b(dob|dod|bday|born|death|died|hire|founded|established|debut|final)"
    r"|geburt|geboorte|nacimiento|nascimento|naissance|nascita|urodzeni"
)
_MOVING = re.compile(
    r"update|modif|\b(last|latest|edit|chang|refresh|sync|delet|due|deadline|expir|requir|expect|estimat|plan|sched"
    r"|next|until|valid to|to date|thru|limit|commit date|renew|matur|churn|terminat|cancel)"
)
_CREATION = re.compile(
    r"\b(creat|insert|added|record|logged|regist|signup|sign up|signed up|join|open|snapshot|as ?of)"
)
_EVENT = re.compile(r"\b(order|purchas|placed|start|begin|from|issu|post|publish|sent|submit|event|occur|trans|book)")
_LATER = re.compile(r"\b(ship|deliver|recei|clos|resol|complet|finish|end|return|paid|approv|answer|settle|arriv)")
_CALENDAR = -1
_NUMBER_CLOCKS = (1e3, 1e4, 1e6, 1e8, 1e11)  # a count, a year, YYMMDD, YYYYMMDD, seconds, milliseconds
_YEAR_RANGE = (1000, 2200)
_CHILDHOOD = 15 * 365 * 86_400
_WEEK = 7 * 86_400


class Rank(IntEnum):
    NEVER = 0
    LATER = 1
    UNKNOWN = 2
    EVENT = 3
    OWN = 4
    CREATION = 5

    @property
    def evidence(self) -> str:
        return {
            Rank.LATER: "the table's only date",
            Rank.UNKNOWN: "the earliest date that nearly every row has",
            Rank.EVENT: "named for an event that starts a row",
            Rank.OWN: "named as the row's own time",
            Rank.CREATION: "named as the time at which a row is made",
        }[self]


@dataclass(frozen=True)
class _Option:
    column: str
    rank: Rank
    spread: NumberRange
    clock: int  # only times on one clock can be compared
    parts: tuple[str, ...] = ()  # for a year, the columns that make it a date


def guess_times(survey: Survey) -> None:
    undated = [
        table for table in survey.examined() if not (table.time or table.static or _is_dated_by_cutoff(survey, table))
    ]
    options = {table.name: _options(survey, table) for table in undated}
    years = [option for found in options.values() for option in found if option.clock != _CALENDAR]
    is_all_dates = all(option.parts for option in years) and not isinstance(survey.task.cutoff, str)
    clock = _main_clock(survey, options) if any(options.values()) else _CALENDAR
    if clock == _CALENDAR or (years and is_all_dates):
        clock, options = _CALENDAR, {name: _with_dates(found) for name, found in options.items()}
    # A number beside a calendar is more often a model year than a time, and would put its table out of use.
    usable = {
        name: [o for o in found if o.clock == clock] or [o for o in found if o.clock == _CALENDAR]
        for name, found in options.items()
    }
    children: dict[str, list[str]] = {}
    for link in survey.schema.links:
        children.setdefault(link.to, []).append(link.table)
    for table in undated:
        referring = [
            option
            for child in (children.get(table.name, ()) if usable[table.name] else ())
            for option in usable.get(child, [])[:1] or _given_time(survey, survey.given.table(child))
        ]
        # A date that starts only when the others are half over records a bulk load, and would hide every row.
        history = [option for option in (*usable[table.name], *referring) if option.rank >= Rank.EVENT]
        fitting = [
            option
            for option in usable[table.name]
            if not any(_starts_late(option, other) for other in history if other is not option)
            and not _is_birth(option, referring)
            and not _is_load(option, referring)
        ]
        if fitting:
            _choose(survey, table, fitting)
        else:
            _report_unused(survey, table, options[table.name])


def _with_dates(options: list[_Option]) -> list[_Option]:
    """A year, a month and a day make a date, for a table that has no better one."""
    if any(option.clock == _CALENDAR for option in options):
        return options
    return [replace(o, clock=_CALENDAR, spread=_years_in_seconds(o.spread)) if o.parts else o for o in options]


def _years_in_seconds(spread: NumberRange) -> NumberRange:
    return NumberRange(spread.n_known, *((year - 1970) * 365.2425 * 86_400 for year in (spread.low, spread.high + 1)))


def _is_birth(option: _Option, referring: list[_Option]) -> bool:
    """Whatever its name: it spans generations, and most rows are adults before anything refers to them."""
    starts = [other.spread.low for other in referring if other.clock == _CALENDAR]
    is_nameless = option.rank is Rank.UNKNOWN and option.clock == _CALENDAR and bool(starts)
    return is_nameless and option.spread.width > 2 * _CHILDHOOD and option.spread.middle < min(starts) - _CHILDHOOD


def _is_load(option: _Option, others: list[_Option]) -> bool:
    """Whatever the names: all rows get it within days, when these other times are half over."""
    is_brief = option.clock == _CALENDAR and option.spread.width < _WEEK
    return is_brief and any(_starts_late(option, other) for other in others)


def _given_time(survey: Survey, table: Table) -> list[_Option]:
    if not table.time:
        return []
    spread = spread_in_seconds(survey, table, table.column(table.time))
    return [_Option(table.time, Rank.CREATION, spread, _clock(survey, table, table.time))]


def _clock(survey: Survey, table: Table, name: str) -> int:
    if table.column(name).type.is_moment or table.column(name).unit:
        return _CALENDAR
    return bisect(_NUMBER_CLOCKS, survey.profile.spread(table, name).high)


def _starts_late(option: _Option, other: _Option) -> bool:
    is_brief = option.spread.width < other.spread.width / 10
    return option.clock == other.clock and is_brief and option.spread.low > other.spread.middle


def _is_dated_by_cutoff(survey: Survey, table: Table) -> bool:
    """A table of recurring examples takes its time from the task."""
    if table.name != survey.task_table or not isinstance(survey.task.cutoff, str):
        return False
    return not table.key or survey.task.cutoff.casefold() in (name.casefold() for name in table.key)


def _rank(survey: Survey, table: Table, column: Column) -> Rank:
    name = survey.name(table, column.name)
    text, subject = " ".join(name.words), [word for word in name.stem if word not in TIME_WORDS | YEARS]
    noun = root(survey.names.table_words(table.name)[-1:])
    is_own = not subject or (len(subject) == 1 and len(subject[0]) > 3 and noun.startswith(root(subject)[:4]))
    if column.late or column.planned or survey.is_target(table, column.name):
        return Rank.NEVER
    if any(other.late and other.late.column == column.name for other in table.columns):
        return Rank.NEVER
    if is_own and (not subject or not _PERSONAL.search(text) or _PERSONAL.search(noun)):
        return Rank.OWN
    if _PERSONAL.search(text) or _MOVING.search(text):
        return Rank.NEVER
    for pattern, rank in ((_CREATION, Rank.CREATION), (_LATER, Rank.LATER), (_EVENT, Rank.EVENT)):
        if pattern.search(text):
            return rank
    return Rank.UNKNOWN


def likeliest_time(survey: Survey, table: Table, dates: list[Column]) -> Column | None:
    """Of these dates, the one that best says when a row was made."""
    return min(
        dates,
        key=lambda each: (-_rank(survey, table, each), spread_in_seconds(survey, table, each).low),
        default=None,
    )


def _options(survey: Survey, table: Table) -> list[_Option]:
    """The columns that could be the time, best first."""
    options = []
    # The key of a table of days stands for a date, but says nothing of when its row was added.
    dates = [c for c in table.columns if c.type.is_moment or (c.unit and table.key != (c.name,))]
    for column in table.columns:
        name = survey.name(table, column.name)
        is_date, counts_years = column in dates, is_year(survey, table, column.name)
        is_stamp = name.marker is Marker.NONE and not TIME_WORDS.isdisjoint(name.words)
        if not (is_date or (column.type.is_number and (counts_years or is_stamp))):
            continue
        rank = _rank(survey, table, column)
        parts = date_parts(survey, table, column.name) if rank and counts_years and not is_date else []
        if rank < (Rank.OWN if not (is_date or parts) else Rank.UNKNOWN if dates[1:] else Rank.LATER):
            continue
        spread, n_rows = spread_in_seconds(survey, table, column), survey.profile.n_rows(table)
        if spread.n_known < (0.5 if rank >= Rank.OWN else 0.95) * n_rows:
            continue  # a row without its time is hidden
        if is_date or _counts_time(name.words, spread, counts_years):
            options.append(_Option(column.name, rank, spread, _clock(survey, table, column.name), tuple(parts)))
    return sorted(options, key=lambda o: (-o.rank, o.spread.low, o.spread.high, table.column_names.index(o.column)))


def _counts_time(words: tuple[str, ...], spread: NumberRange, counts_years: bool) -> bool:
    if counts_years:
        return _YEAR_RANGE[0] <= spread.low and spread.high <= _YEAR_RANGE[1]
    return "date" in words or "timestamp" in words or spread.low >= 1e8  # a small `time` is a duration


def _main_clock(survey: Survey, options: dict[str, list[_Option]]) -> int:
    """The clock of the task's cutoff, or else that of most tables."""
    if survey.task_table and isinstance(survey.task.cutoff, str):
        table = survey.tables[survey.task_table]
        for column in table.columns:
            if column.name.casefold() == survey.task.cutoff.casefold() and column.type is not Type.OTHER:
                return _clock(survey, table, column.name)
    votes = Counter(clock for found in options.values() for clock in {option.clock for option in found})
    votes.update(_clock(survey, table, table.time) for table in survey.examined() if table.time)
    # Years adorn many a lookup table, so numbers need a clear majority.
    return max(sorted(votes), key=lambda clock: votes[clock] * (2 if clock == _CALENDAR else 1))


def _choose(survey: Survey, table: Table, options: list[_Option]) -> None:
    best, reason = options[0], options[0].rank.evidence
    for other in options[1:]:
        is_older = other.clock == best.clock == _CALENDAR and other.spread.low < best.spread.low - _WEEK
        if (
            is_older
            and not (other.parts or best.parts)
            and (share := share_imported(survey, table, best.column, other.column))
        ):
            reason = f"{best.column} agrees with it, but for {share:.0%} of the rows that were imported at once"
            _leave_out_import(survey, table, best.column)
            best, options = other, [other]
            break
    dated, column = replace(survey.tables[table.name], time=best.column), table.column(best.column)
    parts = list(best.parts) if best.clock == _CALENDAR else []
    if parts or column.type is Type.DATE:
        parts = with_clock(survey, table, parts or [best.column])
    if parts[1:]:
        dated = dated_by_parts(dated, parts)
    survey.update(dated)
    evidence = f"{reason}; known in {best.spread.n_known:,} of {survey.profile.n_rows(table):,} rows"
    evidence += f'; its unit is "{column.unit}"' if column.unit else f"; made of {', '.join(parts)}" * bool(parts[1:])
    survey.guessed.append(Decision(table.name, Topic.TIME, (dated.time or "",), True, evidence))
    rivals = [
        each.column for each in options[1:] if each.rank >= min(best.rank, Rank.OWN) and not _is_load(each, [best])
    ]
    if rivals:
        survey.doubt(
            table,
            f"{table.name} is dated by {best.column}, but {' or '.join(rivals)} could be its time. "
            f"If {rivals[0]} says when a row became known, {put(table.name, time=rivals[0])}",
        )


def _leave_out_import(survey: Survey, table: Table, name: str) -> None:
    """For the imported rows it lies in the future of many a cutoff."""
    if table.column(name).kind is None:
        survey.update(survey.tables[table.name].with_column(replace(table.column(name), kind=Kind.NONE)))
        survey.guessed.append(Decision(table.name, Topic.KIND, (name,), True, "it records an import", "ignored"))


def _report_unused(survey: Survey, table: Table, options: list[_Option]) -> None:
    unused = [option.column for option in options]
    for column in table.columns:
        words = survey.name(table, column.name).words
        is_named_so = words[-1:] in (("date",), ("timestamp",), ("at",)) and column.kind is None
        if column.type.is_moment and _rank(survey, table, column) and column.name not in unused:
            unused.append(column.name)
        elif column.type is Type.TEXT and is_named_so and _rank(survey, table, column):
            survey.doubt(
                table,
                f"{table.name}.{column.name} holds text, so it cannot be a time. In a database, store it as a "
                'date. For a file whose dates have a FORMAT such as "%d/%m/%Y %H:%M", '
                + put(table.name, dates={column.name: "FORMAT"}),
            )
    if unused:
        survey.doubt(
            table,
            f"{table.name} is given no time: {' or '.join(unused)} may not say when a row became known. "
            f"If {unused[0]} does, {put(table.name, time=unused[0])} If rows never change, set time = false there.",
        )
