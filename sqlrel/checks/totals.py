"""Columns that sum up a row's children over all time, such as a count of orders or the date of the last."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, islice

import numpy as np
import pandas as pd
from sqlglot import exp

from sqlrel.checks.changes import is_movable, leave_out_last_change, moves
from sqlrel.checks.clocks import share
from sqlrel.checks.context import DAY, Scene
from sqlrel.findings import Severity, setting
from sqlrel.schema.tables import Kind, Link, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.nodes import Node

_PARENTS = (100, 5000)
_FEWEST_PARENTS = 8
_JOINED_ROWS = 100_000
_MOST_LONGER_ROUTES = 8
_MOST_NUMBERS, _MOST_MULTIPLIED, _MOST_VALUES, _MOST_STATES = 8, 4, 24, 6
_AGREEMENT, _FLAG_AGREEMENT = 0.6, 0.98  # beyond chance; counters drift, as children are deleted
_EVIDENCE = 14.0  # minus the log of the chance of such agreement
_EARLY_CHILDREN, _FEWEST_DATED = 0.2, 25


@dataclass(frozen=True)
class _Measure:
    words: str
    function: str
    value: Node
    is_time: bool = False


@dataclass(frozen=True)
class _Route:
    """From "t" down to children, and when those became known."""

    child: Table
    alias: str
    joins: tuple[exp.Join, ...]
    time: Node
    is_direct: bool  # one link, to rows with a time of their own


def check_totals(scene: Scene, table: Table) -> None:
    for route in _routes(scene, table):
        dates = [column.name for column in scene.other_times(table) if is_movable(scene, table, column.name)]
        numbers = [
            column.name
            for column in scene.open_columns(table)
            if (column.type.is_number or column.type is Type.BOOLEAN)
            and column.name not in dates
            and scene.sample(table).values[column.name].nunique() > 1
        ]
        if not (numbers or dates):
            return
        measures = [each for each in _measures(scene, route) if (dates if each.is_time else numbers)]
        rows = _fetch(scene, table, route, [*numbers, *dates], measures)
        for i, name in enumerate([*numbers, *dates]):
            _check_column(scene, table, route, name, rows[f"own{i}"], rows, measures, name in dates)


def _routes(scene: Scene, table: Table) -> Iterator[_Route]:
    def down(name: str) -> list[Link]:
        """Without the links to so few rows that they could prove nothing, whose children would all be read."""
        links = (link for link in scene.schema.links if link.to == name and not scene.schema.reaches_versions(link))
        return [link for link in links if _n_parents(scene, link) >= _FEWEST_PARENTS]

    longer = (
        (first, second) for first in down(table.name) for second in down(first.table) if second.table != table.name
    )
    for links in [*((link,) for link in down(table.name)), *islice(longer, _MOST_LONGER_ROUTES)]:
        joins, time, parent = [], None, "t"
        for i, link in enumerate(links):
            child, alias = scene.schema.table(link.table), f"child{i}"
            joins.append(nodes.join(scene.rows(child, alias), scene.matches(link, alias, parent), left=True))
            time, parent = scene.number(child, own, alias) if (own := scene.time_of(child)) else time, alias
        for link in () if time else scene.schema.links_from(child.name):
            other = scene.schema.table(link.to)
            if (
                not time
                and link not in links
                and not other.versions
                and not other.implied_by
                and (inherited := scene.time_of(other))
            ):
                joins.append(nodes.join(scene.rows(other, "dated"), scene.matches(link, alias, "dated"), left=True))
                time = scene.number(other, inherited, "dated")
        if time:
            is_present = nodes.is_known(nodes.column(alias, links[-1].columns[0]))
            yield _Route(child, alias, tuple(joins), nodes.when(is_present, time), len(joins) == 1)


def _n_parents(scene: Scene, link: Link) -> int:
    if link not in scene.n_parents:
        rows = scene.sample(scene.schema.table(link.table)).values
        scene.n_parents[link] = len(rows.filter(link.columns).drop_duplicates())
    return scene.n_parents[link]


def _measures(scene: Scene, route: _Route) -> Iterator[_Measure]:
    child, sample = route.child, scene.sample(route.child).values
    columns = [
        column
        for column in child.columns
        if column.type is not Type.OTHER
        and not column.type.is_moment
        and column.name != child.time
        and child.key != (column.name,)
    ]
    tests: list[tuple[str, Node | None]] = [("", None)]
    n_values = {column.name: sample[column.name].nunique() for column in columns}
    for column in sorted(columns, key=lambda column: n_values[column.name]):
        if 1 < n_values[column.name] <= _MOST_VALUES and len(tests) <= _MOST_VALUES:
            counts = sample[column.name].value_counts().sort_index()
            states = counts.sort_values(ascending=False, kind="stable").index[:_MOST_STATES].tolist()
            value = scene.value(child, column.name, route.alias)
            tests += [(f" with some {column.name}", nodes.binary(value, "=", nodes.literal(each))) for each in states]
    for words, test in tests[: _MOST_VALUES + 1]:
        yield _Measure(f"number of rows in {child.name}{words}", "count", nodes.when(test, route.time))
        yield _Measure(f"time of the last row in {child.name}{words}", "max", nodes.when(test, route.time), True)
    numbers = {
        column.name: scene.number(child, column.name, route.alias)
        for column in columns
        if column.type.is_number and column.kind is not Kind.CATEGORY and not scene.is_identifier(child, column.name)
    }
    for name, value in islice(numbers.items(), _MOST_NUMBERS):
        for word, function in (("total", "sum"), ("average", "avg"), ("latest", "max_by"), ("highest", "max")):
            yield _Measure(f"{word} {child.name}.{name}", function, value)
    for one, other in combinations(islice(numbers, _MOST_MULTIPLIED), 2):
        yield _Measure(f"total {one} * {other} in {child.name}", "sum", nodes.binary(numbers[one], "*", numbers[other]))


def _fetch(
    scene: Scene, table: Table, route: _Route, names: list[str], measures: list[_Measure]
) -> dict[str, np.ndarray]:
    """For some rows: these columns, and each measure over all children and over those that are known from the start."""
    look, joins = scene.first_look(table)
    born = scene.number(table, time) if (time := scene.time_of(table)) else nodes.double(nodes.literal(None))
    is_past = nodes.binary(route.time, "<=" if scene.cutoffs.inclusive else "<", look)
    is_early = nodes.any_of([is_past, nodes.binary(route.time, "<=", born)])
    assert is_early is not None
    first_link = next(link for link in scene.schema.links if link.to == table.name)
    keys = {f"key{i}": nodes.column("t", name) for i, name in enumerate(table.key or first_link.to_columns)}
    own = {**{f"own{i}": scene.number(table, name) for i, name in enumerate(names)}, "born": born, "first": route.time}
    # Each value is written once, as parsing it for every aggregate takes longer than reading the rows.
    values = {node: f"value{i}" for i, node in enumerate(dict.fromkeys(each.value for each in measures))}
    per_child = {**keys, **own, "is_early": is_early, **{name: node for node, name in values.items()}}
    read = nodes.columns_of("c", per_child)

    def over(rows: Node | None, function: str, value: Node) -> Node:
        parts = (value, read["first"]) if function == "max_by" else (value,)
        return nodes.call(function, *(nodes.when(rows, part) for part in parts))

    columns, copies = {name: nodes.call("min", read[name]) for name in own}, {}
    for i, measure in enumerate(measures):
        name, reads_time = values[measure.value], measure.is_time or measure.function == "count"
        is_dated = None if reads_time else nodes.is_known(read["first"])
        columns[f"all{i}"] = over(is_dated, measure.function, read[name])
        columns[f"early{i}"] = over(read["is_early"], measure.function, read[name])
        if measure.function != "count":
            columns[f"first_{name}"] = nodes.call("min_by", read[name], read["first"])
            copies[f"first{i}"] = f"first_{name}"
    fan_out = scene.n_rows(route.child) / max(1, scene.n_rows(table))
    parents = scene.some_rows(table, int(np.clip(_JOINED_ROWS / max(1, fan_out), *_PARENTS)))
    children = nodes.subquery(nodes.select(per_child, parents, joins=[*joins, *route.joins]), "c")
    rows = scene.numbers(table, nodes.select(columns, children, group=[read[key] for key in keys]))
    return rows | {copy: rows[name] for copy, name in copies.items()}


def _check_column(
    scene: Scene,
    table: Table,
    route: _Route,
    name: str,
    own: np.ndarray,
    rows: dict[str, np.ndarray],
    measures: list[_Measure],
    is_time: bool,
) -> None:
    is_flag = np.isin(own[np.isfinite(own)], (0, 1)).all()
    best, words = 0.0, ""
    for i, measure in enumerate(measures):
        if measure.is_time != is_time or (is_flag and measure.function != "count"):
            continue
        whole, early = rows[f"all{i}"], rows[f"early{i}"]
        # Only rows with later children show that those are counted; and a value that children copy is no total.
        telling = np.isfinite(whole) & (whole != early)
        if is_time and np.isnan(own[np.isfinite(whole)]).sum() > len(own[np.isfinite(whole)]) / 100:
            continue  # it is set once, by the row that ends them
        if measure.function != "count":
            telling &= ~_are_equal(rows[f"first{i}"], whole, is_time, scene)
        if is_flag:
            is_set_later = ((early == 0) & (whole > 0) & (own == 1)).any()
            telling, whole = np.isfinite(own) & is_set_later, np.minimum(whole, 1)
        agreement = _agreement(scene, own[telling], whole[telling], is_time, _FLAG_AGREEMENT if is_flag else _AGREEMENT)
        if agreement > best:
            best, words = agreement, measure.words
    evidence = (
        f"{'follows from' if is_flag else 'equals'} the {words}, over all time, in {share(best)} of the rows checked"
    )
    first = rows["first"]
    if best and is_time:
        leave_out_last_change(scene, table, name, evidence, is_of_row=False)
    elif best:
        scene.hide("all_time_total", table, name, evidence, "If it is known before those rows are")
    elif is_time and not table.time and scene.is_ahead(table, name).any() and moves(own - first, first):
        evidence = f"is never empty and moves on from the first row in {route.child.name}, as a last change does"
        leave_out_last_change(scene, table, name, evidence, is_of_row=True)


def _are_equal(own: np.ndarray, total: np.ndarray, is_time: bool, scene: Scene) -> np.ndarray:
    if is_time:
        return np.floor(own / DAY) == np.floor(total / DAY) if scene.is_calendar else own == total
    return np.isclose(own, total, rtol=1e-6, atol=0.0051)  # totals are often stored to the cent


def _agreement(scene: Scene, own: np.ndarray, total: np.ndarray, is_time: bool, least: float) -> float:
    """The share of rows in which the two are equal, or 0 unless that is far more than by chance."""
    if not len(own) or (seen := float(_are_equal(own, total, is_time, scene).mean())) < least:
        return 0.0
    some = slice(None, None, -(-len(own) // 500))
    chance = float(_are_equal(np.sort(own)[some, None], np.sort(total)[some], is_time, scene).mean())
    if not 0 < chance < seen or (seen - chance) / (1 - chance) < least:
        return 0.0
    surprise = sum(p * math.log(p / q) for p, q in ((seen, chance), (1 - seen, 1 - chance)) if p)
    return seen if len(own) * surprise >= _EVIDENCE else 0.0


def check_guessed_time(scene: Scene, table: Table) -> None:
    """Children do not come long before their parent, unless it is dated by its last change."""
    if not (time := scene.time_of(table)) or scene.is_cutoff(table, time) or (table.name, time) in scene.trusted:
        return
    if scene.sample(table).values[time].nunique() < 2:
        return  # the date of a snapshot
    for route in (route for route in _routes(scene, table) if route.is_direct):
        both = pd.DataFrame(_fetch(scene, table, route, [], [])).dropna()
        span = np.ptp(both.to_numpy()) if len(both) >= _FEWEST_DATED else math.inf
        early = (both["born"] - both["first"] > max(span / 20, DAY * scene.is_calendar)).sum() / max(1, len(both))
        if early < _EARLY_CHILDREN:
            continue
        evidence = (
            f"{table.name} was guessed to be dated by {time}, but {share(early)} of its rows have earlier rows in "
            f"{route.child.name}. If that is the time of a last change, hiding a row tells that it will change"
        )
        # With no time, rows that are counted, or that are a question's entities, would be there too early.
        is_examples = table.name == scene.cutoffs.examples
        needs_time = not scene.cutoffs.column if is_examples else scene.schema.links_from(table.name)
        if not needs_time and not scene.other_times(table):
            scene.schema = scene.schema.with_table(replace(scene.schema.table(table.name), time=None))
            scene.amend(table, time, kind=Kind.NONE)
            evidence, fix = f"{evidence}. It is left out, and the table has no time.", setting(table.name, "time", time)
            scene.note("doubtful_time", Severity.HANDLED, table, [time], evidence, "If it is right", fix)
        else:
            advice = "Name the table's real time and ignore this one. If it is right"
            fix = setting(table.name, "time", time)
            scene.note("doubtful_time", Severity.LEAK, table, [time], f"{evidence}, and may leak.", advice, fix)
        return
