"""The aggregates of the language that come nearest to the user's own, so that a search can refine those too."""

from collections.abc import Iterator
from contextlib import suppress

from sqlglot import exp

from sqlrel.language.paths import column_of, is_category
from sqlrel.language.terms import Age, Aggregate, Attribute, Condition, Field, Formula, Path, Step, Test, Value, over
from sqlrel.language.validity import check_feature
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind, Type
from sqlrel.sql.expressions import length_in
from sqlrel.sql.labels.references import CUTOFF, FIELD, Expression, WrittenAggregate
from sqlrel.sql.labels.user_features import definition_of
from sqlrel.sql.nodes import Node

_ARITHMETIC: dict[type, str] = {exp.Mul: "*", exp.Div: "/", exp.Add: "+", exp.Sub: "-"}
_COMPARISONS: dict[type, str] = {exp.EQ: "=", exp.GT: ">", exp.GTE: ">", exp.LT: "<=", exp.LTE: "<="}


def seeds_of(problem: Problem, name: str) -> Iterator[Aggregate]:
    """One for each aggregate in that feature, without the conditions that the language cannot say."""
    definition = definition_of(problem, name)
    for summary in definition.summaries:
        if seed := _Reader(problem, definition, summary).aggregate():
            with suppress(ValueError):
                check_feature(problem, seed)
                yield seed


class _Reader:
    def __init__(self, problem: Problem, definition: Expression, summary: WrittenAggregate) -> None:
        self._problem, self._fields, self._summary = problem, definition.fields, summary
        self._start: Path = (Step(link, True, naming=problem.naming),) if (link := problem.entity_link) else ()
        self._path = (*self._start, *summary.path)

    def aggregate(self) -> Aggregate | None:
        summary, condition = self._summary, self._summary.condition
        measure = summary.argument and self._attribute(summary.argument)
        if summary.function == "count":
            seed = over(self._path, "count_distinct", measure) if summary.is_distinct and measure else over(self._path)
        elif measure and isinstance(measure.value, Age):  # the latest time is the lowest age
            seed = over(self._path, {"max": "min", "min": "max"}.get(summary.function, "avg"), measure)
        elif measure and not is_category(self._problem, self._path[measure.position].target, measure.value):
            seed = over(self._path, summary.function, measure)
        else:
            return None
        parts = condition.flatten() if isinstance(condition, exp.And) else [condition.unnest()] if condition else []
        for found in filter(None, map(self._condition, parts)):
            seed = seed.where(found)
        return seed

    def _attribute(self, node: Node) -> Attribute | None:
        node = node.unnest()
        if operator := _ARITHMETIC.get(type(node)):
            left, right = self._attribute(node.this), self._attribute(node.expression)
            is_of_one_row = left and right and left.position == right.position
            return Attribute(left.position, Formula(left.value, operator, right.value)) if is_of_one_row else None  # type: ignore[union-attr]
        if not (isinstance(node, exp.Column) and node.table == FIELD):
            return None
        way = (*self._start, *(field := self._fields[int(node.name)]).via)
        shared = next((i for i, step in enumerate(way) if self._path[i : i + 1] != (step,)), len(way))
        if shared <= len(self._start):
            return None
        value: Value = Field(field.column, way[shared:])
        column = column_of(self._problem, self._path[shared - 1].target, Field(field.column, way[shared:]))
        value = Age(field.column, way[shared:], self._problem.has_calendar) if column.type.is_moment else value
        return None if column.kind is Kind.NONE else Attribute(shared - 1, value)

    def _condition(self, node: Node) -> Condition | None:
        if (flag := self._attribute(node)) and isinstance(flag.value, Field):
            return Condition(flag.position, Test(flag.value, "=", "true"))
        if not (operator := _COMPARISONS.get(type(node))) or not (tested := self._attribute(node.this)):
            return None
        (position, value), other = tested, node.expression.unnest()
        if isinstance(value, Age):
            is_back = isinstance(other, exp.Sub) and isinstance(other.this, exp.Column) and other.this.table == CUTOFF
            length = length_in(other.expression) if is_back and operator == ">" else None
            return (
                Condition(position, Test(value, "within", round(length.in_ages) or length.in_ages)) if length else None
            )
        table = self._path[position].target
        if other.is_string and operator == "=" and is_category(self._problem, table, value):
            return Condition(position, Test(value, "=", other.name))
        if not other.is_number or (operator != "=" and is_category(self._problem, table, value)):
            return None
        is_whole = isinstance(value, Field) and column_of(self._problem, table, value).type is Type.INTEGER
        is_strict_the_other_way = isinstance(node, exp.GTE | exp.LT)
        bound = int(other.to_py()) - (is_whole and is_strict_the_other_way) if other.is_int else float(other.to_py())
        return Condition(position, Test(value, operator, bound))
