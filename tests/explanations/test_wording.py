"""Features, rules and trees in English and as clauses."""

import math
import random
from itertools import permutations

import numpy as np
import pytest

from sqlrel.explain.text import model_clauses, model_text
from sqlrel.language.ranges import Range, simplified
from sqlrel.language.terms import (
    Age,
    Aggregate,
    Attribute,
    Condition,
    Field,
    Holds,
    Own,
    Ratio,
    Recency,
    Step,
    Test,
    over,
)
from sqlrel.models.model import Ensemble, Model
from sqlrel.models.trees import LEAF, Tree
from sqlrel.schema.tables import Link
from sqlrel.wording.english import describe_value
from sqlrel.wording.notation import feature_clause, rule_clause
from sqlrel.wording.nouns import plural, singular
from tests.twin import Twin
from tests.worlds import Features, make_world, numeric

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def up(table, column, to, at_an_end=False):
    return Step(Link(table, (column,), to, ("id",)), True, at_an_end)


def down(table, column, to, at_an_end=False):
    return Step(Link(table, (column,), to, ("id",)), False, at_an_end)


def where(aggregate, *tests, position=-1):
    for test in tests:
        aggregate = aggregate.where(Condition(position % len(aggregate.clause), test))
    return aggregate


PAYMENT, ACCOUNT = down("payments", "account_id", "accounts"), up("loan", "account_id", "accounts")
PAYMENTS, OF_ACCOUNT, FEES = over((PAYMENT,)), over((ACCOUNT, PAYMENT)), down("fee", "payment_id", "payments")
STATUS, SHOP = up("payments", "status_id", "statuses"), up("payments", "shop_id", "shop")
LARGE, RECENT = Test(Field("amount"), ">", 5000), Test(Age("day"), "within", 90)
LATE, BALANCE = Test(Field("delivery"), "=", "late"), over((PAYMENT,), "min", Attribute(0, Field("balance")))
ONWARD = (up("bond", "atom2_id", "atom", True), down("bond", "atom1_id", "atom", True))
BONDS = down("bond", "molecule_id", "molecule")
SHARE = Ratio(where(PAYMENTS, LATE), PAYMENTS)

ENGLISH = {
    "number of withdrawal payments over 5,000 in the last 90 days": where(
        PAYMENTS, Test(Field("type"), "=", "withdrawal"), LARGE, RECENT
    ),
    "number of the account's payments with fee over 2 and at most 1,500": where(
        OF_ACCOUNT, Test(Field("fee"), "<=", 1500), Test(Field("fee"), ">", 2)
    ),
    "number of payments with year over 2019": where(PAYMENTS, Test(Field("year"), ">", 2019)),
    "number of payments with open status": where(PAYMENTS, Test(Field("status", (STATUS,)), "=", "open")),
    "number of payments with note '<b>[red]\\x1b'": where(PAYMENTS, Test(Field("note"), "=", "<b>[red]\x1b")),
    "number of payments whose shop has north region and size missing": where(
        PAYMENTS, Test(Field("region", (SHOP,)), "=", "north"), Test(Field("size", (SHOP,)), "missing")
    ),
    "number of payments with due at least 3 days ahead": where(PAYMENTS, Test(Age("due"), "<=", -3)),
    "number of payments with at most 1 fee": where(PAYMENTS, Test(over((FEES,)), "<=", 1)),
    "number of the account's payments with the same city as this loan": where(
        OF_ACCOUNT, Test(Field("city"), "=", Own(Field("city")))
    ),
    "lowest balance of the last 5 payments": where(BALANCE, Test(Recency(), "<=", 5)),
    "lowest balance of payments with amount over 5,000 among the last 5": where(
        BALANCE, Test(Recency(), "<=", 5), LARGE
    ),
    "number of other payments sharing a shop with payments": over((PAYMENT, SHOP, Step(SHOP.link, False))),
    "number of bonds following bonds with bond_type 7": where(
        over((BONDS, *ONWARD)), Test(Field("bond_type"), "=", 7), position=0
    ),
    "share of payments that have late delivery": SHARE,
    "share of payments with late delivery, among payments over 5,000": Ratio(
        where(PAYMENTS, LATE, LARGE), where(PAYMENTS, LARGE)
    ),
    "share reached through payments with late delivery, among fees of payments": Ratio(
        where(over((PAYMENT, FEES)), LATE, position=0), over((PAYMENT, FEES))
    ),
    "lowest balance of payments in the last 90 days, relative to all time": Ratio(where(BALANCE, RECENT), BALANCE),
    "the account has at least 2 payments with late delivery": Range(where(OF_ACCOUNT, LATE), low=1),
    "there is at most 1 fee of the account's payments": Range(over((ACCOUNT, PAYMENT, FEES)), high=1),
    "lowest balance of payments in the last 90 days, relative to all time, is over 2": Range(
        Ratio(where(BALANCE, RECENT), BALANCE), low=2
    ),
    "there are shops of the account's payments": Range(over((PAYMENT, SHOP)), low=0),
    "the account has 1 to 3 payments": Range(PAYMENTS, 0, 3, or_missing=True),
    "the account has exactly 1 payment": Range(PAYMENTS, 0, 1),
    "the account has no payments": Range(PAYMENTS, high=0),
    "lowest balance of payments is over 100 and at most 2,000 or missing": Range(BALANCE, 100, 2000, True),
    "lowest balance of payments is missing": Range(BALANCE, 5, 5, True),
    "share of payments that have late delivery is over 7%": Range(SHARE, low=0.07 + 1e-12),
    "delivery is not late": Range(Holds(LATE), high=0),
    "amount is at most 5,000 or missing": Range(Holds(LARGE), high=0),
}


@pytest.mark.parametrize("wording", ENGLISH)
def test_english(wording):
    assert str(ENGLISH[wording]) == wording


def test_repr_is_short_and_conditions_keep_the_order_of_their_structure():
    assert repr([SHARE]) == "[<share of payments that have late delivery>]"
    counted, multiplied = (Test(over((FEES,), function), ">", 1) for function in ("count", "instances"))
    for tests in permutations([LATE, multiplied, RECENT, counted]):
        assert where(PAYMENTS, *tests).clause[0].conditions == (RECENT, counted, multiplied, LATE)


def test_a_value_reads_as_a_statement():
    assert describe_value(SHARE, 1 / 3) == "share of payments that have late delivery is 33.3%"
    assert describe_value(BALANCE, 1100.004) == "lowest balance of payments is 1,100"
    assert describe_value(BALANCE, math.nan) == "lowest balance of payments is missing"
    assert describe_value(OF_ACCOUNT, 3.0) == "the account has exactly 3 payments"
    assert describe_value(Holds(LATE), 1.0) == "delivery is late"


@pytest.mark.parametrize(
    "forms", ["address addresses", "status statuses", "city cities", "movie movies", "person people", "trans trans"]
)
def test_nouns(forms):
    one, several = forms.split()
    assert (singular(one), singular(several), plural(one), plural(several)) == (one, one, several, several)


def test_clauses():
    daughters = where(over((down("child", "person_id", "person"),)), Test(Field("sex"), "=", "female"))
    assert rule_clause("a", (), [Range(daughters, low=2)]) == "a(X) :- count(C, (child(X,C), sex(C,female)), N), N > 2."
    assert rule_clause("a", ["It's"], [Range(daughters, high=0), Range(BALANCE, high=5, or_missing=True)]) == (
        r"a(X,'It\'s') :- \+ (child(X,C), sex(C,female)), \+ (min(V, (payments(X,P), balance(P,V)), V2), V2 > 5)."
    )
    assert feature_clause(Ratio(where(PAYMENTS, RECENT), PAYMENTS)) == (
        "feature(X,V3) :- count(P, (payments(X,P), day(P,V), age(X,V,V2), within(V2,90)), N), "
        r"count(P2, payments(X,P2), N2), N2 =\= 0, V3 is N/N2."
    )


def test_features_with_different_values_differ_in_wording_and_as_clauses():
    for seed in range(20):
        world = make_world(seed)
        problem, twins = world.problem, [Twin(world.problem, world.tables, row) for row in world.examples]
        features = {numeric(problem, each) for each in Features(problem, seed).draw(25)}
        for spell in (str, feature_clause):
            first = {}
            for feature in (each for each in features if "instances" not in feature_clause(each)):
                other = first.setdefault(spell(feature), feature)
                if other != feature:
                    assert all(twin.feature(feature) == twin.feature(other) for twin in twins), spell(feature)


def holds(span, value):
    return span.or_missing if value is None else span.low < value <= span.high


def test_a_simplified_rule_covers_the_same_examples():
    n_implied = 0
    for seed in range(20):
        world, rng = make_world(seed), random.Random(seed)
        draw = Features(world.problem, seed)
        for function in ("count", "exists", "max", "min", "sum"):
            whole = draw.aggregate((), 0, (function,))
            if whole is None:
                continue
            features = [whole, draw.conditioned(whole, (), 0), Aggregate("exists", whole.clause)]
            rows = [{f: Twin(world.problem, world.tables, row).feature(f) for f in features} for row in world.examples]
            for _ in range(30):
                bounds = [{rng.choice(["low", "high"]): rng.choice([0, 1, 2])} for _ in range(3)]
                rule = [Range(rng.choice(features), **each, or_missing=rng.random() < 0.5) for each in bounds]
                short = simplified(rule)
                n_implied += len(short) < len({each.value for each in rule})
                for row in rows:
                    assert all(holds(s, row[s.value]) for s in rule) == all(holds(s, row[s.value]) for s in short)
    assert n_implied > 150


def test_a_tree_asks_nothing_that_is_settled_and_its_clauses_say_nothing_twice():
    # Late payments over 0; then payments over 0, which that settles; then late payments over 2.
    tree = Tree(
        feature=np.array([0, LEAF, 1, LEAF, 0, LEAF, LEAF]),
        threshold=np.array([0, 0, 0, 0, 2, 0, 0.0]),
        missing_right=np.zeros(7, dtype=bool),
        left=np.array([1, 0, 3, 0, 5, 0, 0]),
        value=np.array([[0], [-1], [0], [0], [0], [1], [2.0]]),
        weight=np.ones(7),
    )
    model = Model("BoostedTreesRegressor", None, Ensemble((where(PAYMENTS, LATE), PAYMENTS), (0.5, 0.5), (tree,)))
    assert model_text(model).splitlines()[1:] == [
        "  the account has payments with late delivery?",
        "    yes: the account has at least 3 payments with late delivery?",
        "      yes: +2 for the prediction",
        "      no: +1 for the prediction",
        "    no: -1 for the prediction",
    ]
    assert model_clauses(model).splitlines()[1:] == [
        "base(X,0).",
        "tree_1(X,2) :- count(P, (payments(X,P), delivery(P,late)), N), N > 2.",
        "tree_1(X,1) :- count(P, (payments(X,P), delivery(P,late)), N), N > 0, N =< 2.",
        r"tree_1(X,-1) :- \+ (payments(X,P), delivery(P,late)).",
    ]
