"""The grouped queries of a search: a path's rows stored once, and every one-condition refinement in one pass.

Each stored row has a code per tested attribute, which says which bin it is in. Grouping by owner and code answers
every category at once, and adding up bins answers every threshold.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlglot import exp

from sqlrel.language.functions import Statistic
from sqlrel.language.terms import Condition
from sqlrel.sql import nodes
from sqlrel.sql.compile.functions import JoinedRows
from sqlrel.sql.compile.histories import OWNER
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.nodes import Node
from sqlrel.sql.search.history_query import HistoryQuery

# A code is slot * SLOT_SIZE + step. The steps of a slot are ordered; a category has a slot to itself.
SLOT_SIZE = 64
RECENCY, PLACE = "recency", "place"
SCRAMBLE, PERIOD = 40503, 65536  # their ratio is the golden one, so multiples spread evenly


def numbered(query: HistoryQuery) -> exp.Select:
    """The rows, with their recency if it is needed. In a shared history each also gets its place among its owner's."""
    columns = nodes.columns_of("t", query.rows.named_selects)
    owner, order = [columns[OWNER]], [nodes.ordered(columns[name], descending=True) for name in query.order]
    only_orders = set(query.order) - {*query.identity, *query.columns.values()}
    kept = {name: node for name, node in columns.items() if name not in only_orders}
    if query.recency or (query.is_shared and query.identity):
        kept[RECENCY] = nodes.over(exp.DenseRank() if query.identity else exp.RowNumber(), owner, order)
    if query.is_shared and RECENCY in kept and not query.identity:
        kept[PLACE] = kept[RECENCY]
    elif query.is_shared:
        rest = [nodes.ordered(columns[name]) for name in (*query.times, *query.marks, OWNER)]
        kept[PLACE] = nodes.over(exp.RowNumber(), owner, order + rest)
    return nodes.select(kept, nodes.subquery(query.rows, "t"))


def in_sample(owner: Node, share: float) -> Node | None:
    """Picks owners by their name, spread evenly and the same on every run."""
    scrambled = exp.Mod(this=nodes.binary(owner, "*", nodes.literal(SCRAMBLE)), expression=nodes.literal(PERIOD))
    return nodes.binary(scrambled, "<", nodes.literal(round(share * PERIOD))) if share < 1 else None


def code_of(joined: JoinedRows, coding: Sequence[tuple[Condition, int]], inclusive: bool) -> Node:
    """A row gets the code of the first condition that it meets."""
    return nodes.case((joined.satisfies([each], inclusive) or exp.true(), nodes.literal(code)) for each, code in coding)


class Tally(NamedTuple):
    """A statistic of the product of some columns. `time` places a row for the latest value and the slope."""

    statistic: Statistic
    columns: tuple[str, ...]
    time: str | None = None


@dataclass(frozen=True)
class Pass:
    """One grouped query: each tally for each clause.

    With `once_per`, rows that agree on those columns are one. It has its lowest code in each slot, and also its
    highest, given as -1 - code: it is under a threshold if the first is, and over one if the second is.
    """

    clauses: tuple[tuple[Condition, ...], ...]
    tallies: tuple[Tally, ...]
    apart: tuple[str, ...]  # the columns to group by, beside the owner and the code
    once_per: tuple[str, ...]


def cells(
    dialect: Dialect, joined: JoinedRows, asked: Pass, codes: Sequence[str], inclusive: bool, has_places: bool
) -> exp.Select:
    """Per clause, owner and code, part j of tally i as "s{i}_{j}". Code 0 stands for all rows."""
    table, once_per = joined.name, asked.once_per
    read = [name for each in asked.tallies for name in (*each.columns, each.time) if name] + [PLACE] * has_places
    carried = list(dict.fromkeys([OWNER, *asked.apart, *once_per, *read]))
    tests = [joined.satisfies(clause, inclusive) for clause in asked.clauses]
    marks = [nodes.when(test, nodes.literal(i)) for i, test in enumerate(tests)]
    marked = {**nodes.columns_of(table, [*carried, *codes]), "clause": _unnest(marks)}
    keys = nodes.columns_of("t", ["clause", OWNER, *asked.apart])
    source = nodes.select(
        {
            **nodes.columns_of("t", [*carried, "clause"]),
            "code": _unnest([nodes.literal(0), *nodes.columns_of("t", codes).values()]),
        },
        nodes.subquery(nodes.select(marked, nodes.relation(table)), "t"),
        where=nodes.all_of(nodes.is_known(nodes.column("t", name)) for name in ("clause", *once_per)),
    )
    code = nodes.column("t", "code")
    if once_per:
        highest = nodes.binary(nodes.literal(-1), "-", exp.Max(this=code))
        step = exp.Mod(this=exp.Max(this=code), expression=nodes.literal(SLOT_SIZE))
        extremes = _unnest([exp.Min(this=code), nodes.when(nodes.binary(step, ">", nodes.literal(0)), highest)])
        slot = exp.IntDiv(this=code, expression=nodes.literal(SLOT_SIZE))
        source = nodes.select(
            {**keys, **{name: exp.Max(this=nodes.column("t", name)) for name in read}, "code": extremes},
            nodes.subquery(source, "t"),
            where=nodes.is_known(code),
            group=[*keys.values(), *nodes.columns_of("t", once_per).values(), slot],
        )
    columns: dict[str, Node] = {"clause": keys["clause"], OWNER: keys[OWNER], "code": code}
    if has_places:
        columns[PLACE] = exp.Min(this=nodes.column("t", PLACE))
    for i, tally in enumerate(asked.tallies):
        columns |= {f"s{i}_{j}": part for j, part in enumerate(_parts(dialect, tally, bool(once_per)))}
    return nodes.select(columns, nodes.subquery(source, "t"), where=nodes.is_known(code), group=[*keys.values(), code])


def _unnest(items: Sequence[Node]) -> Node:
    return exp.Explode(this=exp.Array(expressions=list(items))) if items[1:] else items[0]


def _parts(dialect: Dialect, tally: Tally, is_merged: bool) -> list[Node]:
    value: Node = nodes.column("t", tally.columns[0]) if tally.columns else nodes.literal(1)
    for name in tally.columns[1:]:
        value = nodes.binary(value, "*", nodes.column("t", name))
    time = nodes.when(nodes.is_known(value), nodes.column("t", tally.time)) if tally.time else value
    count = exp.Count(this=value) if tally.columns else nodes.count_rows()
    parts: Mapping[Statistic, list[Node]] = {
        Statistic.COUNT: [count],
        Statistic.INSTANCES: [nodes.double(exp.Sum(this=value)) if tally.columns else count],
        Statistic.SUM: [nodes.double(exp.Sum(this=value))],
        Statistic.MIN: [exp.Min(this=value)],
        Statistic.MAX: [exp.Max(this=value)],
        Statistic.LATEST: [dialect.latest(value, time), exp.Min(this=time)],
        Statistic.FIRST: [dialect.latest(value, nodes.negative(time)), exp.Max(this=time)],
        Statistic.DISTINCT: [count if is_merged else exp.Max(this=value)],
        Statistic.MODE: [exp.Max(this=value), count],
    }
    return parts.get(tally.statistic) or _moments(count, value, time)


def _moments(count: Node, value: Node, time: Node) -> list[Node]:
    """Equal values must have no spread at all, whatever rounding does to their mean."""

    def where_it_varies(column: Node, then: Node, otherwise: Node) -> Node:
        return nodes.when(nodes.binary(exp.Min(this=column), "<", exp.Max(this=column)), then, otherwise)

    means = [where_it_varies(each, exp.Avg(this=each), exp.Min(this=each)) for each in (value, time)]
    spreads = [nodes.binary(nodes.call("covar_pop", each, time), "*", count) for each in (time, value)]
    return [count, *means, *(where_it_varies(time, each, nodes.literal(0.0)) for each in spreads)]
