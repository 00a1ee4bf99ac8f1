"""A report on a model that has matches and a linear start."""

from html import unescape

import pytest

import sqlrel
from sqlrel.report.schema_map import map_schema
from tests.deployment.starts import with_start
from tests.estimators.support import CLASSES, NUMBER, given, open_task, write_small_shop
from tests.explanations.matched import matched_features
from tests.monitoring.shops import raw_shop

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return write_small_shop(tmp_path_factory.mktemp("matched"))


@pytest.mark.parametrize(
    ("target", "kind", "n_trees", "said"),
    [
        (NUMBER, "factor", 4, "3 linear terms, which its trees then multiply by a factor."),
        (CLASSES, "logit", 0, "a first estimate from 3 linear terms."),
    ],
)
def test_the_page_names_the_start_and_the_matches(shop, tmp_path, target, kind, n_trees, said):
    task = open_task(*shop, target)
    model = with_start(task, features := matched_features(task.problem), kind, n_trees)
    sqlrel.write_report(model, tmp_path / "report.html", refit=False, evidence=True)
    page = unescape((tmp_path / "report.html").read_text("utf-8"))
    assert said in page and page.count("It is a term of the first estimate.") == 3
    assert all(str(feature) in page for feature in features) and "With 5 more at 40" in page
    assert "checkup › ticket (all)" in page and "A dashed line is no link" in page  # noqa: RUF001


def test_the_page_gives_the_evidence_of_rates_and_seasons(shop, tmp_path):
    task = open_task(*shop, NUMBER)
    features = matched_features(task.problem)
    terms = [features.rate, features.forecast, features.forecast.right]
    sqlrel.write_report(with_start(task, terms, "sum", 0), tmp_path / "report.html", refit=False, evidence=True)
    page = unescape((tmp_path / "report.html").read_text("utf-8"))
    assert all(str(each) in page for each in (*terms, *terms[2].then, *terms[2].before))
    assert "Per day over " in page


def test_the_map_draws_a_match_from_the_entities_of_a_question(tmp_path):
    task = sqlrel.Task(raw_shop(tmp_path, n_customers=40).connect())
    features = matched_features(task.problem)
    model = with_start(task, [features.own_mean, features.in_store, features.all_tickets], "logit")
    drawn = map_schema(model.fitted_model())
    assert [tables for tables, _ in drawn.paths] == [
        ("customer", "purchase"),
        ("customer", "purchase (same customer store)"),
        ("customer", "ticket (all)"),
    ]
    assert {(line.link.table, line.link.to) for line in drawn.lines if line.is_match} == {
        ("purchase", "customer"),
        ("ticket", "customer"),
    }
    assert not any(line.is_match for line in map_schema(given(task, features.own_mean).fitted_model()).lines)
