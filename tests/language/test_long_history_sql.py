"""The SQL for long histories against the nested-loop twin, on random worlds whose paths are all taken as long."""

from collections import Counter
from dataclasses import replace

import pytest

from sqlrel.compute.examples import load_examples
from sqlrel.compute.values import compute
from sqlrel.engines.duckdb import Session
from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.paths import repeats_rows
from sqlrel.language.refinement import own_age
from sqlrel.language.terms import Age, Condition, Own, Recency, Test, aggregates_in, walk
from sqlrel.sql.compile.spans import has_spans
from tests.extent import IS_FULL
from tests.twin import Twin
from tests.worlds import SHARED_FUNCTIONS, Features, make_world

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def swept_features(world, seed, n, are_matches):
    """Up to n aggregates of each function that do not fall back to the plain join."""
    draw, problem = Features(world.problem, seed), world.problem
    drawn = draw.matched(200, nesting=1) if are_matches else (draw.aggregate((), nesting=1) for _ in range(200))
    found = list(dict.fromkeys(filter(None, drawn)))
    for each in [each for each in found if own_age(problem, each.path) and draw.rng.random() < 0.3]:
        age = own_age(problem, each.path)
        tests = [Test(Recency(), "<=", 1), Test(Recency(), "<=", 2), Test(age, "within", 1.5), Test(age, ">", 0.5)]
        found.append(each.where(Condition(len(each.path) - 1, draw.rng.choice(tests))))
    found = [each for each in found if has_spans(problem, each)]
    by_function = ([each for each in found if each.function == name] for name in FUNCTIONS)
    return [each for some in by_function for each in draw.rng.sample(some, min(len(some), n))]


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


@pytest.mark.parametrize("are_matches", [False, True])
@pytest.mark.sampled
def test_sweeps_equal_the_twin(are_matches):
    met = Counter()
    for seed in range(200, 400 if IS_FULL else 208):
        world = make_world(seed)
        features = swept_features(world, seed, 1 if are_matches else 2, are_matches)
        assert_as_twin(world, features, with_other_cutoffs(world.examples))
        for aggregate in features:
            met.update([aggregate.function, *{type(term) for term in walk(aggregate)}])
            met["repeats"] += repeats_rows(world.problem, aggregate.path)
            met["descends"] += sum(not step.up for step in aggregate.path) > 1
    wanted = [*SHARED_FUNCTIONS, Age, Own, Recency, "repeats", "descends"]
    assert {each: met[each] for each in wanted if not met[each]} == {}
