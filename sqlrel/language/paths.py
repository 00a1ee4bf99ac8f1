"""Which paths a schema offers, and what is known of a path or a value before any row is read."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.terms import (
    Age,
    Aggregate,
    Calendar,
    Contains,
    Day,
    Decay,
    Earlier,
    Field,
    Formula,
    Holds,
    Path,
    Ratio,
    Recency,
    Season,
    Step,
    TextLength,
    UserFeature,
    Value,
    Weight,
    Words,
)
from sqlrel.schema.problem import Problem
from sqlrel.schema.samples import has_exact_times, is_complete
from sqlrel.schema.tables import Column, Kind, Link, Schema, Table, Type


def is_to_one(problem: Problem, step: Step) -> bool:
    return step.up or problem.is_one_to_one(step.link)


def shared_fields(step: Step) -> list[tuple[Field, Field]]:
    """Of a match: pairs of the row's field and the example's."""
    return [(test.value, test.operand.field) for test in step.shared]  # type: ignore[misc, union-attr]


def step_name(schema: Schema, step: Step) -> str:
    """The table that it reaches, and the link's columns where that does not tell which link it is."""
    if step.coming:
        return f"coming {step_name(schema, replace(step, coming=None))}"
    if step.is_match:
        shared = ", ".join(theirs.column for theirs, _ in shared_fields(step))
        return f"{step.target} ({f'same {shared}' if shared else 'all'})"
    link = step.link
    n_links = sum({each.table, each.to} == {link.table, link.to} for each in schema.links)
    if link.table == link.to:
        return f"{step.target} ({'its ' * step.up}{', '.join(link.columns)})"
    return step.target if n_links == 1 else f"{step.target} ({', '.join(link.columns)})"


def path_name(schema: Schema, path: Path) -> str:
    return " > ".join(step_name(schema, step) for step in path)


def is_oriented(problem: Problem, step: Step) -> bool:
    """Whether the step sees each row of a symmetric table in both directions."""
    return not step.up and bool(problem.schema.table(step.target).symmetric)


def enters_by_an_end(problem: Problem, step: Step) -> bool:
    ends = problem.schema.table(step.target).symmetric
    return not step.up and not set(ends).isdisjoint(step.link.columns)


def repeats_rows(problem: Problem, path: Path) -> bool:
    """Whether several ways along the path can end at one row."""
    fanned_out = False
    for step in path:
        if fanned_out and (step.up or problem.schema.reaches_versions(step.link)):
            return True
        if is_oriented(problem, step) and (fanned_out or not enters_by_an_end(problem, step)):
            return True
        fanned_out = fanned_out or not is_to_one(problem, step)
    return False


def n_leading_lookups(problem: Problem, path: Path) -> int:
    """How many steps only find the row at which the aggregation starts."""
    return next((i for i, step in enumerate(path) if not is_to_one(problem, step)), len(path) - 1)


def end_of(problem: Problem, path: Path, start: str | None = None) -> Table:
    return problem.schema.table(path[-1].target if path else start or problem.table)


def readable_steps(problem: Problem, path: Path) -> Iterator[Step]:
    """The next steps, but for those down to rows that no feature may count."""
    return (step for step in next_steps(problem, path) if step.up or not problem.schema.table(step.target).uncounted)


def next_steps(problem: Problem, path: Path) -> Iterator[Step]:
    """The steps that can follow a path from the example, but for those that only go back or mirror another."""
    here = end_of(problem, path)
    for link in (each for each in problem.schema.links if here.name in (each.table, each.to)):
        at_an_end = not set(link.columns).isdisjoint(problem.schema.table(link.table).symmetric)
        for up in (True, False):
            step = Step(link, up, at_an_end, problem.naming, not up and _has_other_dates(problem, link.table))
            if step.source != here.name or (link == problem.entity_link and not step.up):
                continue
            if path and path[-1].coming and not step.up:
                continue  # the children of a coming row are still to happen
            if not path and not set(step.source_columns).isdisjoint(problem.outcome):
                continue
            if path and step.link == path[-1].link and step.up != path[-1].up and is_to_one(problem, step):
                continue
            if not _mirrors_another(problem, step) and is_copied(problem, step):
                yield step


def is_copied(problem: Problem, step: Step) -> bool:
    """Whether the database holds all the rows that the step reaches, as it may have only a sample of the entities."""
    if not problem.is_sampled or step.link == problem.entity_link:
        return True
    if step.is_match:
        return not problem.schema.table(step.target).sample and has_exact_times(problem.schema, step.target)
    return is_complete(problem.schema, step.link, step.up)


def _has_other_dates(problem: Problem, name: str) -> bool:
    table = problem.schema.table(name)
    return bool(table.time) and any(each.kind is Kind.MOMENT and each.name != table.time for each in table.columns)


def _mirrors_another(problem: Problem, step: Step) -> bool:
    """Both ends of a symmetric table lead to the same rows, so it is entered by its first end only."""
    ends = problem.schema.table(step.target).symmetric
    if step.up or not ends or ends[1] not in step.link.columns:
        return False
    mirrored = tuple(ends[0] if name == ends[1] else name for name in step.link.columns)
    return any(link.columns == mirrored and link.to == step.source for link in problem.schema.links_from(step.target))


def lookups(problem: Problem, path: Path, max_length: int) -> list[Path]:
    """The chains of to-one steps from the end of a path, shortest first, starting with the empty one."""
    chains: list[Path] = [()]
    for chain in chains:
        if len(chain) < max_length:
            chains += [(*chain, step) for step in readable_steps(problem, path + chain) if is_to_one(problem, step)]
    return chains


def depth_of(problem: Problem, path: Path) -> int:
    """The to-many steps of a path. Lookups are free, and so is a link table that the path crosses."""
    return sum(
        not is_to_one(problem, step) and not (is_link_table(problem, step.target) and i + 1 < len(path))
        for i, step in enumerate(path)
    )


def is_link_table(problem: Problem, name: str) -> bool:
    has_features = any(column.kind is not Kind.NONE for column in problem.schema.table(name).columns)
    return not has_features and len(problem.schema.links_from(name)) > 1


def column_of(problem: Problem, table: str, value: Field | Age | Day) -> Column:
    return end_of(problem, value.via, table).column(value.column)


def used_columns(problem: Problem, table: Table, cutoff_inputs: Iterable[str]) -> list[str]:
    """The columns that any clause can read, in an order that the stored one does not affect."""
    names = {*table.key, *table.symmetric, table.time, table.versions.until if table.versions else None}
    if table.name == problem.table:
        names.update([problem.cutoff, *cutoff_inputs])
    for link in problem.schema.links:
        names.update(link.columns if link.table == table.name else ())
        names.update(link.to_columns if link.to == table.name else ())
    for column in table.columns:
        if column.kind is not Kind.NONE or column.name in names:
            for each in map(table.column, (column.name, *table.awaited_by(column.name))):
                names.update([each.name, each.late.column if each.late else None])
    if table.name == problem.table:
        names.discard(problem.computed_cutoff)
    return sorted((name for name in names if name), key=lambda name: (name not in table.key, name))


def tie_breakers(table: Table, names: Iterable[str]) -> list[Field | Age]:
    """Of these columns, what orders rows of the same time where no key does."""
    if table.symmetric or (table.key and not table.null_keys):
        return []
    columns = (each for each in map(table.column, names) if each.name != table.time and each.type is not Type.OTHER)
    return [Age(each.name) if each.type.is_moment else Field(each.name) for each in columns]


def is_category(problem: Problem, table: str, value: Value) -> bool:
    """Whether the value, of a row of `table`, is a category rather than a number. A link's column is one."""
    if isinstance(value, Field):
        return column_of(problem, table, value).kind is not Kind.NUMBER
    if isinstance(value, Aggregate) and FUNCTIONS[value.function].picks and value.of is not None:
        return is_category(problem, value.clause[-1 - value.back].step.target, value.of)
    return isinstance(value, Words)


def matchable_tables(problem: Problem) -> list[str]:
    """Those with a time, or with a parent that has one. Generated examples are stored nowhere."""
    return [
        name
        for name in problem.stored_schema.table_names
        if name in problem.timed_tables
        and not problem.schema.table(name).uncounted
        and is_copied(problem, Step(Link(name, (), problem.table, ()), False))
    ]


def planned_dates(problem: Problem, table: Table) -> list[str]:
    """Those by which its rows may be aggregated over the horizon.

    Unless a time says when each row was added, the rows must all be known in advance. The examples' own are not, and
    an unplanned date suggests that they are not.
    """
    if not problem.question.horizon or table.versions or table.symmetric:
        return []
    if not table.has_unplanned_time:
        parts = {name for each in table.columns if each.planned for name in each.inputs}
        dates = (each.name for each in table.columns if each.type.is_moment and each.name not in parts)
        if table.name in (problem.table, problem.entities.name):
            return []
        if not table.static and not all(map(table.is_planned, dates)):
            return []
    links = (name for link in problem.schema.links_from(table.name) for name in link.columns)
    structure = {*table.key, *links, *((table.time, *table.column(table.time).inputs) if table.time else ())}
    return [
        each.name
        for each in table.columns
        if each.planned
        and (each.type.is_moment if problem.has_calendar else each.type.is_number)
        and (each.kind is not Kind.NONE or each.name in structure)
        and not each.own_only
    ]


def can_match(problem: Problem, table: str, field: Field) -> bool:
    """Whether a match may share this field of a row of `table`: a category, or a column at either end of a link."""
    holder, column, links = (
        end_of(problem, field.via, table).name,
        column_of(problem, table, field),
        problem.schema.links,
    )
    ends = (end for link in links for end in ((link.table, link.columns), (link.to, link.to_columns)))
    is_link = column.kind is not Kind.NUMBER and any(name == holder and column.name in names for name, names in ends)
    return (column.kind is Kind.CATEGORY or is_link) and column.type in (Type.TEXT, Type.INTEGER, Type.BOOLEAN)


def is_whole(problem: Problem, table: str, value: Value) -> bool:
    """Whether the value is a whole number on any data."""
    if isinstance(value, Field):
        return column_of(problem, table, value).type is Type.INTEGER
    if isinstance(value, UserFeature):
        return value.type is not Type.REAL
    if isinstance(value, Age | Calendar):
        types = {problem.examples.column(problem.cutoff or "").type}
        if isinstance(value, Calendar):
            return types != {Type.REAL}
        types.add(column_of(problem, table, value).type)
        return Type.DATE in types or types == {Type.INTEGER}
    if isinstance(value, Aggregate) and value.of is not None and not FUNCTIONS[value.function].whole:
        keeps_whole = FUNCTIONS[value.function].picks or value.function in ("sum", "until")
        return keeps_whole and is_whole(problem, value.clause[-1 - value.back].step.target, value.of)
    if isinstance(value, Formula):
        return value.operator != "/" and is_whole(problem, table, value.left) and is_whole(problem, table, value.right)
    return isinstance(value, Aggregate | Day | Holds | Recency | TextLength | Contains | Weight)


def is_exact(value: Value) -> bool:
    """Whether every engine computes the same double, in whatever order it reads the rows."""
    if isinstance(value, Aggregate):
        function = FUNCTIONS[value.function]
        return function.whole or (function.picks and value.of is not None and is_exact(value.of))
    if isinstance(value, Formula):
        return is_exact(value.left) and is_exact(value.right)
    if isinstance(value, UserFeature):
        return value.type is not Type.REAL
    return not isinstance(value, Ratio | Season | Earlier | Decay)


def reads_label_table(problem: Problem, path: Path) -> bool:
    return problem.has_label_table and any(step.target == problem.table for step in path)
