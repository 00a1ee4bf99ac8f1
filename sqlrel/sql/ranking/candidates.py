"""The query that gives each example's candidates. Learning, prediction and the exported view all run it."""

from collections.abc import Sequence

from sqlglot import exp

from sqlrel.models.ranking import TARGET_ROWS, CandidateSource
from sqlrel.sql import nodes
from sqlrel.sql.labels.lists import left_join_by
from sqlrel.sql.nodes import Node, binary, column, columns_of, join_by, literal
from sqlrel.sql.ranking.problems import COUNT, RANK, SCORE, details_of, item_name, source_columns
from sqlrel.sql.ranking.sources import ScoredItems, only_allowed, scored_by, unit_of
from sqlrel.sql.ranking.steps import CUTOFF, GROUP, ITEM, ONE, PLACE, Steps, at_most, place_by

_SOURCE = "source"
_MOST_PASSED = 1000  # of a chart's items, as the entity has had them


def select_candidates(steps: Steps, sources: Sequence[CandidateSource], top: int) -> exp.Select:
    """The rows of `pair_problem`'s examples. Popular items make up the number, if a list of `top` needs more."""
    problem, pair = steps.problem, [*steps.example, ITEM]
    scored = [scored_by(steps, each) for each in sources]
    sizes = [max(each.size, top) if each.is_for_everyone else each.size for each in sources]
    # What a chart says of an item is the same for many examples, so it is looked up at the end.
    carried = [(SCORE, *details_of(s)) * (each.keys == steps.example) for s, each in zip(sources, scored, strict=True)]
    parts = list(dict.fromkeys([SCORE, *(part for some in carried for part in some)]))
    offers = []
    for i, (source, each) in enumerate(zip(sources, scored, strict=True)):
        own = columns_of(each.step, carried[i] or [SCORE])
        values = {part: nodes.double(own.get(part) or exp.Null()) for part in parts}
        offers.append(_offers(steps, source, each, sizes[i], {_SOURCE: literal(i), **values}))
    offered = _ranked(steps, offers)

    def is_from(i: int, most: int | None = None) -> Node | None:
        is_within = at_most(column(offered, RANK), most) if most else None
        return nodes.all_of([binary(column(offered, _SOURCE), "=", literal(i)), is_within])

    said = {
        f"{part} {i}": exp.Max(this=nodes.when(is_from(i, each.size * (part == RANK)), column(offered, part)))
        for i, each in enumerate(sources)
        for part in (RANK, *carried[i])
    }
    is_taken = exp.Max(this=nodes.indicator(nodes.any_of(is_from(i, size) for i, size in enumerate(sizes))))
    keys, having = columns_of(offered, pair), binary(is_taken, "=", ONE)
    merged = steps.totals("merged", "Each candidate once", offered, keys, said, having=having)

    names = [*problem.examples.key, item_name(problem)]
    columns, joins = dict(zip(names, columns_of(merged, pair).values(), strict=True)), []
    for i, (source, named) in enumerate(zip(sources, source_columns(problem, sources), strict=True)):
        if not carried[i]:
            joins += _look_up(steps, merged, source, scored[i])
        for part, name in named.items():
            is_merged = part == RANK or carried[i]
            value = column(merged, f"{part} {i}") if is_merged else column(scored[i].step, part)
            columns[name] = nodes.divide(value, literal(unit_of(source))) if part == SCORE else nodes.double(value)
    return nodes.select(columns, nodes.relation(merged), joins=joins)


def _with_keys(steps: Steps, source: CandidateSource) -> str:
    """The examples, with what a source's chart is looked up by."""
    group = source.group
    return steps.once(("peers", group), lambda _: steps.with_group(steps.asked(), group)) if group else steps.asked()


def _look_up(steps: Steps, pairs: str, source: CandidateSource, chart: ScoredItems) -> list[exp.Join]:
    keys, joins = columns_of(pairs, [CUTOFF, ITEM]), []
    if source.group:
        peers = _with_keys(steps, source)
        keys[GROUP], joins = column(peers, GROUP), [left_join_by(pairs, peers, steps.example)]
    on = nodes.all_of(binary(column(chart.step, name), "=", key) for name, key in keys.items())
    return [*joins, nodes.join(nodes.relation(chart.step), on, left=True)]


def _offers(steps: Steps, source: CandidateSource, scored: ScoredItems, size: int, said: dict[str, Node]) -> exp.Select:
    """For each example, a source's items with what is `said`. Of a chart, enough to pass over the example's own."""
    step = examples = scored.step
    joins, place = [], column(step, PLACE)
    if scored.keys != steps.example:
        examples = _with_keys(steps, source)
        limits = [at_most(place, size)]
        if steps.problem.question.new_only:
            counted = steps.once("counted", _count_own)
            joins.append(left_join_by(examples, counted, steps.example))
            needed = binary(nodes.coalesce(column(counted, COUNT), 0), "+", literal(size))
            limits = [at_most(place, size + _MOST_PASSED), binary(place, "<=", needed)]
        joins.append(join_by(examples, step, scored.keys, *limits))
    columns = {**columns_of(examples, steps.example), ITEM: column(step, ITEM), **said}
    return nodes.select(columns, nodes.relation(examples), joins=joins)


def _ranked(steps: Steps, offers: Sequence[exp.Select]) -> str:
    """The offers that may be listed, with their ranks within each source."""
    offered = steps.statement.add("items", "offered", nodes.union_all(offers), "What each source offers")
    columns, joins, is_new = columns_of(offered, offers[0].named_selects), only_allowed(steps, offered), None
    if steps.problem.question.new_only:
        had = steps.had(TARGET_ROWS)
        joins, is_new = [*joins, left_join_by(offered, had, [*steps.example, ITEM])], nodes.is_null(column(had, ITEM))
    rank = place_by(columns[SCORE], columns[ITEM], [columns[name] for name in (*steps.example, _SOURCE)])
    return steps.add("ranked", "Their ranks", offered, {**columns, RANK: rank}, joins=joins, where=is_new)


def _count_own(steps: Steps) -> str:
    had = steps.had(TARGET_ROWS)
    keys, total = columns_of(had, steps.example), {COUNT: nodes.count_rows()}
    return steps.totals("counted", "How many items each example has had", had, keys, total)
