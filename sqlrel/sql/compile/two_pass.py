"""Statistics for engines that lack them: a first pass finds a few numbers per group, which a second one uses."""

from collections.abc import Callable

from sqlglot import exp

from sqlrel.sql import nodes
from sqlrel.sql.nodes import Node, binary, literal

# Takes an aggregate, and gives its result over a row's group.
FirstPass = Callable[[Node], Node]


def commonest(first: FirstPass, value: Node, votes: Node) -> Node:
    """`votes` is how many rows of the group have this row's value."""
    return exp.Min(this=nodes.when(binary(votes, "=", first(exp.Max(this=votes))), value))


def latest(first: FirstPass, value: Node, recency: Node) -> Node:
    lowest = first(exp.Min(this=nodes.when(nodes.is_known(value), recency)))
    return exp.Max(this=nodes.when(binary(recency, "=", lowest), value))


def median(first: FirstPass, value: Node, place: Node) -> Node:
    """`place` numbers the group's known values in ascending order."""
    n, twice = first(exp.Count(this=value)), binary(place, "*", literal(2))
    is_middle = nodes.all_of([binary(twice, ">=", n), binary(twice, "<=", binary(n, "+", literal(2)))])
    return exp.Avg(this=nodes.double(nodes.when(is_middle, value)))


def variance(first: FirstPass, value: Node, _: Node) -> Node:
    deviation = _deviation(first, value)
    return nodes.divide(_comoment(deviation, deviation), binary(exp.Count(this=value), "-", literal(1)))


def slope(first: FirstPass, value: Node, time: Node) -> Node:
    x = _deviation(first, nodes.when(nodes.is_known(value), time))
    y = _deviation(first, nodes.when(nodes.is_known(time), value))
    return nodes.divide(_comoment(x, y), _comoment(x, x))


def _deviation(first: FirstPass, value: Node) -> Node:
    return binary(value, "-", first(exp.Avg(this=nodes.double(value))))


def _comoment(x: Node, y: Node) -> Node:
    """The second term takes out what rounding left in the means."""
    drift = nodes.divide(binary(exp.Sum(this=x), "*", exp.Sum(this=y)), exp.Count(this=x))
    return binary(exp.Sum(this=binary(x, "*", y)), "-", drift)
