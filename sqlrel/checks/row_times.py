"""Times that do not say when their rows became known: a last change, the start of a period, or another zone's time."""

from dataclasses import replace

import numpy as np
from sqlglot import exp

from sqlrel.checks.children import read_children, routes
from sqlrel.checks.clocks import share
from sqlrel.checks.context import DAY, AuditContext
from sqlrel.errors import SqlrelError
from sqlrel.findings import Severity, setting
from sqlrel.schema.computed import computed, free_name
from sqlrel.schema.tables import Column, Computation, Kind, Late, Table, Type
from sqlrel.sql import nodes

_EARLY_CHILDREN, _FEWEST_DATED = 0.2, 25
_FEWEST_PERIODS, _NEARLY_ALL = 3, 0.99
_MONTHS = {12: "year", 6: "half year", 3: "quarter", 1: "month"}
_MONDAY, _SUNDAY = 4, 3  # the remainders of their days since 1970
_HOURS_BEHIND, _HOURS_AHEAD = 12, 14  # of the zones furthest from UTC


def check_guessed_time(context: AuditContext, table: Table) -> None:
    """Children do not come long before their parent, unless it is dated by its last change."""
    if not (time := _doubted_time(context, table)) or context.sample(table).values[time].nunique() < 2:
        return  # one value is the date of a snapshot
    parents = {link.to for link in context.schema.links_from(table.name)}
    for route in routes(context, table):
        child = context.schema.table(route[0].table)
        # A parent that points back, as at its latest order, is older than the row.
        if route[1:] or child.name in parents or not context.time_of(child):
            continue
        if not (children := read_children(context, table, route)):
            continue
        both = np.array([context.sample(table).of(time)[: children.n_parents], children.of_first(children.time)])
        born, first = both = both[:, np.isfinite(both).all(axis=0)]
        if len(born) < _FEWEST_DATED:
            continue
        if (
            early := float(np.mean(born - first > max(np.ptp(both) / 20, DAY * context.is_calendar)))
        ) < _EARLY_CHILDREN:
            continue
        evidence = (
            f"{table.name} was guessed to be dated by {time}, but {share(early)} of its rows have earlier rows in "
            f"{child.name}. If that is the time of a last change, hiding a row tells that it will change."
        )
        if (table.name, time) in context.cutoffs.dating:
            raise SqlrelError(
                f"{evidence} The question counts on that time. In the schema file, name the right one under "
                f'[tables.{table.name}], or confirm this one with time = "{time}".'
            )
        context.amend_table(table, time=None)
        context.amend(table, time, kind=Kind.NONE)
        evidence, fix = f"{evidence} It is left out, and the table has no time.", setting(table.name, "time", time)
        context.note("doubtful_time", Severity.HANDLED, table, [time], evidence, "If it is right", fix)
        return


def check_periods(context: AuditContext, table: Table, is_guessed: bool) -> None:
    """A row that is dated by the first day of its month may hold the whole month, so it waits for the last."""
    time, examples = _doubted_time(context, table), context.cutoffs.examples
    if not time or not context.is_calendar or table.versions or not context.schema.links_from(table.name):
        return
    if table.name == examples or any(link.to == table.name for link in context.schema.links_from(examples or "")):
        return
    times = context.sample(table).values[time].dropna().to_numpy()
    name, amount, unit = _period(times)
    cutoffs = context.some_cutoffs()
    if (span := context.spans.get(table.name)) and name in ("", "day"):
        _wait_for_span(context, table, time, span)
        return
    if not name or (name == "day" and (table.column(time).type is Type.DATE or not (cutoffs % DAY).any())):
        return
    if (
        len(cutoffs)
        and _starts(cutoffs, amount, unit, times[0]).all()
        and not (context.cutoffs.inclusive and is_guessed)
    ):
        return
    last_day = _later(_later(exp.Column(this=nodes.name(time)), amount, unit), -1, "DAY")
    _redate(context, table, f"{time}_end", nodes.cast(last_day, exp.DType.DATE), Type.DATE)
    evidence = (
        f"{table.name}.{time} is always the start of a {name}, so a row may tell of the whole {name}. "
        f"It is hidden until its {name} has ended."
    )
    context.note("period_start", Severity.HANDLED, table, [time], evidence, "If a row is known at that very time")


def _wait_for_span(context: AuditContext, table: Table, time: str, span: str | int) -> None:
    if isinstance(span, str):
        context.amend_table(table, time=span)
    else:
        end = _later(exp.Column(this=nodes.name(time)), span, "DAY")
        _redate(context, table, f"{time}_end", nodes.cast(end, exp.DType.TIMESTAMP), Type.TIMESTAMP)
    until = f"{span} has passed" if isinstance(span, str) else f"{span} days later"
    evidence = f"A row in {table.name} sums up rows from after its {time}. It is hidden until {until}."
    context.note("period_start", Severity.HANDLED, table, [time], evidence, "If a row is known at that very time")


def _period(times: np.ndarray) -> tuple[str, int, str]:
    """The longest that nearly all these times start: its name, and its length as an amount and a unit."""
    if len(distinct := np.unique(times)) < _FEWEST_PERIODS:
        return "", 0, ""
    periods = [(name, n, "MONTH") for n, name in _MONTHS.items()]
    if np.median(np.diff(distinct)) == 7 * DAY and times[0] // DAY % 7 in (_MONDAY, _SUNDAY):
        periods.append(("week", 7, "DAY"))
    fitting = (
        each for each in [*periods, ("day", 1, "DAY")] if _starts(times, *each[1:], times[0]).mean() >= _NEARLY_ALL
    )
    return next(fitting, ("", 0, ""))


def _starts(times: np.ndarray, amount: int, unit: str, origin: float) -> np.ndarray:
    """Which times start a period, where one starts in the month or on the day of `origin`."""
    moments = np.append(times, origin).astype("M8[s]")
    units = moments.astype("M8[M]" if unit == "MONTH" else "M8[D]")
    return ((moments == units) & ((units - units[-1]).astype(int) % amount == 0))[:-1]


def check_zones(context: AuditContext, table: Table) -> None:
    """Where only one of a time and the cutoff has a zone, the time has surely passed only once it has in every zone."""
    cutoff, links = context.cutoffs.type, context.schema.links
    if cutoff not in (Type.ZONED, Type.TIMESTAMP) or any(link.at_cutoff and link.to == table.name for link in links):
        return
    table, local = context.schema.table(table.name), (Type.DATE, Type.TIMESTAMP)

    def is_unlike(column: Column) -> bool:
        is_zoned = any(each.type is Type.ZONED or each.type.is_number for each in column.stored)  # as Unix times are
        return column.type in local and not is_zoned if cutoff is Type.ZONED else column.type is Type.ZONED

    hours = _HOURS_BEHIND if cutoff is Type.ZONED else _HOURS_AHEAD
    others = [
        each for each in context.open_columns(table) if is_unlike(each) and context.is_ahead(table, each.name).any()
    ]
    for column in others:
        context.amend(table, column.name, late=Late(column.name, DAY if column.type is Type.DATE else hours * 3600))
    names = [column.name for column in others]
    if (time := _doubted_time(context, table)) and is_unlike(table.column(time)) and not _is_derived(table, time):
        delay = hours + 24 * (table.column(time).type is Type.DATE)
        _redate(
            context, table, f"{time}_known", _later(exp.Column(this=nodes.name(time)), delay, "HOUR"), Type.TIMESTAMP
        )
        names.insert(0, time)
    if names:
        evidence = (
            f"Of the cutoff and {table.name}.{', '.join(names)}, only one side has a time zone, so they may be hours "
            f"apart. Those times count as passed only {hours} hours later, when they have in every zone."
        )
        context.note("mixed_zones", Severity.HANDLED, table, names, evidence, "If the times with no zone are in UTC")


def _is_derived(table: Table, time: str) -> bool:
    """Versions are compared with one another, and a time that SQL computes is in the zone that was meant."""
    how = table.column(time).computed
    return bool(table.versions or (how and how.rule is Computation.SQL))


def _doubted_time(context: AuditContext, table: Table) -> str | None:
    time = context.time_of(context.schema.table(table.name))
    return time if time and not context.is_cutoff(table, time) and (table.name, time) not in context.trusted else None


def _later(time: nodes.Node, amount: int, unit: str) -> nodes.Node:
    length = exp.Interval(this=nodes.literal(str(abs(amount))), unit=exp.var(unit))
    return nodes.binary(time, "+" if amount > 0 else "-", length)


def _redate(context: AuditContext, table: Table, name: str, expression: nodes.Node, type: Type) -> None:
    """The stored time keeps its meaning for links and for the user's own SQL, but is no feature."""
    table = context.schema.table(table.name)
    stored = table.column(table.time or "")
    how = computed(Computation.SQL, [stored], expression.sql("duckdb"))
    time = Column(free_name(name, table.column_names), type, Kind.MOMENT, computed=how)
    table = table.with_column(replace(stored, kind=Kind.NONE))
    context.amend_table(table, columns=(*table.columns, time), time=time.name)
