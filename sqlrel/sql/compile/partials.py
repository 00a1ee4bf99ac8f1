"""Statistics as parts that merge over disjoint sets of rows, with nothing ever taken back out.

A row has a value y, and for some statistics an x. A set keeps the x and y of its row with the highest x (of several,
the lowest y), and sums deviations from those. That row is the set's own, so no other costs the sums their precision.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial

from sqlglot import exp

from sqlrel.language.functions import Statistic
from sqlrel.sql import nodes
from sqlrel.sql.nodes import Node, binary
from sqlrel.sql.statement import Statement

PARTS = {
    Statistic.COUNT: ("n",),
    Statistic.DISTINCT: ("n",),
    Statistic.INSTANCES: ("total",),
    Statistic.SUM: ("total",),
    Statistic.MIN: ("lowest",),
    Statistic.MAX: ("highest",),
    Statistic.LATEST: ("y", "x"),
    Statistic.FIRST: ("y", "x"),
    Statistic.MODE: ("y", "x"),  # x is how many rows have the value
    Statistic.VARIANCE: ("n", "x", "dx", "dxx"),
    Statistic.SLOPE: ("n", "x", "y", "dx", "dy", "dxx", "dxy"),
}


def of_equal_rows(part: str, n: Node, x: Node, y: Node) -> Node:
    """A part of n rows that all have the same x and y."""
    if part in ("dx", "dy", "dxx", "dxy"):
        return nodes.literal(0.0)
    return {"n": n, "x": x, "total": binary(n, "*", y)}.get(part, y)


def merge(
    statement: Statement, subject: str, rows: exp.Select, keys: Sequence[str], parts: Collection[str], note: str
) -> str:
    """A step with a row per group of these rows, and their parts merged."""
    source = statement.add(subject, "parts", rows)
    if "x" in parts:
        group = list(nodes.columns_of(source, keys).values())
        held = nodes.columns_of(source, [p for p in "xy" if p in parts])
        order = [nodes.ordered(node, descending=p == "x") for p, node in held.items()]
        origin = {f"{p}0": nodes.over(exp.FirstValue(this=node), group, order) for p, node in held.items()}
        query = nodes.select({**nodes.columns_of(source, [*keys, *parts]), **origin}, nodes.relation(source))
        source = statement.add(subject, "origin", query, "With the row that each group measures deviations from")
    kept, read = nodes.columns_of(source, keys), partial(nodes.column, source)
    query = nodes.select(
        {**kept, **{p: merged(p, read) for p in parts}}, nodes.relation(source), group=list(kept.values())
    )
    is_plain = "x" not in parts and all(
        isinstance(each, exp.Column) for each in rows.selects if each.alias_or_name in keys
    )
    return statement.add(subject, "merged", statement.merged(query, source) if is_plain else query, note)


def merged(part: str, read: Callable[[str], Node]) -> Node:
    """An aggregate over sets. `read` gives a set's parts, and as "x0" and "y0" what its group deviates from."""

    def shift(p: str) -> Node:
        return binary(read(p), "-", read(f"{p}0"))

    def moved(p: str) -> Node:
        return binary(read(f"d{p}"), "+", binary(read("n"), "*", shift(p)))

    p = part[-1]
    match part:
        case "n" | "total":
            return exp.Sum(this=read(part))
        case "lowest" | "highest":
            return (exp.Min if part == "lowest" else exp.Max)(this=read(part))
        case "x" | "y":
            return exp.Max(this=read(f"{p}0"))
        case "dx" | "dy":
            return exp.Sum(this=moved(p))
    terms = [read(part), binary(shift("x"), "*", read(f"d{p}")), binary(shift(p), "*", moved("x"))]
    return exp.Sum(this=nodes.total(terms))


def finished(statistic: Statistic, read: Callable[[str], Node]) -> Node:
    def comoment(p: str) -> Node:
        return binary(read(f"dx{p}"), "-", binary(read("dx"), "*", nodes.divide(read(f"d{p}"), read("n"))))

    if statistic is Statistic.VARIANCE:
        return nodes.divide(comoment("x"), binary(read("n"), "-", nodes.literal(1)))
    return nodes.divide(comoment("y"), comoment("x")) if statistic is Statistic.SLOPE else read(PARTS[statistic][0])
