"""Finds the rows that the names in a target or a filter stand for, by the shortest links from the entity."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache

from sqlglot import exp

from sqlrel.errors import SqlrelError, resolve_name, suggest
from sqlrel.language.paths import is_to_one, next_steps, path_name, step_name
from sqlrel.language.terms import Field, Path, Step
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Column, Table
from sqlrel.sql.expressions import checked
from sqlrel.sql.nodes import Node

TARGET, WHERE = "The target", "The filter (where)"
# In a resolved tree a column's table says what it stands for, and its name is a place in that list.
FIELD, SUMMARY, CUTOFF = "field", "summary", "cutoff"
_FUNCTIONS: dict[type, str] = {exp.Count: "count", exp.Sum: "sum", exp.Avg: "avg", exp.Min: "min", exp.Max: "max"}
LIST = "list"
_FUNCTIONS[exp.ArrayAgg] = LIST
OF_TARGETS: dict[type, str] = {exp.First: "first", exp.Last: "last", exp.Median: "median", exp.Mode: "mode"}
_MAX_TIES = 5


@dataclass(frozen=True, eq=False)
class WrittenAggregate:
    """An aggregate as the user wrote it."""

    function: str
    path: Path
    argument: Node | None  # None counts the rows
    condition: Node | None
    is_distinct: bool
    text: str


@dataclass(frozen=True, eq=False)
class Expression:
    tree: Node
    fields: list[Field] = field(default_factory=list)  # each with its whole path from the entity
    summaries: list[WrittenAggregate] = field(default_factory=list)

    @property
    def is_list(self) -> bool:
        return any(each.function == LIST for each in self.summaries)

    def fields_in(self, tree: Node) -> list[Field]:
        return [self.fields[int(each.name)] for each in tree.find_all(exp.Column) if each.table == FIELD]


def has_aggregate(tree: Node) -> bool:
    return tree.find(exp.AggFunc) is not None


def end_table(problem: Problem, path: Path) -> Table:
    return problem.schema.table(path[-1].target) if path else problem.entities


def column_at(problem: Problem, value: Field) -> Column:
    return end_table(problem, value.via).column(value.column)


def dated_by(problem: Problem, path: Path) -> list[Path]:
    """The ways to the rows whose times date those at the path's end: themselves, or rows that they reference."""
    table, found = end_table(problem, path), list[Path]()
    if table.time:
        return [path]
    for link in problem.dating_links(table.name):
        if Step(link, True) in path:
            continue
        if path[-1] != Step(link, False):
            found += dated_by(problem, (*path, Step(link, True)))
        elif _fans_out(problem, path[:-1]):  # the entity's own time says nothing of when its rows were added
            found += dated_by(problem, path[:-1])
    return found


def awaited(problem: Problem, expression: Expression) -> WrittenAggregate | None:
    """If the expression is the time from the cutoff to the next of some rows, the `min` of their time."""
    tree = expression.tree.unnest()
    sides = [each.unnest() for each in (tree.this, tree.expression)] if isinstance(tree, exp.Sub) else []
    if [isinstance(each, exp.Column) and each.table for each in sides] != [SUMMARY, CUTOFF]:
        return None
    [summary] = expression.summaries
    if summary.function not in ("min", "first") or not isinstance(summary.argument, exp.Column):
        return None
    times = [Field(end_table(problem, way).time or "", way) for way in dated_by(problem, summary.path)]
    return summary if any(each in times for each in expression.fields_in(summary.argument)) else None


def times_read(problem: Problem, expression: Expression) -> set[tuple[str, str]]:
    """The tables and columns whose passing can change the expression's value."""
    ends = [end_table(problem, way) for each in expression.summaries for way in dated_by(problem, each.path)]
    found = {(table.name, table.time or "") for table in ends}
    for value in expression.fields_in(expression.tree):
        table = end_table(problem, value.via)
        for column in map(table.column, (value.column, *table.awaited_by(value.column))):
            if time := (column.late.column or table.time) if column.late else None:
                found.add((table.name, time))
            elif column.type.is_moment and not column.planned and column.name != table.time:
                found.add((table.name, column.name))
    return found


@lru_cache(maxsize=16)
def resolve(problem: Problem, text: str, role: str) -> Expression:
    if text.casefold() in map(str.casefold, problem.entities.column_names):  # such a name needs no quotes
        text = exp.column(text, quoted=True).sql("duckdb")
    resolver = _Resolver(problem, role)
    found = Expression(resolver.outside(checked(text, role)), resolver.fields, resolver.summaries)
    is_whole_target = role == TARGET and isinstance(found.tree.unnest(), exp.Column)
    if found.is_list and not is_whole_target:
        raise SqlrelError(f"{role} holds a list(...), which can only be a whole target. Use count(DISTINCT ...).")
    return found


def list_of(path: Path, value: Field, like: Expression | None = None) -> Expression:
    """The list of a field over a path's rows. `like` is a list over the same rows, which lends its FILTER."""
    fields, condition = (like.fields, like.summaries[0].condition) if like else ([], None)
    summary = WrittenAggregate(LIST, path, _placeholder(FIELD, len(fields)), condition, False, LIST)
    return Expression(_placeholder(SUMMARY), [*fields, value], [summary])


def _fans_out(problem: Problem, path: Path) -> bool:
    return not all(is_to_one(problem, step) for step in path)


def _placeholder(kind: str, place: int = 0) -> exp.Column:
    return exp.column(str(place), kind)


def _qualifier(node: exp.Column) -> str:
    return ".".join(part.name for part in node.parts[:-1])


class _Resolver:
    def __init__(self, problem: Problem, role: str) -> None:
        self._problem, self._role, self._entity = problem, role, problem.entities
        self.fields: list[Field] = []
        self.summaries: list[WrittenAggregate] = []

    def outside(self, tree: Node) -> Node:
        def resolved(node: Node) -> Node:
            if isinstance(node, exp.AggFunc | exp.Filter):
                self.summaries.append(self._summary(node))
                return _placeholder(SUMMARY, len(self.summaries) - 1)
            return self._field(node, ()) if isinstance(node, exp.Column) else node

        return tree.transform(resolved)

    def _summary(self, node: Node) -> WrittenAggregate:
        text = re.sub(r"^array_agg", LIST, node.sql("duckdb", normalize_functions="lower"))
        call, condition = (node.this, node.expression.this) if isinstance(node, exp.Filter) else (node, None)
        function = _FUNCTIONS.get(type(call)) or OF_TARGETS.get(type(call))
        if type(call) in OF_TARGETS and self._role != TARGET:
            raise self._error(f"holds {text}, which only a target can. Use count, sum, avg, min or max.")
        if isinstance(call.this, exp.Order):
            raise self._error(f"holds {text}. Leave out ORDER BY: first and last go by the rows' time.")
        is_distinct = isinstance(call.this, exp.Distinct)
        arguments = [*(call.this.expressions if is_distinct else [call.this]), *call.expressions]
        if function is None or (is_distinct and function not in ("count", LIST)) or len(arguments) > 1:
            known = "count, count(DISTINCT ...), sum, avg, min, max, first, last, median or mode"
            raise self._error(f"holds {text}. Use {known}, of one value.")
        [argument] = arguments
        if any(map(has_aggregate, filter(None, (argument, condition)))):
            raise self._error(f"has one aggregate inside another, in {text}. Compute the inner one in a view.")
        columns = list(argument.find_all(exp.Column)) if argument else []
        if not columns:
            raise self._error(f"must say whose rows {text} counts, as in count({self._example_child()}.*).")
        reached = self._aggregated_path(columns, text)
        path = reached[: max(i + 1 for i, step in enumerate(reached) if not is_to_one(self._problem, step))]

        def inside(tree: Node) -> Node:
            return tree.transform(lambda each: self._field(each, path, text) if isinstance(each, exp.Column) else each)

        if not (isinstance(argument, exp.Column) and argument.is_star):
            argument = inside(argument)
        elif function != "count" or (reached != path and len(reached[-1].target_columns) > 1):
            raise self._error(f"holds {text}. Name a column in place of the *.")
        elif reached != path:  # rows that are looked up count once each
            argument, is_distinct = self._add(Field(reached[-1].target_columns[0], reached)), True
        else:
            argument, is_distinct = None, False
        return WrittenAggregate(function, path, argument, condition and inside(condition), is_distinct, text)

    def _aggregated_path(self, columns: list[exp.Column], text: str) -> Path:
        """To the nearest of the tables named from which all the others can be looked up."""
        names = sorted({name for each in columns if (name := _qualifier(each) or self._owner(each.name))})
        ways = {name: [way for way in self._ways(name) if _fans_out(self._problem, way)] for name in names}
        ranked = sorted(filter(ways.__getitem__, names), key=lambda name: (self._is_entity(name), len(ways[name][0])))
        for name in ranked:
            if any(all(self._lookups(other, way) for other in names) for way in ways[name]):
                return self._only(ways[name], name)
        if ranked:
            raise self._error(f"mixes unrelated rows in {text}. An aggregate reads one table, and rows it references.")
        raise self._error(f"holds {text}, but each {self._entity.name} has one such row. Read it with no aggregate.")

    def _owner(self, column: str) -> str:
        """The table of a column that is named without one; nothing for the cutoff."""
        tables = self._problem.stored_schema.tables
        owners = [table.name for table in tables if column.casefold() in map(str.casefold, table.column_names)]
        if not owners and column.casefold() != CUTOFF:
            known = {name for table in tables for name in table.column_names}
            raise self._error(f"reads {column!r}, and no linked table has that column; {suggest(column, known)}")
        if len(owners) > 1:  # a link's column is also the key of the table that it points at
            schema = self._problem.stored_schema
            owners = [o for o in owners if [*map(str.casefold, schema.table(o).key)] != [column.casefold()]] or owners
        if len(owners) > 1:
            raise self._error(f"reads {column!r}, which {' and '.join(owners[:3])} have. Write {owners[0]}.{column}.")
        return owners[0] if owners else ""

    def _field(self, node: exp.Column, rows: Path, text: str = "") -> Node:
        name, table = node.name, _qualifier(node)
        if node.is_star:
            raise self._error(f"holds {table}.* outside a count. Write count({table}.*).")
        if not table:
            nearest = (end_table(self._problem, rows), self._entity)
            table = next((t.name for t in nearest if name.casefold() in map(str.casefold, t.column_names)), "")
        if not (table := table or self._owner(name)):
            if not self._problem.cutoff:
                raise self._error("reads the cutoff, and the task has none. Name one with --cutoff (cutoff=).")
            return _placeholder(CUTOFF)
        if not (ways := self._lookups(table, rows)):
            self._ways(table)  # refuses a table that is not linked at all
            fix = f"Aggregate it, as in max({node.sql('duckdb')})." if not rows else f"Aggregate {table} itself."
            raise self._error(f"reads {table}.{name}{f' in {text}' * bool(rows)}, which has many values there. {fix}")
        way = self._only(ways, table)
        return self._add(Field(end_table(self._problem, way).column(name).name, way))

    def _add(self, value: Field) -> Node:
        if value not in self.fields:
            self.fields.append(value)
        return _placeholder(FIELD, self.fields.index(value))

    def _is_entity(self, name: str) -> bool:
        return name.casefold() == self._entity.name.casefold()

    def _lookups(self, name: str, rows: Path) -> list[Path]:
        """The ways to the one row of that name which goes with each row of the path: the nearest, else none."""
        starts = [rows[:length] for length in range(len(rows), -1, -1)]
        if _is_spelled_out(self._problem, name):
            [way] = self._ways(name)
            return [way] * any(way[: len(s)] == s and not _fans_out(self._problem, way[len(s) :]) for s in starts)
        table = self._table(name)
        if on_the_way := [start for start in starts if end_table(self._problem, start).name == table]:
            return on_the_way[:1]
        return next(filter(None, (self._shortest(start, table, only_lookups=True) for start in starts)), [])

    def _ways(self, name: str) -> list[Path]:
        if _is_spelled_out(self._problem, name):
            return [self._spelled_out(name)]
        if not (ways := self._shortest((), table := self._table(name), only_lookups=False)):
            if table == self._entity.name:
                return [()]
            raise self._error(f"reads {table!r}, but no links lead there. Add one in the schema file.")
        return ways

    def _table(self, name: str) -> str:
        return resolve_name(name, self._problem.stored_schema.table_names, f"{self._role} reads an unknown table")

    def _steps(self, path: Path) -> list[Step]:
        link = self._problem.entity_link
        return list(next_steps(self._problem, (Step(link, True), *path) if link else path))

    def _shortest(self, start: Path, table: str, only_lookups: bool) -> list[Path]:
        level, seen = [start], {end_table(self._problem, start).name}
        while level:
            reached: dict[str, list[Path]] = defaultdict(list)
            for path, step in [(way, step) for way in level for step in self._steps(way)]:
                if not only_lookups or is_to_one(self._problem, step):
                    reached[step.target].append((*path, step))
            if ways := reached.get(table):
                # Of a row's own kind, only children can be meant by an aggregate.
                is_own_kind = not only_lookups and table == self._entity.name
                return [way for way in ways if not is_own_kind or _fans_out(self._problem, way)]
            level = [way for name, ways in reached.items() if name not in seen for way in ways[:_MAX_TIES]]
            seen |= reached.keys()
        return []

    def _only(self, ways: list[Path], name: str) -> Path:
        if len(ways) > 1:
            names = sorted(path_name(self._problem.schema, way).replace('"', '""') for way in ways)[:_MAX_TIES]
            raise self._error(
                f"can reach {name} in several ways. Write one of these in place of its name: "
                + ", ".join(f'"{each}"' for each in names)
                + f'; as in count("{names[0]}".*).'
            )
        return ways[0]

    def _spelled_out(self, name: str) -> Path:
        def plain(text: str) -> str:
            return re.sub(r"\s", "", text).casefold()

        path: Path = ()
        for part in name.split(">"):
            steps = {step_name(self._problem.schema, step): step for step in self._steps(path)}
            if not (found := [step for spelling, step in steps.items() if plain(spelling) == plain(part)]):
                here = end_table(self._problem, path).name
                raise self._error(f"has no way from {here} to {part.strip()!r}; {suggest(part.strip(), steps)}")
            path = (*path, found[0])
        return path

    def _example_child(self) -> str:
        return min((step.target for step in self._steps(()) if not step.up), default="TABLE")

    def _error(self, fault: str) -> SqlrelError:
        return SqlrelError(f"{self._role} {fault}")


def _is_spelled_out(problem: Problem, name: str) -> bool:
    return not {">", "("}.isdisjoint(name) and name.casefold() not in map(str.casefold, problem.schema.table_names)
