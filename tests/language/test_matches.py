"""What a match may share, and what it then sees."""

from dataclasses import replace

import pytest

from sqlrel.compute.values import compute, compute_numbers
from sqlrel.language.terms import Attribute, Condition, Field, Own, Ratio, Season, Step, Test, matching, over
from sqlrel.language.validity import check_feature
from sqlrel.schema.problem import Problem, define_problem
from sqlrel.schema.tables import Column, Late, Link, Schema, Table, Type, Versions
from tests.language.test_long_history_sql import as_long
from tests.language.test_twin import examples_of
from tests.searches import SHARE_ALL, configure
from tests.worlds import World

TO_SHOP, TO_VISIT = Link("visit", ("shop",), "shop", ("id",)), Link("note", ("visit",), "visit", ("id",))
KIND, GRADE, SHOP, ZONE = Field("kind"), Field("grade"), Field("shop"), Field("zone", (Step(TO_SHOP, True),))


def world_of(inclusive=False, cutoff="at"):
    """Shop 1 moves from the north to the south at 3, and a visit's grade is known 2 after it."""

    def table(name, rows, key, **options):
        types = {int: Type.INTEGER, float: Type.REAL, str: Type.TEXT}
        late = {"grade": Late(after=2), "result": Late(after=1)}
        columns = (Column(name, types[type(value)], late=late.get(name)) for name, value in rows[0].items())
        return Table(name, tuple(columns), key, **options)

    visits = [(1, 1, "a"), (2, 2, "a"), (2, 1, "a"), (4, 1, "A"), (5, 2, "a"), (6, 1, None), (7, 1, None)]
    shops = [(1, 0, "north"), (1, 3, "south"), (2, 0, "north")]
    rows = {
        "visit": [
            {"id": i, "at": at, "shop": shop, "kind": kind, "grade": "a", "result": "a", "secret": "a", "x": 1.0}
            for i, (at, shop, kind) in enumerate(visits)
        ],
        "shop": [{"id": id, "since": since, "zone": zone} for id, since, zone in shops],
        "note": [{"id": i, "visit": i, "kind": "a"} for i in range(len(visits))],
    }
    tables = (
        table("visit", rows["visit"], ("id",), time="at"),
        table("shop", rows["shop"], ("id", "since"), time="since", versions=Versions(("id",))),
        table("note", rows["note"], ("id",)),
    )
    asked = Problem(Schema(tables, (TO_SHOP, TO_VISIT)), "visit", "result", cutoff, inclusive, ("result", "secret"))
    return World(define_problem(asked), rows)


def match(table, *shared):
    return matching("visit", table, shared, world_of().problem.naming)


@pytest.mark.parametrize(
    ("step", "inclusive", "expected"),
    [
        (match("visit"), False, [0, 1, 1, 3, 4, 5, 6]),
        (match("visit"), True, [0, 2, 2, 3, 4, 5, 6]),
        (match("visit", (KIND, KIND)), False, [0, 1, 1, 0, 3, 0, 0]),  # NULL matches nothing
        (match("visit", (KIND, KIND), (SHOP, SHOP)), False, [0, 0, 1, 0, 1, 0, 0]),
        (match("visit", (GRADE, KIND)), False, [0, 0, 0, 0, 3, 0, 0]),  # a row waits for a late value
        (match("visit", (KIND, GRADE)), True, [0] * 7),  # and the example's own never comes
        (match("visit", (ZONE, ZONE)), False, [0, 1, 1, 2, 1, 3, 4]),  # both by the version in force at the cutoff
        (match("note", (KIND, KIND)), False, [0, 1, 1, 0, 4, 0, 0]),  # the example's own note is not yet there
    ],
)
def test_the_rows_that_a_match_counts(step, inclusive, expected, monkeypatch):
    world, features = world_of(inclusive), [over((step,))]
    check_feature(world.problem, features[0])
    found = [compute(examples_of(world), (), features)[0].to_pylist(), *as_long(world, features, world.examples)]
    found.append(compute_numbers(examples_of(world), (), features)[0].tolist())
    configure(monkeypatch, **SHARE_ALL)
    found += [compute_numbers(examples_of(world), (), features, each)[0].tolist() for each in ("arrays", "sql")]
    assert found == [expected] * 5


ALL, SAME_KIND = match("visit"), match("visit", (KIND, KIND))


@pytest.mark.parametrize(
    ("feature", "fault"),
    [
        (over((ALL, ALL)), "can only start"),
        (over((ALL,)).where(Condition(0, Test(over((ALL,)), ">", 0))), "can only start"),
        (over((ALL,), "sum", Attribute(0, over((ALL,)))), "can only start"),
        (Field("x", (replace(ALL, up=True),)), "can only start"),
        (over((replace(Step(TO_VISIT, False), shared=SAME_KIND.shared),)), "can only start"),
        (over((replace(ALL, up=True),)), "damaged"),
        (over((replace(ALL, link=replace(ALL.link, at_cutoff=True)),)), "damaged"),
        (over((replace(ALL, link=replace(ALL.link, to_columns=("id",))),)), "damaged"),
        (over((match("visit", (KIND, KIND), (SHOP, SHOP), (ZONE, ZONE)),)), "damaged"),
        (over((replace(ALL, shared=(Test(KIND, "=", "a"),)),)), "for equality"),
        (over((replace(ALL, shared=(Test(SHOP, ">", Own(SHOP)),)),)), "for equality"),
        (over((match("visit", (KIND, SHOP)),)), "differ in type"),
        (over((match("visit", (Field("x"), Field("x"))),)), "no category or link"),
        (over((match("visit", (Field("secret"), KIND)),)), "no category or link"),
        (over((match("visit", (KIND, Field("result"))),)), "the example's outcome"),
        (over((match("note", (ZONE, ZONE)),)), "does not start at 'note'"),
        (Ratio(over((ALL,)), over((ALL,)), float("nan"), 2), "towards no number"),
        (Season((over((ALL,)),), (over((ALL,)),), float("inf")), "usual value is no number"),
        (Season((over((ALL,)),), (over((ALL, ALL)),)), "can only start"),
        (Season((over((ALL,)),), (over((ALL,), "mode", Attribute(0, KIND)),)), "arithmetic needs numbers"),
    ],
)
def test_a_damaged_match_is_refused(feature, fault):
    with pytest.raises(ValueError, match=fault):
        check_feature(world_of().problem, feature)


def test_a_match_needs_a_cutoff():
    with pytest.raises(ValueError, match="needs a cutoff"):
        check_feature(world_of(cutoff=None).problem, over((ALL,)))
