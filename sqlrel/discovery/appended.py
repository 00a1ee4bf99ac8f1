"""Recognises a table to which a loader adds a row again, under the same identifier, whenever that row changes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sqlglot import exp

from sqlrel.discovery.decisions import Decision, Topic
from sqlrel.discovery.keys import is_named_for_table, leading_column, possible_identifiers
from sqlrel.discovery.names import word_set
from sqlrel.discovery.profile import as_text
from sqlrel.discovery.stored_times import in_seconds
from sqlrel.discovery.survey import Survey, is_view
from sqlrel.discovery.times import likeliest_time
from sqlrel.discovery.versions import link_to_versions, referring
from sqlrel.schema.computed import with_expression, with_versions
from sqlrel.schema.tables import Column, Kind, Table, Type, Versions
from sqlrel.sql import nodes

_MAX_TIMES = 12
_MAX_COMPARED = 60  # other columns
_MIN_COPIES = 5  # where no name says that the column identifies the table's rows
_NEARLY_ALL = 0.95
_FEW_COPIES = 0.2  # of the rows
_BEFORE_ALL = "1901-02-03"  # no round date, which would be taken for a placeholder
_CHANGE_WORDS = word_set("update updated modified changed edited")


@dataclass(frozen=True)
class _Variation:
    """How one column varies among rows that share an identifier."""

    n_changes: int  # its different values beyond each identifier's first, where NULL counts as one
    n_known: int
    is_constant: bool  # in the whole table
    mean: float  # of a time, in seconds


def guess_appended_versions(survey: Survey, passed_over: set[str]) -> None:
    """Each copy is dated by its own change. Under the time of the first, it would show that change too early."""
    for table in survey.examined():
        is_open = not (table.versions or is_view(table) or table.name in passed_over)
        is_open = is_open and not survey.is_described(table)
        if is_open and (found := next(_as_versions(survey, table), None)):
            survey.update(found)
            link_to_versions(survey, found)


def date_resent_rows(survey: Survey) -> None:
    """Copies count once only as versions, which need a start. A table with no time gets one before every cutoff."""
    for table, of in ((each, each.versions.of) for each in survey.examined() if each.versions and not each.time):
        # A derived column must read a column, or the drafted schema file would be refused.
        start, thing = nodes.cast(nodes.literal(_BEFORE_ALL), exp.DType.DATE), exp.Column(this=nodes.name(of[0]))
        table, time = with_expression(table, "always", Type.DATE, nodes.when(nodes.is_null(thing), start, start.copy()))
        survey.update(replace(table.with_column(replace(table.column(time), kind=Kind.NONE)), time=time, static=False))
        evidence = "rows were sent again unchanged, and each counts once, from the start"
        survey.guessed.append(Decision(table.name, Topic.TIME, (time,), True, evidence))
        survey.guessed.append(Decision(table.name, Topic.KIND, (time,), True, "it only dates copies", "identifier"))


def _as_versions(survey: Survey, table: Table) -> Iterator[Table]:
    times = [each for each in table.columns if each.type.is_moment or each.unit][:_MAX_TIMES]
    is_declared = survey.given.table(table.name).key or survey.settings(table).links is not None
    for thing in possible_identifiers(survey, table) if (times and not table.static) or not is_declared else ():
        is_named = is_named_for_table(survey, table, thing)
        is_worth_trying = is_named or times[1:] or (not is_declared and _may_be_referenced(survey, table, thing))
        if not is_worth_trying or survey.profile.n_unique(table, (thing.name,)) is not None:
            continue
        if is_named or (
            _keeps_a_time(survey, table, thing, times) if times[1:] else _seldom_repeats(survey, table, thing)
        ):
            yield from _as_versions_of(survey, table, thing, times, is_named)


def _may_be_referenced(survey: Survey, table: Table, thing: Column) -> bool:
    return thing == leading_column(survey, table, after_key=True) or bool(referring(survey, table, thing.name))


def _seldom_repeats(survey: Survey, table: Table, thing: Column) -> bool:
    variety = survey.profile.varieties(table, [thing])[thing.name]
    return variety.n_distinct >= (1 - _FEW_COPIES) * variety.n_known


def _keeps_a_time(survey: Survey, table: Table, thing: Column, times: list[Column]) -> bool:
    """A quick test, which spares most logs a look at all their columns."""
    _, n_copies, _, varies = _variations(survey, table, thing, times, [])
    return any(each.n_changes <= (1 - _NEARLY_ALL) * n_copies for each in varies.values())


def _as_versions_of(
    survey: Survey, table: Table, thing: Column, times: list[Column], is_named: bool
) -> Iterator[Table]:
    others = _contents(survey, table, thing, times)
    n_rows, n_copies, n_changed, varies = _variations(survey, table, thing, times, others)
    steady = {name for name, each in varies.items() if each.n_changes <= (1 - _NEARLY_ALL) * n_copies}
    complete = {name for name, each in varies.items() if each.n_known >= _NEARLY_ALL * n_rows}
    creations = [c for c in times if c.name in steady & complete and not varies[c.name].is_constant]
    created = likeliest_time(survey, table, creations)
    # The lines of an order share its number and its date too, but little else.
    telling = [each.name for each in others if not varies[each.name].is_constant]
    is_alike = bool(telling) and 2 * len(steady.intersection(telling)) >= len(telling)
    is_plain = (is_named and created) or (is_alike and (is_named or (created and n_copies >= _MIN_COPIES)))
    if not n_changed:
        is_referenced, are_few = bool(referring(survey, table, thing.name)), n_copies <= _FEW_COPIES * n_rows
        is_no_chance = is_alike and are_few and (is_referenced or (n_copies >= _MIN_COPIES and telling[1:]))
        if is_no_chance or (is_plain and (is_named or is_referenced or are_few)):
            yield _as_resent(survey, table, thing, n_copies)
        return
    changing = [each for each in times if each.name not in steady and (created or each.name in complete)]
    start = _change_time(changing, varies, complete, n_changed)
    if not is_plain or not start or table.static or table.time not in (None, start.name):
        return
    is_panel = 2 * n_copies > n_rows and _CHANGE_WORDS.isdisjoint(survey.name(table, start.name).words)
    if not created and is_panel:
        return
    time = start.name
    if created and varies[time].n_known < n_rows and start != created and not (start.unit or created.unit):
        table, time = _or_else(table, start, created)
    evidence = f"starts a version of {thing.name}, which {n_copies:,} of {survey.profile.n_rows(table):,} rows repeat"
    survey.guessed.append(Decision(table.name, Topic.TIME, (time,), True, evidence))
    _claim(survey, table, thing)
    yield with_versions(table, [thing.name], time, None)


def _as_resent(survey: Survey, table: Table, thing: Column, n_copies: int) -> Table:
    """Rows that were only sent again count once, and the table is dated as if they had not been."""
    _claim(survey, table, thing)
    survey.doubt(
        table,
        f"{table.name}.{thing.name} repeats in {n_copies:,} rows that were sent again unchanged. "
        "Links and questions count each once.",
    )
    return replace(table, versions=Versions((thing.name,), counts_once=True))


def _claim(survey: Survey, table: Table, thing: Column) -> None:
    """The column identifies the table's own things, whatever was guessed of it before."""
    survey.settle(table.name, thing.name)
    survey.links[table.name] = [link for link in survey.links[table.name] if link.columns != (thing.name,)]


def _change_time(times: list[Column], varies: dict[str, _Variation], complete: set[str], n: int) -> Column | None:
    """Of the times that tell the n changed copies apart, the earliest, since a loader's own time comes later."""
    most = min(n, max((varies[each.name].n_changes for each in times), default=0))
    fitting = [each for each in times if varies[each.name].n_changes >= max(_NEARLY_ALL * most, n / 2)]
    return min(fitting, key=lambda each: (each.name not in complete, varies[each.name].mean), default=None)


def _or_else(table: Table, changed: Column, created: Column) -> tuple[Table, str]:
    """A row that never changed may have no time of change."""
    type = Type.DATE if changed.type is created.type is Type.DATE else Type.TIMESTAMP
    first, second = (exp.Column(this=nodes.name(each.name)) for each in (changed, created))
    either = exp.Coalesce(this=first, expressions=[second])
    return with_expression(table, f"{changed.name} or {created.name}", type, either)


def _contents(survey: Survey, table: Table, thing: Column, times: list[Column]) -> list[Column]:
    """The columns that describe the thing, and not the copy, as a loader's own identifier does."""
    skipped = {thing.name, *(each.name for each in times), *(table.key if len(table.key) == 1 else ())}
    columns = [each for each in table.columns if each.name not in skipped and each.type is not Type.OTHER]
    return sorted(columns, key=lambda each: each.name)[:_MAX_COMPARED]


def _variations(
    survey: Survey, table: Table, thing: Column, times: list[Column], others: list[Column]
) -> tuple[int, int, int, dict[str, _Variation]]:
    """The rows, those beyond each identifier's first, those among them with other contents, and each column."""
    dialect, identifier = survey.profile.dialect, nodes.column("t", thing.name)
    values = {each.name: in_seconds(dialect, each) for each in times}
    values |= {each.name: nodes.column("t", each.name) for each in others}
    contents = dialect.hash([identifier, *(values[each.name] for each in others)])
    inner = {"n": nodes.count_rows(), "contents": nodes.count_distinct(contents)}
    outer = [exp.Sum(this=nodes.column("g", "n")), nodes.count_rows(), exp.Sum(this=nodes.column("g", "contents"))]
    for i, value in enumerate(values.values()):
        hashed = dialect.hash([as_text(value)])
        inner |= {f"d{i}": nodes.count_distinct(hashed), f"k{i}": exp.Count(this=value), f"h{i}": exp.Min(this=hashed)}
        inner[f"s{i}"] = exp.Sum(this=value if i < len(times) else nodes.literal(0))
        distinct, known, lowest, total = (nodes.column("g", f"{letter}{i}") for letter in "dkhs")
        is_constant = nodes.binary(exp.Min(this=lowest), "=", exp.Max(this=lowest))
        outer += [exp.Sum(this=distinct), exp.Sum(this=known), is_constant, exp.Sum(this=total)]
    groups = nodes.select(inner, survey.profile.whole(table), where=nodes.is_known(identifier), group=[identifier])
    query = nodes.select({f"m{i}": each for i, each in enumerate(outer)}, nodes.subquery(groups, "g"))
    [(n_rows, n_things, n_contents, *row)] = survey.profile.rows(table, query)
    varies = {
        name: _Variation(
            n_distinct - n_things, n_known, is_same and n_distinct == n_things, (total or 0) / (n_known or 1)
        )
        for name, n_distinct, n_known, is_same, total in zip(values, *(row[i::4] for i in range(4)), strict=True)
    }
    return n_rows, n_rows - n_things, n_contents - n_things, varies
