"""How each kind of source scores items."""

from functools import partial
from typing import NamedTuple

from sqlglot import exp

from sqlrel.language.terms import Field
from sqlrel.models.ranking import CandidateSource, SourceKind
from sqlrel.schema.tables import Link
from sqlrel.sql import nodes
from sqlrel.sql.compile.fields import read_field
from sqlrel.sql.labels import lists, questions
from sqlrel.sql.nodes import Node, binary, column, columns_of, in_order, join_by, literal
from sqlrel.sql.ranking.problems import AGE, SCORE, details_of
from sqlrel.sql.ranking.steps import (
    ALLOWED,
    CUTOFF,
    FADING,
    FADING_SLOWLY,
    GROUP,
    ITEM,
    NEW,
    NEWNESS,
    ONE,
    PLACE,
    Steps,
    at_most,
    place_by,
)

SEED = "seed"  # an item that the entity has had, and that leads to others
LATEST_ITEMS, NEIGHBOURS = 50, 30  # of an entity, and of an item
MOST_COMPARED = 10_000_000  # pairs of one entity's items, over the entities that were active last
GROUPS, MEMBERS = 10, 20  # of an entity, and of a group


class ScoredItems(NamedTuple):
    """A step with an item, a score and the source's details, for each value of its keys.

    Unless the keys are the example's, it has only items that may be listed, and their places.
    """

    step: str
    keys: list[str]


def scored_by(steps: Steps, source: CandidateSource) -> ScoredItems:
    match source.kind:
        case SourceKind.OWN:
            return ScoredItems(steps.had(source.paths[0]), steps.example)
        case SourceKind.TOGETHER:
            step, seeds, neighbours = _paths_to_neighbours(steps)
            keys = {**columns_of(seeds, steps.example), ITEM: column(neighbours, ITEM)}
            total = {SCORE: exp.Sum(this=_strength(seeds, neighbours))}
            note = "The items that go with an example's latest"
            return ScoredItems(steps.totals("together", note, seeds, keys, total, joins=[step]), steps.example)
        case SourceKind.ALIKE:
            return ScoredItems(_alike(steps, source), steps.example)
    chart = steps.shared((source.kind, source.group), partial(_chart, source=source))
    return ScoredItems(chart, [CUTOFF, GROUP] if source.group else [CUTOFF])


def unit_of(source: CandidateSource) -> float:
    """The points that make a score of 1, which is about what one new row is worth."""
    return float(NEW * NEW * 100 if source.kind is SourceKind.TOGETHER else NEW)


def only_allowed(steps: Steps, step: str) -> list[exp.Join]:
    """The join, if one is needed, that keeps a step's items to those that may be listed."""
    if not steps.problem.question.items:
        return []
    catalogue = steps.catalogue()
    return [join_by(step, catalogue, [CUTOFF, ITEM], binary(column(catalogue, ALLOWED), "=", ONE))]


def _chart(steps: Steps, source: CandidateSource) -> str:
    """The most popular or the newest items, in order."""
    keys = [CUTOFF, GROUP] if source.group else [CUTOFF]
    if source.group:
        had, peers = steps.had_by_all(), steps.with_group(steps.everyone(), source.group)
        by = {CUTOFF: column(had, CUTOFF), GROUP: column(peers, GROUP), ITEM: column(had, ITEM)}
        of_peers = [join_by(had, peers, steps.example, nodes.is_known(by[GROUP]))]
        step = steps.totals("popular", "Popularity in each group", had, by, steps.popularity(had), joins=of_peers)
        joins, where = only_allowed(steps, step), None
    else:
        step, joins = steps.catalogue(), []
        where = binary(column(step, ALLOWED), "=", ONE)
    score = column(step, NEWNESS if source.kind is SourceKind.NEWEST else SCORE)
    place = place_by(score, column(step, ITEM), list(columns_of(step, keys).values()))
    columns = {**columns_of(step, [*keys, ITEM, *details_of(source)]), SCORE: score, PLACE: place}
    return steps.add("chart", f"The items by {source.name}", step, columns, joins=joins, where=where)


def _latest(steps: Steps) -> str:
    """Each entity's latest items, with their number and the age of the very latest."""
    had = steps.had_by_all()
    example, age = list(columns_of(had, steps.example).values()), column(had, AGE)
    columns = columns_of(had, [*steps.example, ITEM, AGE])
    columns["n"] = steps.statement.dialect.least([nodes.over(nodes.count_rows(), example), literal(LATEST_ITEMS)])
    columns["idle"] = nodes.over(exp.Min(this=age), example)
    place = place_by(age, column(had, ITEM), example, descending=False)
    placed = steps.add("placed", "Each entity's items, the latest first", had, {**columns, PLACE: place})
    is_latest = at_most(column(placed, PLACE), LATEST_ITEMS)
    return steps.add("latest", "The latest of them", placed, columns_of(placed, columns), where=is_latest)


def _weighted(steps: Steps) -> str:
    """The items that are compared: what each counts for on either side of a pair, and its totals of that."""
    latest, pair = steps.shared("latest", _latest), [*steps.example, ITEM]
    n, age = column(latest, "n"), column(latest, AGE)
    order = [in_order(each) for each in columns_of(latest, ["idle", *steps.entity]).values()]
    columns = {
        **columns_of(latest, pair),
        "sent": steps.points(age, FADING_SLOWLY, nodes.divide(literal(NEW), _root(n))),
        "got": steps.points(age, FADING),
        "work": nodes.over(exp.Sum(this=n), [column(latest, CUTOFF)], order),  # n rows of n each make n squared
    }
    active = steps.add("active", "What each counts for, the entities that were active last first", latest, columns)
    columns, item = columns_of(active, [*pair, "sent", "got"]), list(columns_of(active, [CUTOFF, ITEM]).values())
    columns |= {f"all_{side}": nodes.over(exp.Sum(this=columns[side]), item) for side in ("sent", "got")}
    is_compared = at_most(column(active, "work"), MOST_COMPARED)
    return steps.add("compared", "As many as are compared", active, columns, where=is_compared)


def _neighbours(steps: Steps) -> str:
    """For each item, those most often had with it. Busy entities count for less, and so do popular items."""
    rows = _weighted(steps)
    keys = {CUTOFF: column(rows, CUTOFF), SEED: column(rows, ITEM), ITEM: column("other", ITEM)}
    is_same_entity = [binary(column("other", name), "=", column(rows, name)) for name in steps.example]
    on = nodes.all_of([*is_same_entity, binary(keys[SEED], "<>", keys[ITEM])])
    both = exp.Sum(this=binary(column(rows, "sent"), "*", column("other", "got")))
    share = nodes.divide(both, binary(exp.Max(this=column(rows, "all_sent")), "+", literal(NEW)))
    damping = _root(_root(exp.Max(this=column("other", "all_got"))))
    total = {SCORE: exp.Floor(this=nodes.divide(binary(share, "*", literal(NEW)), damping))}
    joins = [nodes.join(nodes.relation(rows, "other"), on)]
    near = steps.totals("near", "How much two items are had together", rows, keys, total, joins=joins)
    columns = columns_of(near, [*keys, SCORE])
    place = place_by(columns[SCORE], columns[ITEM], [columns[CUTOFF], columns[SEED]])
    placed = steps.add("nearest", "The nearest first", near, {**columns, PLACE: place})
    is_near = at_most(column(placed, PLACE), NEIGHBOURS)
    return steps.add("neighbours", "Each item's neighbours", placed, columns_of(placed, columns), where=is_near)


def _root(node: Node) -> Node:
    return nodes.call("sqrt", nodes.double(node))


def _paths_to_neighbours(steps: Steps) -> tuple[exp.Join, str, str]:
    """The join from a step of the examples' latest items to one of their neighbours, and those two steps."""
    latest, asked, neighbours = steps.shared("latest", _latest), steps.asked(), steps.shared("near", _neighbours)
    columns = {**columns_of(latest, steps.example), SEED: column(latest, ITEM)}
    columns[SCORE] = steps.points(column(latest, AGE), FADING_SLOWLY)
    joins = [join_by(latest, asked, steps.example)]
    seeds = steps.add("seeds", "The examples' latest items", latest, columns, joins=joins)
    return join_by(seeds, neighbours, [CUTOFF, SEED]), seeds, neighbours


def _strength(seeds: str, neighbours: str) -> Node:
    return binary(column(seeds, SCORE), "*", column(neighbours, SCORE))


def leading_seeds(steps: Steps, item: str, number: str) -> exp.Select:
    """The examples' relation also has an `item`. For each `number` there, the own item that goes with it most."""
    join, seeds, neighbours = _paths_to_neighbours(steps)
    ours = columns_of(steps.examples, [*steps.problem.examples.key, item])
    theirs = [*columns_of(seeds, steps.example).values(), column(neighbours, ITEM)]
    on = nodes.all_of(binary(one, "=", other) for one, other in zip(ours.values(), theirs, strict=True))
    columns = {"number": column(steps.examples, number), SEED: column(seeds, SEED)}
    place = place_by(_strength(seeds, neighbours), columns[SEED], [columns["number"]])
    joins = [join, nodes.join(nodes.relation(steps.examples), on)]
    placed = steps.add("leading", "", seeds, {**columns, PLACE: place}, joins=joins)
    return nodes.select(columns_of(placed, columns), nodes.relation(placed), where=at_most(column(placed, PLACE), 1))


def _members(steps: Steps, group: Field) -> str:
    """Each item's group, its share of that group's popularity, and its place there."""
    catalogue, items = steps.catalogue(), lists.items_of(steps.problem)
    with steps.of_items(catalogue) as scope:
        value = read_field(scope, questions.entity_row(scope), group)
    to_own_kind = Link(items.table.name, (group.column,), items.table.name, (items.column.name,))
    if (
        not group.via
        and to_own_kind in steps.problem.schema.links
        and items.table.column(group.column).type is items.column.type
    ):
        value = exp.Coalesce(this=value, expressions=[column(catalogue, ITEM)])  # a root belongs with its children
    weight = nodes.total([column(catalogue, SCORE), column(catalogue, NEWNESS), ONE])
    query = scope.select({**columns_of(catalogue, [CUTOFF, ITEM, ALLOWED]), GROUP: value, SCORE: weight})
    step = steps.statement.add("items", "groups", query, f"Each item's {group.column}")
    within, weight = list(columns_of(step, [CUTOFF, GROUP]).values()), column(step, SCORE)
    columns = columns_of(step, [CUTOFF, ITEM, GROUP])
    columns[SCORE] = nodes.divide(weight, nodes.over(exp.Sum(this=weight), within))
    columns[PLACE] = place_by(binary(weight, "*", column(step, ALLOWED)), column(step, ITEM), within)
    return steps.add("members", "Its standing there", step, columns, where=nodes.is_known(column(step, GROUP)))


def _alike(steps: Steps, source: CandidateSource) -> str:
    """The leading members of the groups that an example's own items are in."""
    assert source.group
    members, example = steps.shared(("members", source.group), partial(_members, group=source.group)), steps.example
    owned = map(steps.had, source.paths)
    parts = [nodes.select(columns_of(each, [*example, ITEM, SCORE]), nodes.relation(each)) for each in owned]
    own = steps.statement.add("items", "owned", nodes.union_all(parts), "An example's own items, by every path")
    keys, total = {**columns_of(own, example), GROUP: column(members, GROUP)}, exp.Sum(this=column(own, SCORE))
    totals = {SCORE: total, PLACE: place_by(total, keys[GROUP], list(columns_of(own, example).values()))}
    liked = steps.totals("liked", "Their groups", own, keys, totals, joins=[join_by(own, members, [CUTOFF, ITEM])])
    are_leading = at_most(column(liked, PLACE), GROUPS), at_most(column(members, PLACE), MEMBERS)
    columns = {**columns_of(liked, example), ITEM: column(members, ITEM)}
    columns[SCORE] = binary(nodes.double(column(liked, SCORE)), "*", column(members, SCORE))
    joins = [join_by(liked, members, [CUTOFF, GROUP], *are_leading)]
    return steps.add("alike", "The leading items of those groups", liked, columns, joins=joins)
