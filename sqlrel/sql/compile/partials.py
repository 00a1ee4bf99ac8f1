"""Statistics as parts that merge over disjoint sets of rows, with nothing ever taken back out.

A row has a value y, and for some statistics an x. A set keeps the x and y of its row with the highest x (of several,
the lowest y), and sums deviations from those. That row is the set's own, so no other costs the sums their precision.
"""

from collections.abc import Collection, Sequence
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


def merge(statement: Statement, source: str, keys: Sequence[str], parts: Collection[str], note: str) -> str:
    """A step with a row per group of the source's rows, and their parts merged."""
    if "x" in parts:
        group = list(nodes.columns_of(source, keys).values())
        held = nodes.columns_of(source, [p for p in "xy" if p in parts])
        order = [nodes.ordered(node, descending=p == "x") for p, node in held.items()]
        origin = {f"{p}0": nodes.over(exp.FirstValue(this=node), group, order) for p, node in held.items()}
        query = nodes.select({**nodes.columns_of(source, [*keys, *parts]), **origin}, nodes.relation(source))
        source = statement.add(source, "origin", query, "With the row that each group measures deviations from")
    read = partial(nodes.column, source)
    shift = {p: binary(read(p), "-", read(f"{p}0")) for p in "xy"}
    moved = {p: binary(read(f"d{p}"), "+", binary(read("n"), "*", shift[p])) for p in "xy"}
    merged: dict[str, Node] = {"lowest": exp.Min(this=read("lowest")), "highest": exp.Max(this=read("highest"))}
    merged |= {part: exp.Sum(this=read(part)) for part in ("n", "total")}
    for p in "xy":
        product = [read(f"dx{p}"), binary(shift["x"], "*", read(f"d{p}")), binary(shift[p], "*", moved["x"])]
        merged |= {p: exp.Max(this=read(f"{p}0")), f"d{p}": exp.Sum(this=moved[p])}
        merged[f"dx{p}"] = exp.Sum(this=nodes.total(product))
    kept = nodes.columns_of(source, keys)
    query = nodes.select({**kept, **{p: merged[p] for p in parts}}, nodes.relation(source), group=list(kept.values()))
    return statement.add(source, "merged", query, note)


def finished(statistic: Statistic, merged: str) -> Node:
    read = partial(nodes.column, merged)

    def comoment(p: str) -> Node:
        return binary(read(f"dx{p}"), "-", binary(read("dx"), "*", nodes.divide(read(f"d{p}"), read("n"))))

    if statistic is Statistic.VARIANCE:
        return nodes.divide(comoment("x"), binary(read("n"), "-", nodes.literal(1)))
    return nodes.divide(comoment("y"), comoment("x")) if statistic is Statistic.SLOPE else read(PARTS[statistic][0])
