"""Seasons, growth and rates: in English, as column names, as clauses, as ideas and as facts."""

import math
from dataclasses import replace

import pytest

from sqlrel.language.ranges import Range
from sqlrel.language.terms import Age, Attribute, Formula, Ratio, Season, over
from sqlrel.wording.column_words import column_words
from sqlrel.wording.facts import FactTeller
from sqlrel.wording.ideas import idea_of
from sqlrel.wording.identifiers import identifier
from sqlrel.wording.notation import feature_clause
from tests.explanations.test_wording_of_matches import ALL_SALES, SALES, within

LEVEL, MARKETS, TOTAL = within(SALES, 90), over(SALES.path), replace(SALES, function="sum")
MONTHLY = (349, 714, 1080, 1445, 1810)


def season(changing, ends=(364, 728), ahead=28, before=90):
    then = tuple(within(changing, end, end - ahead) for end in ends)
    return Season(then, tuple(within(changing, end + before, end) for end in ends))


def forecast(changing):
    return Formula(LEVEL, "*", season(changing))


def rate(total, in_days=True):
    return Ratio(total, over(total.path, "max", Attribute(0, Age("day", in_days=in_days))), 0, 30)


GROWTH = Formula(LEVEL, "/", season(SALES).before[0])
RECENT, SPANS = "average sales of markets in the last 90 days", "(the next 28 days against the last 90, over 2 years)"

ENGLISH = {
    f"season in average sales of markets {SPANS}": season(SALES),
    f"season in average sales of markets {SPANS} is over 1.5": Range(season(SALES), low=1.5, or_missing=True),
    "season in number of markets (the next day against the last 7 days, a year ago)": season(MARKETS, [364], 1, 7),
    f"{RECENT}, times its season {SPANS}": forecast(SALES),
    f"{RECENT}, times its season {SPANS}, is over 4 or missing": Range(forecast(SALES), low=4, or_missing=True),
    f"{RECENT}, times the season of all markets {SPANS}": forecast(ALL_SALES),
    f"{RECENT}, times the season in number of all markets {SPANS}": forecast(over(ALL_SALES.path)),
    "average sales of markets in the last 77 days, times the season of all markets (the next 30 days against the last"
    " 91, over 5 years)": Formula(within(SALES, 77), "*", season(ALL_SALES, MONTHLY, 30, 91)),
    "season of (number of markets) against (average sales of markets), or else 2": Season((MARKETS,), (SALES,), 2),
    f"{RECENT}, relative to a year before": GROWTH,
    f"{RECENT}, relative to a year before, is over 2": Range(GROWTH, low=2),
    "average sales of markets in the last 77 days, relative to a year before": Formula(
        within(SALES, 77), "/", within(SALES, 440, 349)
    ),
    f"({RECENT}) divided by (average sales of markets between 364 and 400 days ago)": Formula(
        LEVEL, "/", within(SALES, 400, 364)
    ),
    "(number of markets in the last year) divided by (number of markets between 1 and 2 years ago)": Formula(
        within(MARKETS, 365), "/", within(MARKETS, 730, 365)
    ),
    "total sales of markets per day since 30 days before the first": rate(TOTAL),
    "number of markets per time unit since 30 time units before the first": rate(MARKETS, in_days=False),
    "number of markets per day since 30 days before the first is over 0.5 or missing": Range(
        rate(MARKETS), low=0.5, or_missing=True
    ),
}


@pytest.mark.parametrize("text", ENGLISH)
def test_english(text):
    assert str(ENGLISH[text]) == text


@pytest.mark.parametrize(
    ("feature", "name"),
    [
        (season(ALL_SALES), "season_in_average_sales_of_all_markets"),
        (forecast(SALES), "seasonal_average_sales_of_markets_in_the_last_90_days"),
        (forecast(ALL_SALES), "seasonal_avg_sales_markets_last_90_days_by_all_markets"),
        (GROWTH, "growth_in_average_sales_of_markets_in_the_last_90_days"),
        (rate(TOTAL), "total_sales_of_markets_per_day"),
    ],
)
def test_a_column_keeps_its_rows_and_window_in_its_name(feature, name):
    assert identifier(column_words(feature), 63) == name


def test_a_season_as_a_clause_has_a_pair_for_each_year():
    assert feature_clause(Season((MARKETS,) * 2, (MARKETS,) * 2, 0.5)) == (
        "feature(X,V) :-"
        " (count(M, market(X,M), N), count(M2, market(X,M2), N2), N2 > 0 -> Y = N-N2 ; Y = 0-0),"
        " (count(M3, market(X,M3), N3), count(M4, market(X,M4), N4), N4 > 0 -> Y2 = N3-N4 ; Y2 = 0-0),"
        " season([Y,Y2],0.5,V)."
    )


@pytest.mark.parametrize(
    ("feature", "idea"),
    [
        (season(ALL_SALES), "the season in sales of all markets"),
        (forecast(ALL_SALES), "seasonal forecast of sales of the city's markets"),
        (GROWTH, "yearly growth in sales of the city's markets"),
        (rate(TOTAL), "sales of the city's markets"),
        (rate(MARKETS), "how frequent the city's markets are"),
    ],
)
def test_ideas(feature, idea):
    assert idea_of(feature) == idea


def test_a_season_is_told_beside_the_typical_one():
    assert FactTeller(season(SALES)).tell([1.23456], [1.0]).text.endswith(f"{SPANS} is 1.23 (typically 1)")


def test_a_rate_is_told_as_a_number_and_with_no_rows_as_that():
    teller, unknown = FactTeller(rate(MARKETS)), [math.nan] * 2
    assert teller.tell([0.25, 9], unknown).text == "number of markets per day since 30 days before the first is 0.25"
    assert teller.tell([math.nan, 0], unknown).text == "the city has no markets"
