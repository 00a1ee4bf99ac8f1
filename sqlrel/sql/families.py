"""The queries of a search: a path's rows stored once, and every one-condition refinement in one grouped pass.

Each stored row has a list of codes, one per tested column, that says which bin the row is in. Grouping by
example and code answers every category at once, and running totals over the bins answer every threshold.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlglot import exp

from sqlrel.language.paths import n_leading_lookups
from sqlrel.language.terms import Aggregate, Attribute, Condition, Path
from sqlrel.sql import nodes
from sqlrel.sql.compiler import PathScope
from sqlrel.sql.functions import JoinedRows, aggregate_rows
from sqlrel.sql.nodes import Node
from sqlrel.sql.scope import example_scope
from sqlrel.sql.statement import Statement

# A code is slot * SLOT_SIZE + rung. The rungs of a slot are ordered; a category has a slot to itself.
SLOT_SIZE = 64
CONTEXT = "context"
SCRAMBLE, PERIOD = 40503, 65536  # their ratio is the golden one, so multiples spread evenly
_PAIR = ("attribute", "value")


@dataclass(frozen=True)
class PathQueries:
    """Examples with the same parent and cutoff have the same rows: they share a context, named by the first of them."""

    rows: exp.Select
    contexts: exp.Select  # per example, in order, its context
    columns: dict[Attribute, str]
    identity: tuple[str, ...]
    keys: object  # equal for paths that have the same contexts


def path_queries(
    statement: Statement, examples: str, number: str, path: Path, attributes: Sequence[Attribute], used: set[str]
) -> PathQueries:
    outer = example_scope(statement, examples, used)
    start = n_leading_lookups(statement.problem, path)
    scope = PathScope(outer, outer.example, path, start)
    found, identity = scope.read(attributes)
    position = nodes.column(examples, number)
    scope.close({CONTEXT: exp.Min(this=position)})
    columns = {attribute: f"a{i}" for i, attribute in enumerate(found)}
    rows = {f"row{i}": node for i, node in enumerate(identity)}
    values = {columns[attribute]: node for attribute, node in found.items()}
    query = statement.finish(scope.select({CONTEXT: nodes.column(scope.name, CONTEXT), **rows, **values}))
    first = nodes.over(exp.Min(this=position), list(scope.parameters))
    contexts = nodes.select({CONTEXT: first}, outer.source, joins=outer.joins, order=[nodes.ordered(position)])
    return PathQueries(query, statement.finish(contexts), columns, tuple(rows), (path[:start], *scope.parameters))


def aggregates(statement: Statement, routes: JoinedRows, wanted: Sequence[Aggregate]) -> exp.Select:
    """The context, then each aggregate, for the contexts that have routes."""
    return statement.finish(aggregate_rows(statement, routes, {f"v{i}": each for i, each in enumerate(wanted)}))


def count_up_to(query: exp.Select, limit: int) -> exp.Select:
    return nodes.select({"n": nodes.count_rows()}, nodes.subquery(nodes.limited(query, limit), "t"))


def in_sample(position: Node, share: float) -> Node | None:
    """Picks examples by their position, spread evenly and the same on every run."""
    if share >= 1:
        return None
    scrambled = exp.Mod(this=nodes.binary(position, "*", nodes.literal(SCRAMBLE)), expression=nodes.literal(PERIOD))
    return nodes.binary(scrambled, "<", nodes.literal(max(1, round(share * PERIOD))))


def _unnest(items: Sequence[Node]) -> Node:
    return exp.Explode(this=exp.Array(expressions=list(items)))


def _grouped(
    source: exp.Select, keys: Sequence[str], measures: dict[str, Node], where: Node | None = None
) -> exp.Select:
    columns = nodes.columns_of("t", keys)
    return nodes.select({**columns, **measures}, nodes.subquery(source, "t"), where=where, group=list(columns.values()))


def route_counts(routes: JoinedRows) -> exp.Select:
    contexts = nodes.count_distinct(nodes.column(routes.name, CONTEXT))
    return nodes.select({"routes": nodes.count_rows(), "contexts": contexts}, nodes.relation(routes.name))


def number_counts(routes: JoinedRows, attributes: Sequence[Attribute], share: float) -> exp.Select:
    """How often each value of each numeric attribute occurs."""
    pairs = [
        _record({"attribute": nodes.literal(i), "value": nodes.double(routes.read(attribute))})
        for i, attribute in enumerate(attributes)
    ]
    where = in_sample(nodes.column(routes.name, CONTEXT), share)
    stacked = nodes.select({"pair": _unnest(pairs)}, nodes.relation(routes.name), where=where)
    parts = {name: exp.Dot(this=nodes.column("t", "pair"), expression=nodes.name(name)) for name in _PAIR}
    return _grouped(nodes.select(parts, nodes.subquery(stacked, "t")), _PAIR, {"n": nodes.count_rows()})


def _record(fields: dict[str, Node]) -> Node:
    named = [exp.PropertyEQ(this=nodes.name(name), expression=node) for name, node in fields.items()]
    return exp.Struct(expressions=named)


def category_contexts(routes: JoinedRows, attributes: Sequence[Attribute]) -> exp.Select:
    """The categories that occur in each context. As types differ, each attribute has a column, NULL in others' rows."""
    numbers = [nodes.literal(i) for i in range(len(attributes))]
    carried = nodes.columns_of(routes.name, [CONTEXT, *(routes.columns[each] for each in attributes)])
    which = _unnest(numbers) if numbers[1:] else numbers[0]
    stacked = nodes.select({**carried, "attribute": which}, nodes.relation(routes.name))
    keys = nodes.columns_of(routes.name, [CONTEXT, "attribute"])
    values = {
        f"value{i}": nodes.when(nodes.binary(keys["attribute"], "=", numbers[i]), routes.read(attribute))
        for i, attribute in enumerate(attributes)
    }
    return nodes.select({**keys, **values}, nodes.subquery(stacked, routes.name), distinct=True)


Coding = Sequence[tuple[Condition, int]]  # a row gets the code of the first condition that it meets


def coded(routes: JoinedRows, codings: Sequence[Coding], n_timed: int, inclusive: bool) -> exp.Select:
    """The routes with their "codes", and "time_codes" for the first `n_timed` codings alone."""
    kept = nodes.columns_of(routes.name, [CONTEXT, *routes.identity, *routes.columns.values()])
    cases = {
        f"code{i}": nodes.case(
            (routes.satisfies([condition], inclusive) or nodes.literal(True), nodes.literal(code))
            for condition, code in coding
        )
        for i, coding in enumerate(codings)
    }
    source = nodes.subquery(nodes.select({**kept, **cases}, nodes.relation(routes.name)), routes.name)
    # Every row has code 0, which so gives the unrefined aggregate.
    codes = [nodes.literal(0), *nodes.columns_of(routes.name, cases).values()]
    lists = {"codes": exp.Array(expressions=codes), "time_codes": exp.Array(expressions=codes[: 1 + n_timed])}
    return nodes.select({**kept, **lists}, source)


@dataclass(frozen=True)
class Statistic:
    name: str
    of: Attribute
    centre: float = 0.0  # squares are taken around it, as they lose their digits far from 0


def cells(
    routes: JoinedRows,
    clauses: Sequence[Sequence[Condition]],
    statistics: Sequence[Statistic],
    once_per: Sequence[str],
    only_time: bool,
    inclusive: bool,
) -> exp.Select:
    """Per clause, context and code: the number of rows "n", and each statistic as "s0", "s1", ...

    With `once_per`, routes that agree on those columns are one row. It has its lowest code in each slot, and also
    its highest, given as -1 - code: it is under a threshold if the first is, and over one if the second is.
    """
    table, codes = routes.name, "time_codes" if only_time else "codes"
    measures = list(dict.fromkeys(routes.columns[statistic.of] for statistic in statistics))
    carried = [CONTEXT, *dict.fromkeys([*once_per, *measures])]
    marks = [nodes.when(routes.satisfies(clause, inclusive), nodes.literal(i)) for i, clause in enumerate(clauses)]
    marked = {**nodes.columns_of(table, [*carried, codes]), "clause": _unnest(marks) if marks[1:] else marks[0]}
    present = nodes.all_of(nodes.is_known(nodes.column("t", name)) for name in ("clause", *once_per))
    source = nodes.select(
        {**nodes.columns_of("t", [*carried, "clause"]), "code": exp.Explode(this=nodes.column("t", codes))},
        nodes.subquery(nodes.select(marked, nodes.relation(table)), "t"),
        where=present,
    )
    code = nodes.column("t", "code")
    if once_per:
        keys = nodes.columns_of("t", [CONTEXT, "clause"])
        highest = nodes.binary(nodes.literal(-1), "-", exp.Max(this=code))
        rung = exp.Mod(this=exp.Max(this=code), expression=nodes.literal(SLOT_SIZE))
        is_above_a_rung = nodes.binary(rung, ">", nodes.literal(0))
        extremes = _unnest([exp.Min(this=code), nodes.when(is_above_a_rung, highest)])
        slot = exp.IntDiv(this=code, expression=nodes.literal(SLOT_SIZE))
        source = nodes.select(
            {**keys, **{name: exp.Max(this=nodes.column("t", name)) for name in measures}, "code": extremes},
            nodes.subquery(source, "t"),
            where=nodes.is_known(code),
            group=[*keys.values(), *nodes.columns_of("t", once_per).values(), slot],
        )
    computed = {
        f"s{i}": _statistic(each, nodes.column("t", routes.columns[each.of])) for i, each in enumerate(statistics)
    }
    return _grouped(source, ["clause", CONTEXT, "code"], {"n": nodes.count_rows(), **computed}, nodes.is_known(code))


def _statistic(statistic: Statistic, value: Node) -> Node:
    if statistic.name == "squares":
        deviation = nodes.binary(value, "-", nodes.literal(statistic.centre))
        return exp.Sum(this=nodes.binary(deviation, "*", deviation))
    return {"known": exp.Count, "sum": exp.Sum, "min": exp.Min, "max": exp.Max}[statistic.name](this=value)
