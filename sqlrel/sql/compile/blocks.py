"""Merges, for each cutoff, the rows whose range of cutoffs holds it.

As in a segment tree, a range is cut into blocks whose sizes are powers of 2, and a cutoff reads the one block of
each size that it lies in. So it reads no row that it does not count. Window functions would not do: over a sliding
frame, engines subtract or start again for each row, and MariaDB starts again even for a running minimum.
"""

from collections.abc import Mapping, Sequence
from functools import partial

from sqlrel.sql import nodes
from sqlrel.sql.compile import partials
from sqlrel.sql.nodes import Node, binary, literal
from sqlrel.sql.statement import Statement

_SIZES = [2**power for power in range(30)]


def merge_ranges(
    statement: Statement, ranges: str, cutoffs: str, owner: Sequence[str], parts: Mapping[str, Node]
) -> str:
    """A step with the parts per owner, "place" and "series".

    `cutoffs` numbers each owner's "places" from 0. A row of `ranges` has these parts from "low" to before "high".
    """
    numbers, read, asked = statement.dialect.numbers, partial(nodes.column, ranges), partial(nodes.column, cutoffs)
    size, sign = nodes.column("size", "column1"), nodes.column("sign", "column1")
    # Of each size, a range needs at most its first and its last block: those whose outer edge is an odd multiple.
    end = nodes.when(
        binary(sign, "=", literal(1)), binary(binary(read("low"), "+", size), "-", literal(1)), read("high")
    )
    outer = _round_down(end, size)
    inner = binary(outer, "+", binary(sign, "*", size))
    is_odd = binary(binary(end, "%", binary(size, "*", literal(2))), ">=", size)
    is_needed = nodes.all_of([is_odd, binary(read("low"), "<=", inner), binary(inner, "<=", read("high"))])
    fits = nodes.all_of(
        [binary(read("n"), ">", literal(0)), binary(size, "<=", binary(read("high"), "-", read("low")))]
    )
    joins = [nodes.join(numbers(_SIZES, "size"), fits), nodes.join(numbers([1, -1], "sign"), is_needed)]
    columns = {**nodes.columns_of(ranges, [*owner, "series"]), "block": binary(outer, "+", inner), **parts}
    query = nodes.select(columns, nodes.relation(ranges), joins=joins)
    cut = statement.add(ranges, "cut", query, "The ranges in blocks, each known by the sum of its edges")
    blocks = partials.merge(statement, cut, [*owner, "series", "block"], parts, "A row per block and series")

    block = binary(binary(_round_down(asked("place"), size), "*", literal(2)), "+", size)
    sizes = nodes.join(numbers(_SIZES, "size"), binary(size, "<=", asked("places")))
    columns = {**nodes.columns_of(cutoffs, [*owner, "place"]), "block": block}
    query = statement.dialect.computed_once(nodes.select(columns, nodes.relation(cutoffs), joins=[sizes]))
    wanted = statement.add(cutoffs, "blocks", query, "The blocks that each cutoff lies in")
    columns = nodes.columns_of(wanted, [*owner, "place"]) | nodes.columns_of(blocks, ["series", *parts])
    query = nodes.select(columns, nodes.relation(wanted), joins=[nodes.join_by(wanted, blocks, [*owner, "block"])])
    found = statement.add(cutoffs, "parts", query, "What those blocks hold")
    return partials.merge(statement, found, [*owner, "place", "series"], parts, "A row per cutoff and series")


def _round_down(place: Node, size: Node) -> Node:
    return binary(place, "-", binary(place, "%", size))
