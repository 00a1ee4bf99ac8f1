"""Compiled SQL and both back ends against the nested-loop twin, on random worlds."""

import random
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from sqlrel import budget
from sqlrel.compute.examples import load_examples
from sqlrel.compute.history import History
from sqlrel.compute.values import compute, compute_numbers
from sqlrel.engines.duckdb import Session
from sqlrel.language.functions import FUNCTIONS, Function, Statistic
from sqlrel.language.refinement import regroupings
from sqlrel.language.terms import Aggregate, Holds, Ratio, over
from sqlrel.language.validity import check_feature
from sqlrel.schema.tables import Kind
from sqlrel.search.plain import plain_features
from tests.extent import IS_FULL, seeds
from tests.searches import SHARE_ALL, configure, small_space
from tests.twin import Twin
from tests.worlds import SHARED_FUNCTIONS, Features, make_world, numeric

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def examples_of(world):
    return load_examples(Session(world.connection()), world.problem, world.arrow(world.problem.table))


def at_many_cutoffs(world):
    """The examples again at each other's cutoffs, and their rows."""
    rows = [{**row, "at": other["at"]} for row in world.examples[:4] for other in world.examples[:3]] + world.examples
    frame = replace(world, tables={world.problem.table: rows}).arrow(world.problem.table)
    return load_examples(Session(world.connection()), world.problem, frame), rows


def with_nulls(values):
    return [None if np.isnan(v) else v for v in values.tolist()]


def assert_as_twin(world, feature, values, rows=None):
    expected = [Twin(world.problem, world.tables, row).feature(feature) for row in rows or world.examples]
    close = [each if each is None or isinstance(each, str) else pytest.approx(each, 1e-9, 1e-9) for each in expected]
    assert values == close, f"{feature}\n{feature!r}"


@pytest.mark.parametrize("seed", seeds(0, 80))
@pytest.mark.sampled
def test_sql_equals_the_twin(seed):
    world = make_world(seed)
    features = Features(world.problem, seed).draw(20)
    for feature, column in zip(features, compute(examples_of(world), (), features), strict=True):
        assert_as_twin(world, feature, column.to_pylist())
        check_feature(world.problem, numeric(world.problem, feature))


@pytest.mark.parametrize("seed", seeds(500, 60))
@pytest.mark.sampled
def test_kernels_equal_the_twin_however_little_memory_they_get(seed):
    world = make_world(seed)
    features = [numeric(world.problem, each) for each in Features(world.problem, seed).draw(20)]
    with budget.spending(budget.Budget(memory=(10**9, 10**9, 6000, 1500)[seed % 4])):
        found = compute_numbers(examples_of(world), (), features)
    for feature, values in zip(features, found, strict=True):
        assert_as_twin(world, feature, with_nulls(values))


@pytest.mark.parametrize("seed", seeds(100, 20))
@pytest.mark.sampled
def test_rows_that_are_not_stored_or_have_another_cutoff(seed):
    world = make_world(seed)
    rows = world.examples
    moved = [{**row, "at": other["at"]} for row, other in zip(rows, reversed(rows), strict=True)]
    asked = [*moved, moved[0], *({**row, "id": 99} for row in rows[:2] if "id" in row)]
    frame = replace(world, tables={world.problem.table: asked}).arrow(world.problem.table)
    examples = load_examples(Session(world.connection()), world.problem, frame)
    features = Features(world.problem, seed).draw(15)
    long_histories = {feature.path for feature in features if isinstance(feature, Aggregate)}
    for feature, column in zip(features, compute(examples, long_histories, features), strict=True):
        assert_as_twin(world, feature, column.to_pylist(), asked)


@pytest.mark.parametrize(("backend", "drawn"), [("arrays", [*seeds(200, 50), 252]), ("sql", seeds(260, 40))])
@pytest.mark.sampled
def test_shared_histories_equal_the_twin(backend, drawn, monkeypatch):
    """World 252 has undated rows behind a link that becomes known late."""
    configure(monkeypatch, **SHARE_ALL)
    n_shared, aggregate = Counter(), History.aggregate

    def counting(history, aggregates):
        n_shared.update(each.function for each in aggregates if history.timeline)
        n_shared["match"] += bool(history.timeline) and history.path[0].is_match
        return aggregate(history, aggregates)

    monkeypatch.setattr(History, "aggregate", counting)
    for seed in drawn:
        world = make_world(seed)
        examples, rows = at_many_cutoffs(world)
        draw, unseen = Features(world.problem, seed), [name for name in SHARED_FUNCTIONS if not n_shared[name]]
        found = [*draw.draw(20 if seed == 252 else 10), *(draw.aggregate((), 0, (name,)) for name in unseen * 2)]
        features = [numeric(world.problem, each) for each in found if each]
        for feature, values in zip(features, compute_numbers(examples, (), features, backend), strict=True):
            assert_as_twin(world, feature, with_nulls(values), rows)
    assert not [name for name in (*SHARED_FUNCTIONS, "match") if not n_shared[name]]


def test_a_new_aggregate_is_one_entry(monkeypatch):
    statistics, finish = (Statistic.MAX, Statistic.MIN), lambda do, high, low: do.difference(high, low)
    monkeypatch.setitem(
        FUNCTIONS, "range", Function("range", "range of {value} of {rows}", statistics, finish, (Kind.NUMBER,))
    )
    configure(monkeypatch, **SHARE_ALL)
    n_checked, drawn_seeds = 0, seeds(0, 56)
    for seed in drawn_seeds:
        world = make_world(seed)
        examples, rows = at_many_cutoffs(world)
        drawn = (Features(world.problem, seed + i).aggregate((), 0, ("range",)) for i in range(4))
        features = [each for each in drawn if each and each.of]
        twins = [Twin(world.problem, world.tables, row) for row in rows]
        high, low = (
            np.array([[twin.feature(replace(each, function=name)) for twin in twins] for each in features], dtype=float)
            for name in ("max", "min")
        )
        exported = [column.to_numpy() for column in compute(examples, (), features)]
        for found in (exported, *(compute_numbers(examples, (), features, each) for each in ("arrays", "sql"))):
            np.testing.assert_allclose(found, high - low)
        n_checked += np.count_nonzero(high > low)
    assert n_checked > len(drawn_seeds)


@pytest.mark.parametrize(
    ("seed", "backend", "shared"),
    [*product(seeds(305, 20), ["arrays"], [False, True]), *product(seeds(323, 10), ["sql"], [False, True])],
)
@pytest.mark.sampled
def test_what_a_search_is_offered_equals_the_twin(seed, backend, shared, monkeypatch):
    world, rng = make_world(seed), random.Random(seed)
    configure(monkeypatch, **(SHARE_ALL if shared else {}))
    examples, rows = at_many_cutoffs(world) if shared else (examples_of(world), None)
    space = small_space(examples, backend, rng)

    def check(blocks):
        seen = []
        for block in blocks:
            for i in rng.sample(range(len(block)), min(8, len(block))):
                seen.append(block.feature(i))
                assert_as_twin(world, seen[-1], with_nulls(block.values[i]), rows)
        return [feature for feature in seen if isinstance(feature, Aggregate | Ratio | Holds)]

    summaries = space.evaluate([each for path in space.paths for each in space.summaries_of(path)])
    parents = check([space.direct, summaries])
    check(plain_features(space))
    parents += [over(path, function) for path in space.paths for function in ("count", "exists", "instances")]
    children = check(space.refine(parents)) + check(space.refine(parents, only_time=True))
    children = rng.sample(children, min(6, len(children)))
    aggregates = [each for each in children if isinstance(each, Aggregate)]
    longer = [each for child in aggregates for each in (*space.extensions(child)[:1], *regroupings(child)[:2])]
    check([space.evaluate(longer), *space.refine(children)])


@pytest.mark.parametrize("backend", [None, "arrays", "sql"])
@pytest.mark.sampled
def test_no_construct_reads_a_row_after_the_cutoff(backend, monkeypatch):
    """The example shares its history with itself at a later cutoff, which does see the changed rows."""
    configure(monkeypatch, **SHARE_ALL)
    n_changed_without_cutoff = 0
    for seed in range(400, 430):
        world = make_world(seed)
        problem, example = world.problem, world.examples[0]
        if not problem.cutoff:
            continue
        clock, altered = Twin(problem, world.tables, example), dict(world.tables)
        for table in (each for each in problem.schema.tables if each.time):
            altered[table.name] = [
                {**row, "x": 123.0, "n": 77, "word": "future"} if row["at"] is None or clock.age(row["at"]) < 0 else row
                for row in world.tables[table.name]
            ]
        features = [numeric(problem, each) for each in Features(problem, seed).draw(20)]
        late = {**example, "at": 99 if isinstance(example["at"], int) else example["at"].replace(year=2028)}
        twins = [Twin(problem, tables, late) for tables in (world.tables, altered)]
        changed = [each for each in features if twins[0].feature(each) != twins[1].feature(each)]
        if not (features := features if IS_FULL else changed):
            continue
        rows, found = replace(world, tables={problem.table: [example, late]}).arrow(problem.table), []
        for each in (world, replace(world, tables=altered)):
            examples = load_examples(Session(each.connection()), problem, rows)
            values = compute_numbers(examples, (), features, backend) if backend else compute(examples, (), features)
            found.append(np.array(values, dtype=float)[:, 0])
        np.testing.assert_allclose(*found, rtol=1e-12, atol=1e-12)
        n_changed_without_cutoff += len(changed)
    assert n_changed_without_cutoff > 25
