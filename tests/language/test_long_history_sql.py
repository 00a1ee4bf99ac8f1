"""The SQL for long histories against the nested-loop twin, on random worlds whose paths are all taken as long."""

from collections import Counter
from dataclasses import replace

import pytest

from sqlrel.engines.duckdb import Session
from sqlrel.features.compute import compute
from sqlrel.features.examples import load_examples
from sqlrel.language.functions import FUNCTIONS, Statistic
from sqlrel.language.refinement import own_age
from sqlrel.language.terms import Age, Condition, Own, Recency, Test, aggregates_in, walk
from sqlrel.sql import compiler
from sqlrel.sql.linear_form import has_linear_form, n_left_out
from tests.twin import Twin
from tests.worlds import Features, make_world

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

SEEDS = range(200, 250)


@pytest.fixture
def swept(monkeypatch):
    """The aggregates that the compiler has given the linear form."""
    found, join_sweeps = [], compiler.join_sweeps

    def noting(scope, aggregates, compile):
        found.extend(aggregates)
        return join_sweeps(scope, aggregates, compile)

    monkeypatch.setattr(compiler, "join_sweeps", noting)
    return found


def linear_features(world, seed, n):
    """The most elaborate of many, as those are the least likely to have the linear form."""
    draw, problem = Features(world.problem, seed), world.problem
    found = list(dict.fromkeys(filter(None, (draw.aggregate((), nesting=2) for _ in range(20 * n)))))
    for each in [each for each in found if own_age(problem, each.path) and draw.rng.random() < 0.3]:
        age = own_age(problem, each.path)
        tests = [Test(Recency(), "<=", 1), Test(Recency(), "<=", 2), Test(age, "within", 1.5), Test(age, ">", 0.5)]
        found.append(each.where(Condition(len(each.path) - 1, draw.rng.choice(tests))))
    found = [each for each in found if has_linear_form(problem, each)]
    by_function = ([each for each in found if each.function == name] for name in FUNCTIONS)
    return [each for some in by_function for each in draw.rng.sample(some, min(len(some), n // 10))]


def as_long(world, features, rows):
    frame = replace(world, tables={world.problem.table: rows}).arrow(world.problem.table)
    examples = load_examples(Session(world.connection()), world.problem, frame)
    paths = {each.path for feature in features for each in aggregates_in(feature)}
    return [column.to_pylist() for column in compute(examples, paths, features)]


def assert_as_twin(world, features, rows):
    for feature, values in zip(features, as_long(world, features, rows), strict=True):
        expected = [Twin(world.problem, world.tables, row).feature(feature) for row in rows]
        close = [v if v is None or isinstance(v, str) else pytest.approx(v, 1e-9, 1e-9) for v in expected]
        assert values == close, str(feature)


def with_other_cutoffs(rows):
    """Also each example twice, and at another's cutoff, from which its own stored row may be visible."""
    return [*rows, rows[0], *({**row, "at": other["at"]} for row, other in zip(rows, reversed(rows), strict=True))]


def test_the_linear_form_equals_the_twin(swept):
    met = Counter()
    for seed in SEEDS:
        world = make_world(seed)
        assert_as_twin(world, linear_features(world, seed, 20), with_other_cutoffs(world.examples))
        for aggregate in swept:
            met.update(FUNCTIONS[aggregate.function].statistics)
            met.update({type(term) for term in walk(aggregate)} & {Age, Own, Recency})
            is_last_k = any(isinstance(term, Recency) for term in walk(aggregate))
            met["last k but the own row"] += is_last_k and n_left_out(world.problem, aggregate.path)
            met["descends"] += sum(not step.up for step in aggregate.path) > 1
        swept.clear()
    wanted = [*set(Statistic) - {Statistic.MODE}, Age, Own, Recency, "last k but the own row", "descends"]
    assert {each: met[each] for each in wanted if met[each] < 15} == {}


@pytest.mark.parametrize("seed", range(250, 270))
def test_the_whole_language_equals_the_twin_with_or_without_the_linear_form(seed):
    world = make_world(seed)
    assert_as_twin(world, Features(world.problem, seed).draw(15), world.examples)


def test_a_plain_join_that_is_kept_to_the_widest_window_equals_the_twin():
    n_checked = 0
    for seed in range(270, 290):
        world = make_world(seed)
        modes = (Features(world.problem, seed + i).aggregate((), 1, ("mode",)) for i in range(6))
        features = [
            each.where(Condition(len(each.path) - 1, Test(own_age(world.problem, each.path), "within", days)))
            for each in modes
            if each and each.function == "mode" and own_age(world.problem, each.path)
            for days in (1, 3, 2)
        ]
        assert_as_twin(world, features, world.examples)
        n_checked += len(features)
    assert n_checked > 60


def test_the_linear_form_reads_no_row_after_the_cutoff():
    n_changed_without_cutoff = 0
    for seed in range(400, 420):
        world = make_world(seed)
        problem, example = world.problem, world.examples[0]
        if not problem.cutoff:
            continue
        clock, altered = Twin(problem, world.tables, example), dict(world.tables)
        for table in (each for each in problem.schema.tables if each.time):
            altered[table.name] = [
                {**row, "x": 1e17, "n": 77, "word": "future"} if row["at"] is None or clock.age(row["at"]) < 0 else row
                for row in world.tables[table.name]
            ]
        # The later example brings the altered rows into the same steps.
        late = {**example, "at": 99 if isinstance(example["at"], int) else example["at"].replace(year=2028)}
        features = linear_features(world, seed, 10)
        before, after = (as_long(each, features, [example, late]) for each in (world, replace(world, tables=altered)))
        assert [values[0] for values in before] == [values[0] for values in after]
        n_changed_without_cutoff += sum(one != other for one, other in zip(before, after, strict=True))
    assert n_changed_without_cutoff > 10
