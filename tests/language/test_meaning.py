"""Values worked out by hand, which hold the twin to the design as well as the SQL; and their wording."""

from datetime import date

import pytest

from sqlrel.compute.examples import load_examples
from sqlrel.compute.values import compute
from sqlrel.engines.duckdb import Session
from sqlrel.language.terms import (
    Age,
    Aggregate,
    Attribute,
    Calendar,
    Condition,
    Day,
    Field,
    Literal,
    Own,
    Ratio,
    Recency,
    Step,
    Test,
    over,
)
from sqlrel.schema.problem import Problem, define_problem
from sqlrel.schema.tables import Column, Link, Schema, Table, Type
from tests.twin import Twin
from tests.worlds import World

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def world_of(tables, links, examples, cutoff=None):
    """`tables` maps each Table to its rows as tuples."""
    rows = {t.name: [dict(zip(t.column_names, row, strict=True)) for row in data] for t, data in tables.items()}
    return World(define_problem(Problem(Schema(tuple(tables), links), examples, None, cutoff)), rows)


def columns(**types):
    return tuple(Column(name, type) for name, type in types.items())


def check(world, feature, wording, expected):
    examples = load_examples(Session(world.connection()), world.problem, world.arrow(world.problem.table))
    expected = [None if each is None else pytest.approx(each) for each in expected]
    assert compute(examples, (), [feature])[0].to_pylist() == expected
    assert [Twin(world.problem, world.tables, row).feature(feature) for row in world.examples] == expected
    assert str(feature) == wording


def march(day):
    return date(2024, 3, day)


INT = Type.INTEGER
ORDERS = Step(Link("order", ("customer_id",), "customer", ("id",)), up=False)
ITEMS = Step(Link("item", ("order_id",), "order", ("id",)), up=False)
SHOP = world_of(
    {
        Table("customer", columns(id=INT, budget=INT, as_of=Type.DATE), ("id",)): [
            (1, 25, march(20)),
            (2, 5, march(20)),
        ],
        Table("order", columns(id=INT, customer_id=INT, amount=INT, day=Type.DATE), ("id",), "day"): [
            (1, 1, 10, march(10)),
            (2, 1, 20, march(13)),
            (3, 1, 40, march(19)),
            (4, 1, 30, march(19)),
            (5, 1, 999, march(20)),
        ],
        Table("item", columns(order_id=INT, colour=Type.TEXT), static=True): [
            (1, "red"),
            (1, "red"),
            (1, "blue"),
            (2, "red"),
            (5, "red"),
        ],
    },
    (ORDERS.link, ITEMS.link),
    "customer",
    "as_of",
)
AMOUNT = Attribute(0, Field("amount"))
COUNT = over((ORDERS,))
LAST_WEEK = Condition(0, Test(Age("day"), "within", 7))
RED = over((ITEMS,)).where(Condition(0, Test(Field("colour"), "=", "red")))
HAS_RED = Condition(0, Test(RED, ">", 0))


def of_orders(function, measure=AMOUNT):
    return over((ORDERS,), function, measure)


@pytest.mark.parametrize(
    ("feature", "wording", "expected"),
    [
        (COUNT, "number of orders", [4, 0]),
        (of_orders("sum").where(LAST_WEEK), "total amount of orders in the last 7 days", [90, 0]),
        (of_orders("avg"), "average amount of orders", [25, None]),
        (of_orders("stddev"), "standard deviation of amount of orders", [(500 / 3) ** 0.5, None]),
        (of_orders("latest"), "latest amount of orders", [30, None]),
        (of_orders("trend"), "trend in amount of orders", [165 / 60.75, None]),
        (of_orders("min", Attribute(0, Age("day"))), "days since the latest day of orders", [1, None]),
        (of_orders("count_distinct", Attribute(0, Day("day"))), "number of days with orders", [3, 0]),
        (
            of_orders("sum").where(Condition(0, Test(Recency(), "<=", 3))),
            "total amount of the last 3 orders",
            [90, 0],
        ),
        (Ratio(COUNT.where(LAST_WEEK), COUNT), "share of orders that are in the last 7 days", [0.75, None]),
        (
            COUNT.where(Condition(0, Test(Field("amount"), ">", Own(Field("budget"))))),
            "number of orders with amount over this customer's budget",
            [2, 0],
        ),
        (of_orders("sum").where(HAS_RED), "total amount of orders with (items with red colour)", [30, 0]),
        (of_orders("avg", Attribute(0, over((ITEMS,)))), "average number of items across orders", [1, None]),
        (over((ORDERS, ITEMS)), "number of items of orders", [4, 0]),
        (Calendar("weekday"), "weekday of the cutoff", [3, 3]),
    ],
)
def test_shop(feature, wording, expected):
    check(SHOP, feature, wording, expected)


BONDS = Step(Link("bond", ("molecule_id",), "molecule", ("id",)), up=False)
ATOM1, ATOM2 = (Step(Link("bond", (f"{end}_id",), "atom", ("id",)), up=True) for end in ("atom1", "atom2"))
MOLECULES = world_of(
    {
        Table("molecule", columns(id=INT), ("id",)): [(1,)],
        Table("atom", columns(id=INT, element=Type.TEXT), ("id",)): [(1, "c"), (2, "c"), (3, "o")],
        # The carbon-carbon bond is stored both ways, and the other with its oxygen second.
        Table("bond", columns(molecule_id=INT, atom1_id=INT, atom2_id=INT), symmetric=("atom1_id", "atom2_id")): [
            (1, 1, 2),
            (1, 2, 1),
            (1, 2, 3),
        ],
    },
    (BONDS.link, ATOM1.link, ATOM2.link),
    "molecule",
)


@pytest.mark.parametrize(
    ("function", "element", "expected"),
    [("count", "c", 2), ("count", "o", 1), ("instances", "c", 3), ("instances", "o", 1)],
)
def test_a_symmetric_row_counts_once_but_has_an_instantiation_per_direction(function, element, expected):
    feature = over((BONDS,), function).where(Condition(0, Test(Field("element", (ATOM1,)), "=", element)))
    check(MOLECULES, feature, f"number of bonds whose first atom has element {element}", [expected])


def test_a_clause_has_one_spelling():
    weak, strong, red = Test(Field("amount"), ">", 5), Test(Field("amount"), ">", 9), Test(Field("colour"), "=", "red")
    one, other = (Aggregate("count", (Literal(ORDERS, tests),)) for tests in ((red, weak, strong), (strong, red, red)))
    assert one == other
    assert hash(one) == hash(other)
    assert str(one) == "number of orders over 9 with red colour"
