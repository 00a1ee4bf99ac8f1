"""Formulas and seasons, from expressions for their operands."""

from collections.abc import Callable

from sqlglot import exp

from sqlrel.language.terms import Formula, Season, Value
from sqlrel.sql import nodes
from sqlrel.sql.nodes import Node


def arithmetic(left: Node, operator: str, right: Node) -> Node:
    return nodes.divide(left, right) if operator == "/" else nodes.binary(nodes.double(left), operator, right)


def worked_out(value: Value, operand: Callable[[Value], Node]) -> Node:
    """`operand` gives the expression for each of `operands_of(value)`."""
    if isinstance(value, Formula):
        return arithmetic(worked_out(value.left, operand), value.operator, worked_out(value.right, operand))
    return _season(value, operand) if isinstance(value, Season) else operand(value)


def _season(season: Season, operand: Callable[[Value], Node]) -> Node:
    """The years are added from the latest back, as NumPy adds them. The divisor is 0 just where no year counts."""
    zero, above, below = nodes.literal(0), list[Node](), list[Node]()
    for then, before in zip(map(operand, season.then), map(operand, season.before), strict=True):
        is_never_null = isinstance(then, exp.Cast) and isinstance(then.this, exp.Coalesce)
        counts = nodes.all_of([None if is_never_null else nodes.is_known(then), nodes.binary(before, ">", zero)])
        above.append(nodes.when(counts, nodes.double(then), zero))
        below.append(nodes.when(counts, nodes.double(before), zero))
    return nodes.coalesce(nodes.divide(nodes.total(above), nodes.total(below)), season.usual)
