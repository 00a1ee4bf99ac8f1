"""Numbers as a person says them, cases that are clear, and rows that add up."""

from html import unescape
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import sqlrel
from sqlrel.explain.explanation import Explanations, Reason
from sqlrel.language.ranges import Range
from sqlrel.language.terms import Calendar, Day, Field, Weight, WeightTable
from sqlrel.models.model import Model
from sqlrel.report import charts, phrases
from sqlrel.report.effects import Effect, Group, _by_class, _label
from sqlrel.report.evidence import cell, rows_of
from sqlrel.report.examples import _of_classes, _of_numbers, _statement
from sqlrel.report.rules import with_round_limits
from tests.estimators.support import count_of, given

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def test_a_limit_has_no_more_digits_than_it_needs():
    def said(limit, values):
        return str(with_round_limits(Range(Field("size"), low=limit), values))

    spread = np.linspace(0, 3, 1000)
    assert said(1.5000001, spread) == "size is over 1.5" and said(0.37585, spread) == "size is over 0.38"
    assert said(404.5, np.arange(1000.0)) == "size is over 404"
    assert said(7654.3212, 7654 + spread / 3) == "size is over 7,654.32"


def test_years_and_dates_are_said_as_such():
    year, day, years = Calendar("year"), Day("sold"), np.arange(1976.0, 1988)
    assert [_label(year, 1975, 1987, years), _label(year, 1975, np.inf, years)] == ["1976 to 1987", "after 1975"]
    assert _label(day, 15056, 15060, np.arange(15057.0, 15061)) == "2011-03-24 to 2011-03-27"
    assert phrases.coarse_value(Field("year"), 1987) == "1987" and phrases.coarse_value(day, 15056) == "in 2011"
    times = pd.Series(pd.to_datetime(["2011-11-09", "2010-03-01"]))
    assert phrases.dates(times) == "from 1 March 2010 to 9 November 2011" and phrases.dates(pd.Series([3, 4])) == ""
    assert [cell(each) for each in (1.5000001, 1234567.891, 0.1 + 0.2, 7.0)] == ["1.5", "1234567.89", "0.3", "7"]


def test_a_feature_that_names_a_class_is_said_with_the_class_and_as_text():
    feature = Weight(Field("album"), WeightTable(("a",), (2,)), names_class=True)
    names = ["jazz", '<u>摇滚 id="x" $a^$\x1b']
    assert _statement(Reason(feature, 2, 0.5), names, exact=True) == f"likeliest class for album is {names[1]}"
    groups = _by_class(np.repeat([1, 2, 0, np.nan], [5, 9, 3, 3]), names)
    assert [(label, rows.sum()) for label, rows in groups] == [(names[1], 9), ("jazz", 5), ("another or none", 6)]
    chart = charts.effect("Effect", Effect(feature, 1, 0, 0.5, [Group(names[1], 9, 0.7, None)]), str, str)
    assert r'<u>摇滚 id="x" $a^$\x1b' in unescape(chart) and "<u>" not in chart


def test_rounded_terms_add_up_to_the_rounded_total():
    for terms in np.random.default_rng(0).normal(size=(200, 7)):
        shown = phrases.adding_up(terms, terms.sum(), 2)
        assert sum(shown) == pytest.approx(round(terms.sum(), 2), abs=1e-9) and np.abs(shown - terms).max() < 0.01


def test_clear_cases_came_true_however_noisy_the_model_is():
    random = np.random.default_rng(0)
    for _ in range(20):
        predicted = random.normal(10, 3, 500)
        actual = predicted + random.normal(0, 5, 500)
        high, low, miss = _of_numbers(actual, predicted)
        errors = np.abs(actual - predicted)
        assert predicted[low] < 8 < 12 < predicted[high] and max(errors[high], errors[low]) < 1 and errors[miss] > 7
    assert "A large miss" not in _of_numbers(predicted, predicted).values()


def test_a_class_that_is_never_got_right_has_no_clear_case_and_a_mistake_is_by_the_threshold():
    def chosen(threshold):
        model = Model("", None, None, (0, 1), threshold=threshold)
        chances, truth = np.array([0.1, 0.3, 0.4]), np.eye(2)[[0, 0, 1]]
        sample, asked = SimpleNamespace(model=model, truth=truth), SimpleNamespace(quoted=str)
        return _of_classes(sample, np.column_stack([1 - chances, chances]), asked)

    assert chosen(None) == {1: "A clear case of 0", 2: "A mistake"}
    assert chosen(0.2) == {0: "A clear case of 0", 1: "A mistake"}


def test_every_row_behind_a_value_is_shown_or_added_up(make_db):
    _, db = make_db("""
        CREATE TABLE client (id INT PRIMARY KEY, bad BOOL); INSERT INTO client VALUES (9, true), (30, false);
        CREATE TABLE sale (client INT REFERENCES client, amount DOUBLE);
        INSERT INTO sale SELECT id, i + 0.5 FROM client, range(30) t(i) WHERE i < id""")
    task = sqlrel.Task(db, "client", "bad")
    X = task.examples()[0].sort_values("id")

    def shown(position, function, of="amount"):
        feature = count_of(task, ("sale", "client", False), function=function, of=of)
        why = Explanations(given(task, feature).scorer(), X, None)
        return rows_of(why.evidence_of(position, feature), "duckdb")

    few, many = shown(0, "sum"), shown(1, "avg")
    assert len(few.cells) == 9 and few.totals == [("Total of 9", ["40.5"])]
    assert sum(float(row[0]) for row in many.cells) == 32
    assert many.totals == [("22 more", ["418"]), ("Total of 30", ["450"]), ("Average", ["15"])]
    assert shown(1, "count", None).totals == [("22 more", []), ("30 in all", [])]
