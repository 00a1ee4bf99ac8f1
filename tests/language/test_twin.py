"""Compiled SQL, running totals and families against the nested-loop twin, on random worlds."""

import random
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from sqlrel import budget
from sqlrel.engines.duckdb import Session
from sqlrel.features.compute import compute, compute_numbers
from sqlrel.features.examples import load_examples
from sqlrel.features.planner import plan_paths
from sqlrel.features.space import Space
from sqlrel.language.candidates import Bias
from sqlrel.language.paths import lookups, next_steps
from sqlrel.language.refinement import regroupings
from sqlrel.language.terms import Aggregate, Holds, Ratio, over
from sqlrel.language.totals import has_totals, path_has_totals
from sqlrel.language.validity import check_feature
from tests.twin import Twin
from tests.worlds import Features, make_world, numeric

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def examples_of(world):
    return load_examples(Session(world.connection()), world.problem, world.arrow(world.problem.table))


def assert_as_twin(world, feature, values, rows=None):
    expected = [Twin(world.problem, world.tables, row).feature(feature) for row in rows or world.examples]
    close = [each if each is None or isinstance(each, str) else pytest.approx(each, 1e-9, 1e-9) for each in expected]
    assert values == close, f"{feature}\n{feature!r}"


@pytest.mark.parametrize("seed", range(80))
def test_sql_equals_the_twin(seed):
    world = make_world(seed)
    features = Features(world.problem, seed).draw(20)
    for feature, column in zip(features, compute(examples_of(world), (), features), strict=True):
        assert_as_twin(world, feature, column.to_pylist())
        check_feature(world.problem, numeric(world.problem, feature))


@pytest.mark.parametrize("seed", range(500, 560))
def test_kernels_equal_the_twin_however_little_memory_they_get(seed):
    world = make_world(seed)
    features = [numeric(world.problem, each) for each in Features(world.problem, seed).draw(20)]
    with budget.spending(budget.Budget(memory=(10**9, 10**9, 6000, 1500)[seed % 4])):
        found = compute_numbers(examples_of(world), (), features)
    for feature, values in zip(features, found, strict=True):
        assert_as_twin(world, feature, [None if np.isnan(v) else v for v in values.tolist()])


@pytest.mark.parametrize("seed", range(100, 120))
def test_rows_that_are_not_stored_or_have_another_cutoff(seed):
    world = make_world(seed)
    rows = world.examples
    moved = [{**row, "at": other["at"]} for row, other in zip(rows, reversed(rows), strict=True)]
    asked = [*moved, moved[0], *({**row, "id": 99} for row in rows[:2] if "id" in row)]
    frame = replace(world, tables={world.problem.table: asked}).arrow(world.problem.table)
    examples = load_examples(Session(world.connection()), world.problem, frame)
    features = Features(world.problem, seed).draw(15)
    hubs = {feature.path for feature in features if isinstance(feature, Aggregate)}
    for feature, column in zip(features, compute(examples, hubs, features), strict=True):
        assert_as_twin(world, feature, column.to_pylist(), asked)


def test_running_totals_equal_the_twin():
    n_checked = 0
    for seed in range(200, 250):
        world = make_world(seed)
        problem, draw = world.problem, Features(world.problem, seed)
        hubs = [(*via, step) for via in lookups(problem, (), 2) for step in next_steps(problem, via)]
        hubs = [path for path in hubs if path_has_totals(problem, path)]
        features = [draw.aggregate((), 0, ("exists", "count", "sum", "avg")) for _ in range(60 * bool(hubs))]
        features = [each for each in features if each.path in hubs and has_totals(problem, each)][:12]
        for feature, column in zip(features, compute(examples_of(world), hubs, features), strict=True):
            assert_as_twin(world, feature, column.to_pylist())
        n_checked += len(features)
    assert n_checked > 200


@pytest.mark.parametrize(("seed", "memory"), [*product(range(300, 330), [10**9]), *product(range(300, 316), [0])])
def test_what_a_search_is_offered_equals_the_twin(seed, memory):
    """With no memory the routes stay in the engine."""
    world, rng = make_world(seed), random.Random(seed)
    examples = examples_of(world)
    plan = plan_paths(examples, Bias())
    plan.routes = dict(rng.sample(list(plan.routes.items()), min(3, len(plan.routes))))
    with budget.spending(budget.Budget(memory=memory)):
        space = Space(examples, Bias(), plan, None)

    def check(blocks):
        seen = []
        for block in blocks:
            for i in rng.sample(range(len(block)), min(8, len(block))):
                seen.append(block.feature(i))
                assert_as_twin(world, seen[-1], [None if np.isnan(v) else v for v in block.values[i].tolist()])
        return [feature for feature in seen if isinstance(feature, Aggregate | Ratio | Holds)]

    parents = check([space.direct, space.summaries])
    parents += [over(path, function) for path in space.paths for function in ("count", "exists", "instances")]
    children = check(space.refine(parents)) + check(space.refine(parents, only_time=True))
    children = rng.sample(children, min(6, len(children)))
    aggregates = [each for each in children if isinstance(each, Aggregate)]
    longer = [each for child in aggregates for each in (*space.extensions(child)[:1], *regroupings(child)[:2])]
    check([space.evaluate(longer), *space.refine(children)])


def test_no_construct_reads_a_row_after_the_cutoff():
    n_changed_without_cutoff = 0
    for seed in range(400, 440):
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
        features = Features(problem, seed).draw(20)
        rows = world.arrow(problem.table).slice(0, 1)
        before, after = (
            compute(load_examples(Session(each.connection()), problem, rows), (), features)
            for each in (world, replace(world, tables=altered))
        )
        assert before == after
        late = {**example, "at": 99 if isinstance(example["at"], int) else example["at"].replace(year=2028)}
        twins = [Twin(problem, tables, late) for tables in (world.tables, altered)]
        n_changed_without_cutoff += sum(twins[0].feature(each) != twins[1].feature(each) for each in features)
    assert n_changed_without_cutoff > 10
