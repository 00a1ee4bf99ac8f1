"""Finds tables that hold versions of a thing, each with its start and end, and links other tables to the thing."""

from collections.abc import Iterator
from itertools import permutations

from sqlglot import exp

from sqlrel.discovery.containment import overlap
from sqlrel.discovery.decisions import Decision, Topic
from sqlrel.discovery.keys import is_marked_identifier
from sqlrel.discovery.stored_times import in_seconds
from sqlrel.discovery.survey import Survey, is_view
from sqlrel.schema.computed import with_versions
from sqlrel.schema.tables import Column, Link, Table
from sqlrel.sql import nodes
from sqlrel.sql.tables import table_rows

_DAY = 86_400
_MAX_TIMES = 5
_MIN_SUCCESSIONS = 5
_MIN_ADJOINING = 0.8
_MIN_SHARED = 0.5


def guess_versions(survey: Survey) -> None:
    """A table holds versions if rows with one identifier follow each other in time, each ending as the next starts."""
    for table in survey.examined():
        if not (table.versions or table.static or is_view(table)):
            table = survey.tables[table.name] = next(_as_versions(survey, table), table)
        link_to_versions(survey, table)


def link_to_versions(survey: Survey, table: Table) -> None:
    if table.versions and not table.versions.of[1:]:
        [name] = table.versions.of
        for child, column in referring(survey, table, name):
            _link_to_versions(survey, child, column, table, name)


def _as_versions(survey: Survey, table: Table) -> Iterator[Table]:
    times = [each for each in table.columns if each.type.is_moment or each.unit][:_MAX_TIMES]
    # A table that links to the thing itself is just its history.
    linked = {name for link in survey.links[table.name] if link.to != table.name for name in link.columns}
    for column in table.columns if times[1:] else ():
        if column.name in linked or table.key == (column.name,) or not is_marked_identifier(survey, table, column):
            continue
        if not survey.names.is_own(table.name, column.name) and not referring(survey, table, column.name):
            continue
        for start, end in permutations(times, 2) if survey.profile.n_unique(table, (column.name,)) is None else ():
            if table.time in (None, start.name) and start.unit is end.unit:
                n, n_adjoining = _successions(survey, table, column, start, end)
                if n >= _MIN_SUCCESSIONS and n_adjoining >= _MIN_ADJOINING * n:
                    evidence = (
                        f"starts a version of {column.name}; {end.name} meets the next start in {n_adjoining:,} of "
                        f"{n:,} rows"
                    )
                    survey.guessed.append(Decision(table.name, Topic.TIME, (start.name,), True, evidence))
                    yield with_versions(table, [column.name], start.name, end.name)


def _successions(survey: Survey, table: Table, thing: Column, start: Column, end: Column) -> tuple[int, int]:
    """How many rows have a later one, and how many of those end when it starts. Events end when they themselves do."""
    dialect = survey.profile.dialect
    began, ended = (in_seconds(dialect, each) for each in (start, end))
    following = nodes.over(nodes.call("lead", began), [nodes.column("t", thing.name)], [nodes.ordered(began)])
    known = nodes.all_of(map(nodes.is_known, (began, nodes.column("t", thing.name))))
    rows = nodes.select({"began": began, "ended": ended, "next": following}, table_rows(dialect, table), where=known)
    began, ended, following = nodes.columns_of("v", ("began", "ended", "next")).values()
    gap = nodes.binary(following, "-", ended)
    is_exact = nodes.any_of(nodes.binary(gap, "=", nodes.literal(n)) for n in (0, _DAY))
    meets = nodes.any_of([is_exact, exp.Between(this=gap, low=nodes.literal(0), high=nodes.literal(1))])
    counts = {"n": exp.Count(this=following), "meeting": exp.Count(this=nodes.when(meets, nodes.literal(1)))}
    where = nodes.any_of([nodes.binary(ended, "<>", began), nodes.is_null(ended)])
    [(n, n_meeting)] = survey.profile.rows(table, nodes.select(counts, nodes.subquery(rows, "v"), where=where))
    return n, n_meeting


def referring(survey: Survey, table: Table, name: str) -> list[tuple[Table, Column]]:
    """Other tables' columns that are named as this one, or for a bare id after its table, and lead nowhere else."""
    guessed = {(found.table, found.columns) for found in survey.guessed if found.topic is Topic.LINK}
    taken = {
        (link.table, *link.columns)
        for links in survey.links.values()
        for link in links
        if link.to != table.name or (link.table, link.columns) not in guessed
    }

    def is_named_so(child: Table, column: Column) -> bool:
        if survey.name(table, name).stem:
            return column.name.casefold() == name.casefold()
        is_surrogate = (column.name.casefold(),) == tuple(map(str.casefold, table.key))
        own = survey.name(child, column.name)
        inflecting = survey.names.tables_inflecting(own.noun) if own.marker else []
        return not is_surrogate and table.name in (
            survey.names.other_tables_named_by(child.name, column.name) or inflecting
        )

    return [
        (child, column)
        for child in survey.examined()
        if child.name != table.name and survey.settings(child).links is None
        for column in child.columns
        if (child.name, column.name) not in taken and is_named_so(child, column)
    ]


def _link_to_versions(survey: Survey, child: Table, column: Column, table: Table, name: str) -> None:
    n, _, n_shared = overlap(survey.profile, (child, column), (table, table.column(name)))
    if n and n_shared >= _MIN_SHARED * n:
        place = (child.name, Topic.LINK, (column.name,))
        survey.links[child.name] = [link for link in survey.links[child.name] if link.columns != (column.name,)]
        survey.guessed[:] = [found for found in survey.guessed if (found.table, found.topic, found.columns) != place]
        survey.settle(child.name, column.name)
        evidence = f"reaches the version in force; {n_shared:,} of its {n:,} values are there"
        survey.guess_link(Link(child.name, (column.name,), table.name, (name,)), evidence)
