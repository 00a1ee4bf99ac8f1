"""Matches and shrunk means: in English, as clauses, as ideas and as facts."""

import math
from dataclasses import replace

import pytest

from sqlrel.language.ranges import Range
from sqlrel.language.terms import Age, Attribute, Field, Ratio, Recency, Step, Test, matching, over
from sqlrel.schema.naming import Naming
from sqlrel.schema.tables import Link
from sqlrel.wording.column_words import column_words
from sqlrel.wording.english import describe_value
from sqlrel.wording.facts import FactTeller
from sqlrel.wording.ideas import idea_of
from sqlrel.wording.identifiers import identifier
from sqlrel.wording.notation import feature_clause
from tests.explanations.test_wording import where


def up(table, column, to):
    return Step(Link(table, (column,), to, ("id",)), True)


def match(examples, table, *shared):
    """A name stands for that column on both sides."""
    pairs = [(Field(each), Field(each)) if isinstance(each, str) else each for each in shared]
    return matching(examples, table, pairs, Naming())


def average(column, *path):
    return over(path, "avg", Attribute(len(path) - 1, Field(column)))


def within(feature, far, near=0):
    return where(feature, Test(Age("day"), "within", far), *[Test(Age("day"), ">", near)] * bool(near))


def last(n, feature):
    return where(feature, Test(Recency(), "<=", n))


def shrunk(mean, prior, n=10):
    return Ratio(replace(mean, function="sum"), replace(mean, function="count"), prior, n)


NEARBY = match("inspection", "inspection", "zip")
IN_ZIP, FAILED = over((NEARBY,)), Test(Field("result"), "=", "fail")
ITS_ZIP = Field("zip", (up("inspection", "restaurant_id", "restaurant"),))
VIOLATIONS = Step(Link("violation", ("inspection_id",), "inspection", ("id",)), False)
BOSS = up("staff", "boss_id", "staff")
RATER, RATEE = Field("rater_id"), Field("ratee_id")
REVERSED = over((match("rating", "rating", (RATER, RATEE), (RATEE, RATER)),))
ORIGIN, DESTINATION = (Field("city", (up("flight", each, "airport"),)) for each in ("origin", "destination"))
STARS = average("stars", Step(Link("rating", ("user_id",), "user", ("id",)), False))
FAILURE_RATE = Ratio(where(IN_ZIP, FAILED), IN_ZIP, 0.125, 20)
SALES = average("sales", Step(Link("market", ("city_id",), "city", ("id",)), False))
ALL_SALES = average("sales", match("city", "market"))

ENGLISH = {
    "number of inspections with the same zip in the last 14 days": within(IN_ZIP, 14),
    "number of inspections with the same zip and fail result": where(IN_ZIP, FAILED),
    "number of inspections with the same restaurant zip": over((match("visit", "inspection", (ITS_ZIP, ITS_ZIP)),)),
    "number of inspections with the same zip as the restaurant": over(
        (match("inspection", "inspection", (Field("zip"), ITS_ZIP)),)
    ),
    "number of inspections with the same restaurant zip as this visit": over(
        (match("visit", "inspection", (ITS_ZIP, Field("zip"))),)
    ),
    "number of staff whose boss's boss is this staff's boss's team": over(
        (match("staff", "staff", (Field("boss_id", (BOSS,)), Field("team", (BOSS,)))),)
    ),
    "number of violations of inspections with the same zip": over((NEARBY, VIOLATIONS)),
    "number of answers with the same pupil": over((match("pupil", "answer", (Field("pupil_id"), Field("id"))),)),
    "average correct of the last 4 answers with the same pupil and skill": last(
        4, average("correct", match("answer", "answer", "skill", "pupil_id"))
    ),
    "average sales of all markets in the last 90 days": within(ALL_SALES, 90),
    "average sales of the last 4 markets overall": last(4, ALL_SALES),
    "number of ratings whose ratee is this rating's rater and whose rater is this rating's ratee": REVERSED,
    "number of storms with the same city as the origin": over((match("flight", "storm", (Field("city"), ORIGIN)),)),
    "number of flights whose origin's city is this flight's destination's city": over(
        (match("flight", "flight", (ORIGIN, DESTINATION)),)
    ),
    "share of inspections with the same zip that have fail result": Ratio(where(IN_ZIP, FAILED), IN_ZIP),
    "whether the latest inspection with the same zip is one with fail result": last(1, where(IN_ZIP, FAILED)),
    "the latest inspection with the same zip is not one with fail result": Test(
        last(1, where(IN_ZIP, FAILED)), "<=", 0
    ),
    "there are at least 3 inspections with the same zip": Test(IN_ZIP, ">", 2),
    "there is exactly 1 inspection with the same zip": Test(IN_ZIP, "=", 1),
    "there are no markets overall": Test(over(ALL_SALES.path), "<=", 0),
    "average stars of ratings, shrunk towards 3.52 by 10 rows": shrunk(STARS, 3.5231),
    "average stars of ratings, shrunk towards 3.5 by 1 row, is over 4": Range(
        shrunk(STARS, 3.5, 1), low=4, or_missing=True
    ),
    "share of inspections with the same zip that have fail result, shrunk towards 12.5% by 20 rows": FAILURE_RATE,
}


@pytest.mark.parametrize("text", ENGLISH)
def test_english(text):
    assert str(ENGLISH[text]) == text


def test_a_column_keeps_its_rows_and_window_in_its_name():
    words = column_words(shrunk(within(STARS, 90), 3.5))
    assert identifier(words, 63) == "shrunk_average_stars_of_ratings_in_the_last_90_days"


def test_a_shrunk_share_is_said_as_a_percentage():
    assert describe_value(FAILURE_RATE, 0.25).endswith("by 20 rows, is 25%")


@pytest.mark.parametrize(
    ("feature", "clause"),
    [
        (IN_ZIP, "feature(X,N) :- count(I, (inspection(I), zip(I,V), zip(X,V2), V == V2), N)."),
        (ALL_SALES, "feature(X,V2) :- avg(V, (market(M), sales(M,V)), V2)."),
        (
            shrunk(STARS, 3.5),
            "feature(X,V5) :- sum(V, (rating(X,R), stars(R,V)), V2), count(V3, (rating(X,R2), stars(R2,V3)), V4),"
            " V5 is (V2 + 10*3.5)/(V4 + 10).",
        ),
    ],
)
def test_clauses(feature, clause):
    assert feature_clause(feature) == clause


@pytest.mark.parametrize(
    ("feature", "idea"),
    [
        (within(IN_ZIP, 14), "the number of inspections with the same zip"),
        (FAILURE_RATE, "result of inspections with the same zip"),
        (within(ALL_SALES, 90), "sales of all markets"),
        (shrunk(STARS, 3.5), "stars of the user's ratings"),
    ],
)
def test_ideas(feature, idea):
    assert idea_of(feature) == idea


def test_a_shrunk_mean_of_no_rows_is_told_as_that():
    unknown = [math.nan] * 3
    assert FactTeller(shrunk(STARS, 3.5)).tell([3.5, 0], unknown).text == "the user has no ratings"
    assert FactTeller(FAILURE_RATE).tell([0.125, 0], unknown).text == "there are no inspections with the same zip"
    gap = FactTeller(over((NEARBY,), "gap", Attribute(0, Age("day")))).tell([math.nan, 1, 3], unknown)
    assert gap.text == "the inspection with the same zip is 3 days old, and there is no other"
