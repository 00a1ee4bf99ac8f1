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


def blocks_of(
    statement: Statement, ranges: str, parts: Mapping[str, Node], owner: Sequence[str], counts: Sequence[Node]
) -> str:
    """A step with the parts per owner, "series" and "block".

    A row of `ranges` that `counts` has these parts from the place "low" to before "high".
    """
    alike, sizes = [*owner, "series", "low", "high"], _sizes(statement)
    has_cutoffs = nodes.all_of([*counts, binary(nodes.column(ranges, "low"), "<", nodes.column(ranges, "high"))])
    query = nodes.select({**nodes.columns_of(ranges, alike), **parts}, nodes.relation(ranges), where=has_cutoffs)
    ranges = partials.merge(statement, ranges, query, alike, list(parts), "The rows of each range as one")

    # Of each size, a range needs at most its first and its last block: those whose outer edge is an odd multiple.
    low, high, size = nodes.column(ranges, "low"), nodes.column(ranges, "high"), nodes.column(sizes, "size")
    sign = nodes.column("sign", "column1")
    end = nodes.when(binary(sign, "=", literal(1)), binary(binary(low, "+", size), "-", literal(1)), high)
    joins = [nodes.join(nodes.relation(sizes), binary(size, "<=", binary(high, "-", low)))]
    joins.append(nodes.join(statement.dialect.numbers([1, -1], "sign"), None))
    columns = {**nodes.columns_of(ranges, [*alike, *parts]), "size": size, "way": binary(sign, "*", size)}
    query = nodes.select({**columns, "edge": _round_down(end, size)}, nodes.relation(ranges), joins=joins)
    edges = statement.add("blocks", "edges", query, "Where a range's first and last block of each size would be")

    read = partial(nodes.column, edges)
    inner = binary(read("edge"), "+", read("way"))
    is_odd = binary(binary(read("edge"), "%", binary(read("size"), "*", literal(2))), ">", literal(0))
    is_needed = nodes.all_of([is_odd, binary(read("low"), "<=", inner), binary(inner, "<=", read("high"))])
    columns = {**nodes.columns_of(edges, [*owner, "series", *parts]), "block": binary(read("edge"), "+", inner)}
    query, note = (
        nodes.select(columns, nodes.relation(edges), where=is_needed),
        "A block is known by the sum of its edges",
    )
    return partials.merge(statement, "blocks", query, [*owner, "series", "block"], list(parts), note)


def gathered(
    statement: Statement, blocks: str, parts: Sequence[str], cutoffs: str, owner: Sequence[str], keys: Sequence[str]
) -> str:
    """A step with the parts per "series" and `keys` of the cutoffs, which have each owner's "places" from 0."""
    asked, sizes = partial(nodes.column, cutoffs), _sizes(statement)
    size = nodes.column(sizes, "size")
    block = binary(binary(_round_down(asked("place"), size), "*", literal(2)), "+", size)
    joins = [nodes.join(nodes.relation(sizes), binary(size, "<=", asked("places")))]
    query = nodes.select(
        {**nodes.columns_of(cutoffs, [*keys, *owner]), "block": block}, nodes.relation(cutoffs), joins=joins
    )
    wanted = statement.add(
        cutoffs, "blocks", statement.dialect.computed_once(query), "The blocks that each cutoff lies in"
    )
    columns = nodes.columns_of(wanted, keys) | nodes.columns_of(blocks, ["series", *parts])
    query = nodes.select(columns, nodes.relation(wanted), joins=[nodes.join_by(wanted, blocks, [*owner, "block"])])
    return partials.merge(statement, cutoffs, query, [*keys, "series"], parts, "A row per cutoff and series")


def _sizes(statement: Statement) -> str:
    rows = statement.dialect.numbers(_SIZES, "t")
    return statement.once(
        "sizes", "sizes", partial(nodes.select, {"size": nodes.column("t", "column1")}, rows), "Of blocks"
    )


def _round_down(place: Node, size: Node) -> Node:
    return binary(place, "-", binary(place, "%", size))
