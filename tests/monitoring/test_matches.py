"""A match reads its table and the columns that it shares, though it follows no link to them."""

import pytest

from sqlrel.language.terms import over
from sqlrel.monitoring.dependencies import column_summaries, places_read
from tests.explanations.matched import matched_features
from tests.monitoring.shops import finding, quietly, raw_shop

pytestmark = quietly


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return raw_shop(tmp_path_factory.mktemp("matches")).record(matched_features)


def test_what_a_match_reads_and_what_is_watched(shop):
    problem = shop.model()._model.problem
    features = matched_features(problem)
    assert {("customer", "store_id"), ("purchase", "customer_id")} < places_read(problem, features.in_store)
    assert places_read(problem, over(features.all_tickets.path)) == {("ticket", "opened_on")}
    watched = column_summaries(problem, [features.in_store, features.own_mean])
    assert watched["purchase", "amount"].path == features.own_mean.numerator.path


def test_data_that_goes_on_as_it_did_raises_no_alarm(shop):
    checkup = shop.monitor()
    assert not checkup.alarm and not checkup.drifts


def test_faults_in_matched_tables_are_named(shop):
    stopped = shop.monitor("DELETE FROM ticket WHERE opened_on >= '2023-09-15'")
    assert "ticket" in finding(stopped, "stopped_table").evidence
    in_cents = shop.monitor("UPDATE purchase SET amount = amount * 100 WHERE bought_on >= '2023-10-20'")
    assert "purchase.amount" in finding(in_cents, "changed_unit").columns
