"""Arithmetic, text, weights, decay and earlier windows, in English and as clauses."""

import math

import pytest

from sqlrel.language.ranges import Range
from sqlrel.language.terms import (
    Age,
    AsNumber,
    Attribute,
    Contains,
    Day,
    Decay,
    Elapsed,
    Field,
    Formula,
    Holds,
    Ratio,
    Test,
    TextLength,
    Weight,
    WeightTable,
    Words,
    over,
)
from sqlrel.wording.english import describe_value
from sqlrel.wording.notation import feature_clause, rule_clause
from tests.explanations.test_wording import FEES, LATE, PAYMENT, PAYMENTS, SHOP, where


def of_payments(function, value):
    return over((PAYMENT,), function, Attribute(0, value))


AGE, AMOUNT, TABLE = Age("day"), Field("amount"), WeightTable(("secret", "b"), (3, -2))
COST, DECAY = Formula(Field("quantity"), "*", Field("unit_price")), Decay(AGE, 30)
WAIT = Elapsed(Day("ordered_at"), Day("shipped_at"))
HORROR, SALE = Contains(Words(Field("genres"), "|"), "horror"), Contains(Words(Field("note", (SHOP,))), "sale")
DECAYED, DECAYED_TOTAL = of_payments("sum", DECAY), of_payments("sum", Formula(AMOUNT, "*", DECAY))
DECAYED_SHARE = Ratio(where(DECAYED, LATE), DECAYED)
OLDER = where(PAYMENTS, Test(AGE, ">", 30), Test(AGE, "within", 60))
HALVING = ", each counting half as much every 30 days"

ENGLISH = {
    "total quantity times unit_price of payments": of_payments("sum", COST),
    "total payment's quantity times payment's unit_price across fees of payments": over(
        (PAYMENT, FEES), "sum", Attribute(0, COST)
    ),
    "number of payments with quantity times unit_price over 20": where(PAYMENTS, Test(COST, ">", 20)),
    "(average amount of payments) divided by amount": Formula(of_payments("avg", AMOUNT), "/", AMOUNT),
    "(quantity times unit_price) minus amount": Formula(COST, "-", AMOUNT),
    "average days from ordered_at to shipped_at of payments": of_payments("avg", WAIT),
    "number of payments with over 3 days from ordered_at to shipped_at": where(PAYMENTS, Test(WAIT, ">", 3)),
    "length of title": TextLength(Field("title")),
    "latest value (as a number) of payments": of_payments("latest", AsNumber(Field("value"))),
    "genres contain 'horror'": HORROR,
    "number of payments whose genres contain 'horror'": where(PAYMENTS, Test(HORROR, ">", 0)),
    "number of payments whose shop's note does not contain 'sale'": where(PAYMENTS, Test(SALE, "<=", 0)),
    "genres do not contain 'horror' or is missing": Range(Holds(Test(HORROR, ">", 0)), high=0),
    "shop's note contains 'sale' or is missing": Range(SALE, low=0.5, or_missing=True),
    "shop's note is missing": Range(SALE, low=1, or_missing=True),
    "shop's note is known": Range(SALE, high=1),
    "weight of the words of Title": Weight(Words(Field("Title")), TABLE),
    "average weight of word for class 3 of payments": of_payments("avg", Weight(Field("word"), TABLE, 3)),
    "total weight of shop of payments": of_payments("sum", Weight(Field("shop_id"), TABLE)),
    "weight of shop": Weight(Field("id", (SHOP,)), TABLE),
    "weight of the commonest city of payments": Weight(of_payments("mode", Field("city")), TABLE),
    "likeliest class for city is over no. 2": Range(Weight(Field("city"), TABLE, names_class=True), low=2),
    f"number of payments{HALVING}": DECAYED,
    f"number of fees of payments{HALVING}": over((PAYMENT, FEES), "sum", Attribute(0, DECAY)),
    f"total amount of payments{HALVING}": DECAYED_TOTAL,
    f"average amount of payments{HALVING}": Ratio(DECAYED_TOTAL, of_payments("sum", Decay(AGE, 30, AMOUNT))),
    f"share of payments that have late delivery{HALVING}, is over 25%": Range(DECAYED_SHARE, low=0.25),
    "first amount of payments": of_payments("first", AMOUNT),
    "median amount of payments": of_payments("median", AMOUNT),
    "average days between payments": of_payments("gap", AGE),
    "time since the latest of payments, relative to their usual gap": of_payments("overdue", AGE),
    "number of payments between 30 and 60 days ago": OLDER,
    "number of payments between 180 days and 1 year ago": where(
        PAYMENTS, Test(AGE, ">", 180), Test(AGE, "within", 365)
    ),
    "share of payments that are between 30 and 60 days ago": Ratio(OLDER, PAYMENTS),
    "number of payments in the last 30 days, relative to the 30 days before": Ratio(
        where(PAYMENTS, Test(AGE, "within", 30)), OLDER
    ),
    "(number of payments in the last 7 days) divided by (number of payments between 30 and 60 days ago)": Ratio(
        where(PAYMENTS, Test(AGE, "within", 7)), OLDER
    ),
}


@pytest.mark.parametrize("wording", ENGLISH)
def test_english(wording):
    assert str(ENGLISH[wording]) == wording


def test_a_value_reads_as_a_statement():
    assert [describe_value(SALE, each) for each in (1.0, 0.0, math.nan)] == [
        "shop's note contains 'sale'",
        "shop's note does not contain 'sale'",
        "shop's note is missing",
    ]


def test_clauses():
    assert feature_clause(of_payments("sum", COST)) == (
        "feature(X,V4) :- sum(V3, (payments(X,P), quantity(P,V), unit_price(P,V2), V3 is V*V2), V4)."
    )
    assert feature_clause(Decay(AGE, 30, AMOUNT)) == (
        "feature(X,V4) :- amount(X,V), day(X,V2), age(X,V2,V3), decay(V3,30,V4)."
    )
    assert feature_clause(Weight(Words(Field("title")), TABLE, "a")) == (
        "feature(X,V3) :- title(X,V), words(V,V2), weight(V2,a,V3)."
    )
    assert rule_clause("a", (), [Range(HORROR, high=0)]) == r"a(X) :- genres(X,V), words(V,V2), \+ member(horror,V2)."
    features = [each.value if isinstance(each, Range) else each for each in ENGLISH.values()]
    assert len(set(map(feature_clause, features))) == len(set(features))
