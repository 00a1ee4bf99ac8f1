"""Rows that are known in advance: which ones an example sees, and what is refused."""

import random
from dataclasses import replace

import pytest

from sqlrel.compute.values import compute, compute_numbers
from sqlrel.language.bias import Bias
from sqlrel.language.terms import Age, Attribute, Coming, Condition, Field, Recency, Step, Test, matching, over
from sqlrel.language.validity import check_feature
from sqlrel.schema.problem import Problem, define_problem
from sqlrel.schema.question import Length, Question
from sqlrel.schema.tables import Column, Link, Schema, Table, Type
from sqlrel.search.coming import ahead
from sqlrel.search.plain import plain_features
from sqlrel.search.plan import plan_paths
from sqlrel.search.space import Space
from sqlrel.search.steering import Steering, Wishes
from tests.extent import seeds
from tests.language.test_long_history_sql import as_long
from tests.language.test_twin import assert_as_twin, at_many_cutoffs, examples_of, with_nulls
from tests.searches import SHARE_ALL, configure
from tests.worlds import Features, World, make_world, numeric, with_plans

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def planned_worlds(first, n):
    return [(seed, with_plans(world, seed)) for seed in seeds(first, n) if (world := make_world(seed)).problem.cutoff]


@pytest.mark.parametrize(("backend", "first"), [(None, 600), ("long", 660), ("arrays", 720), ("sql", 780)])
def test_coming_rows_equal_the_twin(backend, first, monkeypatch):
    n_seen = 0
    for seed, world in planned_worlds(first, 40):
        examples, rows = at_many_cutoffs(world)
        features = [numeric(world.problem, each) for each in Features(world.problem, seed).coming(3)]
        with monkeypatch.context() as patch:
            configure(patch, **(SHARE_ALL if seed % 2 else {}))
            if backend in ("arrays", "sql"):
                found = list(map(with_nulls, compute_numbers(examples, (), features, backend)))
            elif backend:
                found = as_long(world, features, rows)
            else:
                found = [each.to_pylist() for each in compute(examples, (), features)]
        for feature, values in zip(features, found, strict=True):
            check_feature(world.problem, feature)
            assert_as_twin(world, feature, values, rows)
            n_seen += any(values)
    assert n_seen > 20


@pytest.mark.parametrize(("backend", "first"), [("arrays", 840), ("sql", 870)])
@pytest.mark.sampled
def test_what_a_search_is_offered_of_coming_rows_equals_the_twin(backend, first):
    n_checked = 0
    for seed, world in planned_worlds(first, 12):
        (examples, rows), rng = at_many_cutoffs(world), random.Random(seed)
        plan = plan_paths(examples, Bias())
        coming = [each for each in plan.paths.items() if each[0][-1].coming]
        plan.paths = dict(rng.sample(coming, min(1, len(coming))))
        for block in list(plain_features(Space(examples, Bias(), plan, backend, Steering(examples.problem, Wishes()))))[
            1:
        ]:
            for i in rng.sample(range(len(block)), min(5, len(block))):
                check_feature(world.problem, block.feature(i))
                assert_as_twin(world, block.feature(i), with_nulls(block.values[i]), rows)
                n_checked += 1
    assert n_checked > 30


TO_HOTEL, TO_OFFER = Link("booking", ("hotel",), "hotel", ("id",)), Link("sale", ("id",), "offer", ("id",))


def hotel(inclusive=False, horizon=Length(3)):  # noqa: B008
    """One example, at 10. Each row's x is a power of 2, so that a sum says which rows were seen."""
    days = [9, 10, 12, 13, 14, None]
    rows = {
        "hotel": [{"id": 1, "at": 10}],
        "holiday": [{"day": day, "x": 2**i} for i, day in enumerate(days)],
        "offer": [{"id": i, "day": day, "x": 2**i} for i, day in enumerate(days)],
        "booking": [{"hotel": 1, "booked": at, "day": 12, "x": 2**i} for i, at in enumerate([9, 10, 11, None])],
        "sale": [{"id": 2, "day": 12, "x": 1}],
    }
    options = {"hotel": {"key": ("id",)}, "offer": {"key": ("id",), "time": "day"}, "booking": {"time": "booked"}}
    tables = tuple(
        Table(name, tuple(Column(c, Type.INTEGER, planned=c == "day") for c in its[0]), **options.get(name, {}))
        for name, its in rows.items()
    )
    asked = Problem(Schema(tables, (TO_HOTEL, TO_OFFER)), "hotel", None, "at", inclusive, (), Question(horizon))
    return World(define_problem(asked), rows)


def coming(table):
    problem = hotel().problem
    step = Step(TO_HOTEL, False) if table == "booking" else matching("hotel", table, (), problem.naming)
    return ahead(problem, (step,), "day")


@pytest.mark.parametrize(
    ("table", "inclusive", "total", "until"),
    [
        ("holiday", False, 2 + 4, 0),
        ("holiday", True, 4 + 8, 2),
        ("offer", False, 2 + 4, 0),
        ("booking", False, 1, 2),
        ("booking", True, 1 + 2, 2),
    ],
)
def test_the_horizon_has_the_ends_that_a_label_has(table, inclusive, total, until):
    path, examples = coming(table), examples_of(hotel(inclusive))
    features = [over(path, "sum", Attribute(0, Field("x"))), over(path, "until", Attribute(0, Age("day", (), False)))]
    assert [each.to_pylist() for each in compute(examples, (), features)] == [[total], [until]]
    for backend in ("arrays", "sql"):
        assert compute_numbers(examples, (), features, backend).tolist() == [[total], [until]]


def test_with_no_horizon_a_table_with_no_link_is_left_out():
    assert hotel(horizon=None).problem.schema.table_names == ["booking", "hotel"]


[OFFERS], SALES = coming("offer"), Step(TO_OFFER, False)


@pytest.mark.parametrize(
    ("feature", "fault"),
    [
        (over((replace(OFFERS, coming=Coming("day", Length(4))),)), "the task's horizon"),
        (over((replace(OFFERS, coming=Coming("x", Length(3))),)), "known before their 'x'"),
        (over((OFFERS, SALES)), "only the last rows"),
        (over((OFFERS,), "sum", Attribute(0, over((SALES,)))), "children of a coming row"),
        (over((OFFERS,), "latest", Attribute(0, Field("x"))), "no latest"),
        (over((OFFERS,)).where(Condition(0, Test(Recency(), "<=", 1))), "no latest"),
        (Field("x", coming("booking")), "never looked up"),
    ],
)
def test_damaged_coming_rows_are_refused(feature, fault):
    with pytest.raises(ValueError, match=fault):
        check_feature(hotel().problem, feature)
