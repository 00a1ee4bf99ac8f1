"""A target that lists items: what its items are, the rows that name them, and its label."""

from dataclasses import dataclass

from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.language.paths import is_to_one
from sqlrel.language.terms import Field, Path, Step
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Column, Kind, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.compile.scope import Scope
from sqlrel.sql.labels.questions import entity_row, target_of
from sqlrel.sql.labels.references import Expression, column_at, end_table, list_of
from sqlrel.sql.labels.windows import Timing, Window, WindowScope
from sqlrel.sql.nodes import Node

PAST, HORIZON = Window(None, 0, 0), Window(0, 1, 0)


@dataclass(frozen=True)
class Items:
    name: str  # of the listed column
    path: Path  # from the entity to the table that holds them
    table: Table
    column: Column  # that table's key, or a category

    @property
    def have_rows(self) -> bool:
        last = self.path[-1]
        return (self.column.name,) in (self.table.key, last.target_columns if last.up else None)

    @property
    def are_known_ahead(self) -> bool:
        """Whether their table says which exist at a cutoff. Else only the rows so far can."""
        return self.have_rows and bool(self.table.time or not self.table.implied_by)


def is_ranking(problem: Problem) -> bool:
    return problem.question.computes_label and target_of(problem).is_list


def items_of(problem: Problem) -> Items:
    target = target_of(problem)
    [summary] = target.summaries
    if not isinstance(summary.argument, exp.Column):
        raise SqlrelError(f"The target {summary.text} must list one column. Add the expression as a derived column.")
    [value] = target.fields_in(summary.argument)
    if value.via[: len(summary.path)] != summary.path:
        raise SqlrelError(f"The target {summary.text} must list a column of the rows, or of a row that they reference.")
    table, column, name = end_table(problem, value.via), column_at(problem, value), value.column
    link = next((each for each in problem.schema.links_from(table.name) if each.columns == (name,)), None)
    if link:
        table = problem.schema.table(link.to)
        return Items(name, (*value.via, Step(link, True, naming=problem.naming)), table, table.column(*link.to_columns))
    if table.key != (name,) and (column.type not in (Type.TEXT, Type.INTEGER) or column.kind is Kind.NUMBER):
        raise SqlrelError(
            f"The target lists {table.name}.{name}, which is no foreign key or category. If its whole numbers or texts "
            "name items, give it a link in the schema file, or list it under categorical."
        )
    return Items(name, value.via, table, column)


def rows_part(problem: Problem, path: Path) -> Path:
    """Without the lookups at its end."""
    return path[: max(i + 1 for i, step in enumerate(path) if not is_to_one(problem, step))]


def listing(problem: Problem, path: Path = ()) -> Expression:
    """The items at the end of a path from the entity. With no path, they are the target's, under its FILTER."""
    items, target = items_of(problem), target_of(problem)
    if path:
        return list_of(rows_part(problem, path), Field(items.column.name, path))
    return list_of(target.summaries[0].path, Field(items.column.name, items.path), target)


def item_rows(scope: Scope, listed: Expression, window: Window) -> tuple[WindowScope, dict[str, Node], Node]:
    """A scope with the rows in the window that name an item, their example's columns, and the item."""
    problem, [summary] = scope.statement.problem, listed.summaries
    timing = Timing(scope.cutoff(), problem.question.horizon, [window])
    rows = WindowScope(scope, entity_row(scope), summary.path, listed, timing)
    item = rows.selected(summary, window).node
    rows.filters.append(nodes.is_known(item))
    example = {name: rows.require(rows.example.raw(name)) for name in problem.examples.key}
    return rows, example, item


def label(scope: Scope) -> Node:
    """The sorted items within the horizon, or NULL with none. No list can hold an item made after the cutoff."""
    statement, problem = scope.statement, scope.statement.problem
    keys, name = problem.examples.key, statement.own_column(problem.examples, "item")

    def distinct_items(window: Window, role: str, note: str) -> str:
        rows, example, item = item_rows(scope, listing(problem), window)
        if window is HORIZON and (items := items_of(problem)).have_rows:
            rows.filters.append(rows.existed(items.path))
        rows.close()
        query = rows.select({**example, name: item})
        query.set("distinct", exp.Distinct())
        return statement.add("items", role, query, note)

    coming, joins, is_new = distinct_items(HORIZON, "coming", "Each example's items within the horizon"), [], None
    if problem.question.new_only:
        had = distinct_items(PAST, "had", "Those that it has had before")
        joins, is_new = [left_join_by(coming, had, [*keys, name])], nodes.is_null(nodes.column(had, name))
    columns = nodes.columns_of(coming, keys)
    listed = exp.ArraySort(this=exp.ArrayAgg(this=nodes.column(coming, name)))
    query = nodes.select(
        {**columns, name: listed}, nodes.relation(coming), joins=joins, where=is_new, group=list(columns.values())
    )
    lists = statement.add("items", "lists", query, "Those items as one list")
    on = nodes.all_of(nodes.binary(nodes.column(lists, key), "=", scope.example.raw(key)) for key in keys)
    scope.results.append(nodes.join(nodes.relation(lists), on, left=True))
    return nodes.column(lists, name)


def left_join_by(one: str, other: str, names: list[str]) -> exp.Join:
    join = nodes.join_by(one, other, names)
    join.set("side", "LEFT")
    return join
