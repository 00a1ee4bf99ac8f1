"""A task's definition together with the part of the schema that it may read."""

from dataclasses import dataclass, replace
from functools import cached_property

from sqlrel.errors import warn
from sqlrel.findings import Finding, Severity
from sqlrel.schema.behind_views import ViewTarget, with_inputs, with_readers
from sqlrel.schema.computed import each_once, shaped_like
from sqlrel.schema.layouts import outermost
from sqlrel.schema.naming import Naming, naming_of
from sqlrel.schema.question import NO_QUESTION, Question
from sqlrel.schema.tables import Column, Kind, Late, Link, Schema, Table, Type


@dataclass(frozen=True)
class Problem:
    """All that gives a feature its meaning. In `schema` every column has its kind, and forbidden links are gone."""

    schema: Schema
    table: str
    target: str | None = None
    cutoff: str | None = None
    inclusive: bool = False
    outcome: tuple[str, ...] = ()  # never readable on the example's own row
    question: Question = NO_QUESTION

    @property
    def examples(self) -> Table:
        return self.schema.table(self.table)

    @property
    def entities(self) -> Table:
        """The stored table that the examples come from."""
        return self.schema.table(self.question.entity or self.table)

    @property
    def candidates(self) -> Table:
        """The rows that are scored by default: the entities, each once however many versions it has."""
        table = self.stored_schema.table(self.entities.name)
        return each_once(table) if self.question.entity and table.versions else table

    def as_scored(self, table: Table) -> Table:
        """A database's table of rows to score, with the computed columns that the examples have."""
        if table.name == self.entities.name and self.candidates.implied_by:
            return self.candidates
        return shaped_like(table, self.candidates)

    @property
    def entity_link(self) -> Link | None:
        """From a generated example to its entity."""
        return self.schema.links_from(self.table)[0] if self.question.entity else None

    @property
    def computed_cutoff(self) -> str | None:
        """The cutoff's name, if it is computed from the example's other columns."""
        return self.cutoff if self.question.cutoff_expression else None

    @cached_property
    def stored_schema(self) -> Schema:
        """Without what the database does not hold: generated examples, and a computed cutoff."""
        if self.question.entity:
            return self.schema.keeping(set(self.schema.table_names) - {self.table})
        if not (name := self.computed_cutoff):
            return self.schema
        table = replace(self.examples, columns=tuple(each for each in self.examples.columns if each.name != name))
        return self.schema.with_table(replace(table, time=None) if table.time == name else table)

    @cached_property
    def is_sampled(self) -> bool:
        """Whether the database is a copy of only some of the entities."""
        return any(table.sample for table in self.schema.tables)

    @cached_property
    def naming(self) -> Naming:
        return naming_of(self.stored_schema)

    @property
    def has_label_table(self) -> bool:
        """Whether the example table seems to be there only to hold labels, and so may be gone when scoring."""
        table, question = self.examples, self.question
        if not self.cutoff or not self.outcome or question.entity or question.computes_label:
            return False
        if any(link.to == table.name for link in self.schema.links):
            return False
        usable = {column.name for column in table.columns if column.kind is not Kind.NONE}
        return not table.key or self.cutoff in table.key or usable <= {self.cutoff, *self.outcome}

    @property
    def has_calendar(self) -> bool:
        """Whether the cutoff is a date or timestamp, so that lengths of time are in days."""
        return self.cutoff is not None and self.examples.column(self.cutoff).type.is_moment

    @cached_property
    def example_identity(self) -> tuple[str, ...]:
        """The columns on which a stored row must equal a row of X to be that example."""
        table = self.examples
        if table.key and set(table.symmetric) <= set(table.key):
            return table.key
        links = (name for link in self.schema.links_from(self.table) for name in link.columns)
        names = {*links, *table.symmetric, *([self.cutoff] if self.cutoff else [])}
        return tuple(sorted(names - set(self.outcome)))

    @cached_property
    def timed_tables(self) -> frozenset[str]:
        """Tables whose rows a cutoff can hide: by their own time, or by that of a row they reference."""
        timed = {table.name for table in self.schema.tables if table.time and self.cutoff}
        links = [link for link in self.schema.links if not self.schema.reaches_versions(link)]
        while inheriting := {link.table for link in links if link.to in timed} - timed:
            timed |= inheriting
        return frozenset(timed)

    def dating_links(self, table: str) -> list[Link]:
        """Those by which a row with no time takes that of another. No one version says when a row was added."""
        links = self.schema.links_from(table)
        return [link for link in links if link.to in self.timed_tables and not self.schema.reaches_versions(link)]

    def is_one_to_one(self, link: Link) -> bool:
        table = self.schema.table(link.table)
        return bool(table.key) and set(table.key) <= set(link.columns) and not table.symmetric


def define_problem(asked: Problem) -> Problem:
    """Gives every column its kind, and takes out what the task must not read."""
    schema, table, cutoff = asked.schema, asked.table, asked.cutoff
    if cutoff:
        schema = _date_recurring_examples(schema, table, cutoff)
        schema = _drop_incomparable_times(schema, table, cutoff, bool(asked.question.horizon))
    schema = Schema(tuple(_with_kinds(schema, each) for each in schema.tables), schema.links)
    schema = _hide_outcomes(replace(asked, schema=_settle_outcomes(replace(asked, schema=schema))))
    return replace(asked, schema=schema.keeping(schema.within_reach(table, bool(asked.question.horizon))))


def _settle_outcomes(problem: Problem) -> Schema:
    """A prepared label is known to other examples once its horizon has passed."""
    table, horizon = problem.examples, problem.question.horizon
    if horizon is None:
        return problem.schema
    # A window that leaves out its end is whole at that very moment, and not only after it.
    margin = 0 if problem.inclusive else 1e-6 if horizon.unit else 1e-6 * horizon.amount
    late = Late(problem.cutoff, (horizon.seconds if horizon.unit else horizon.amount) - margin, horizon.months)
    for column in map(table.column, problem.outcome):
        table = table.with_column(column if column.late else replace(column, late=late))
    return problem.schema.with_table(table)


def _date_recurring_examples(schema: Schema, name: str, cutoff: str) -> Schema:
    """An entity's later examples are its future, so a table of recurring examples is dated by its cutoff."""
    table = schema.table(name)
    recurs = not table.key or cutoff in table.key
    return schema.with_table(replace(table, time=cutoff)) if recurs and not (table.time or table.static) else schema


def _drop_incomparable_times(schema: Schema, name: str, cutoff: str, has_horizon: bool) -> Schema:
    calendar = schema.table(name).column(cutoff).type.is_moment
    reason = f"cannot be compared with the cutoff {name}.{cutoff}, as one is a number and the other a date"
    dropped = set()

    def left_out(what: str, table: Table, column: str | None) -> None:
        columns = (f"{table.name}.{column}",)
        advice = (
            'If the number counts from 1970, name its unit in the schema file: time_units = { COLUMN = "seconds" }.'
        )
        warn(Finding("incomparable_time", Severity.WARNING, f"{what}: its time {reason}.", columns, advice))

    for table in map(schema.table, sorted(schema.within_reach(name, has_horizon))):
        if table.time and table.column(table.time).type.is_moment != calendar:
            if table.name == name:
                table = replace(table.with_column(replace(table.column(table.time), kind=Kind.NONE)), time=cutoff)
            else:
                left_out(f"Table {table.name!r} is left out, with undated tables that reference it", table, table.time)
                dropped.add(table.name)
                continue
        unfit = {column.name for column in table.columns if _is_on_another_clock(table, column, calendar)}
        for column in table.columns:
            if column.name in unfit or (column.name not in (table.time, cutoff) and unfit.intersection(column.inputs)):
                if column.kind is not Kind.NONE:
                    left_out(f"{table.name}.{column.name} is left out", table, column.name)
                table = table.with_column(replace(column, kind=Kind.NONE, late=None))
                schema = replace(schema, links=tuple(k for k in schema.links if not _uses(k, table.name, column.name)))
        schema = schema.with_table(table)
    while inheriting := {
        link.table
        for link in schema.links
        if link.to in dropped and link.table not in {name, *dropped} and not schema.table(link.table).time
    }:
        dropped |= inheriting
    return schema.keeping(set(schema.table_names) - dropped)


def _is_on_another_clock(table: Table, column: Column, calendar: bool) -> bool:
    reveal = table.column(column.late.column) if column.late and column.late.column else None
    return (column.type.is_moment and not calendar) or bool(reveal and reveal.type.is_moment != calendar)


def _uses(link: Link, table: str, column: str) -> bool:
    return (link.table == table and column in link.columns) or (link.to == table and column in link.to_columns)


def _with_kinds(schema: Schema, table: Table) -> Table:
    def kind_of(column: Column) -> Kind:
        if column.kind is not None:
            return column.kind
        joins = any(_uses(link, table.name, column.name) for link in schema.links)
        if joins or table.key == (column.name,) or column.type is Type.OTHER:
            return Kind.NONE
        if column.type.is_moment:
            return Kind.MOMENT
        return Kind.NUMBER if column.type.is_number else Kind.CATEGORY

    return replace(table, columns=tuple(replace(column, kind=kind_of(column)) for column in table.columns))


def _hide_outcomes(problem: Problem) -> Schema:
    """Hides the outcome columns, what they are computed from, and every column that is computed from those."""
    schema, name, has_cutoff = problem.schema, problem.table, problem.cutoff is not None
    target = ViewTarget(schema, problem.examples, problem.outcome, problem.cutoff, problem.inclusive)
    behind = target.telling()
    hidden = with_inputs(schema, ((name, each) for each in problem.outcome)) - {(name, problem.cutoff)}
    hidden |= behind.columns
    hidden |= target.siblings(hidden)

    def can_wait(table: Table, column: Column) -> bool:
        return bool(column.late and has_cutoff and (table.name == name or table.time))

    places = ((table, column) for table in schema.tables for column in table.columns)
    hidden = with_readers(
        schema, ((t.name, c.name) for t, c in places if (t.name, c.name) in hidden and not can_wait(t, c))
    )
    _warn_of_hidden_history(problem, hidden, behind.is_traced)

    def without_hidden(table: Table) -> Table:
        columns = (
            replace(each, kind=Kind.NONE if (table.name, each.name) in hidden else each.kind, dependencies=())
            for each in table.columns
        )
        return replace(table, columns=tuple(columns), uncounted=table.uncounted or outermost(table).name in behind.rows)

    links = (link for link in schema.links if not any(_uses(link, *each) for each in hidden))
    return replace(schema, tables=tuple(map(without_hidden, schema.tables)), links=tuple(links))


def _warn_of_hidden_history(problem: Problem, hidden: set[tuple[str, str]], is_traced: bool) -> None:
    schema, name = problem.schema, problem.table
    origins = (origin for c in problem.examples.columns if c.name not in problem.outcome for origin in c.origins)
    shown = {table for table, column in origins if _is_repeated(schema, table, column)}
    tables = problem.timed_tables - {name, *shown} if is_traced else set(schema.table_names) - {name}
    history = [
        f"{table}.{column}"
        for table, column in sorted(hidden)
        if table in tables and schema.table(table).time != column and not schema.table(table).column(column).origins
    ]
    if not is_traced:
        evidence = (
            f"The view {name!r} cannot be traced, so any column behind it may hold its target. No feature reads the "
            f"columns of {', '.join(sorted({each.rpartition('.')[0] for each in history})) or 'its tables'}."
        )
        advice = f"Store {name!r} as a table, and list the columns that its target comes from under ignore."
        warn(Finding("hidden_history", Severity.WARNING, evidence, tuple(history), advice))
    elif history:
        evidence = (
            f"The view {name!r} computes its target from {', '.join(history)}, so no feature reads that, even in rows "
            "before the cutoff."
        )
        advice = (
            f"If the target comes from later rows alone, say so in the view, as in TIME >= {problem.cutoff}; or store "
            f"{name!r} as a table and use that."
        )
        warn(Finding("hidden_history", Severity.WARNING, evidence, tuple(history), advice))


def _is_repeated(schema: Schema, name: str, column: str) -> bool:
    """Whether a view that shows this column has a row for each of its table's."""
    return name in schema.table_names and (schema.table(name).key or (schema.table(name).time,)) == (column,)


def without_dated_rows(problem: Problem) -> Problem:
    """Where no cutoff was named, nothing says which rows came after the outcome."""
    schema = problem.schema
    dated = [
        each for each in schema.tables if each.time and each.name != problem.table and schema.links_from(each.name)
    ]
    if not dated:
        return problem
    for table in [*dated, *[problem.examples] * bool(problem.examples.time)]:
        schema = schema.with_table(replace(table, uncounted=True))
    names = [f"{table.name}.{table.time}" for table in dated]
    evidence = (
        f"There are dated tables ({', '.join(names[:4])}{', ...' if names[4:] else ''}) but no cutoff. Their rows may "
        "be from after the outcome, so no feature counts them."
    )
    advice = (
        f"Name the time of prediction with --cutoff {problem.examples.time or 'COLUMN'} (cutoff=), or use all rows "
        "with --no-cutoff (cutoff=False)."
    )
    warn(Finding("no_cutoff", Severity.WARNING, evidence, tuple(names), advice))
    return replace(problem, schema=schema)
