"""The rows behind a match, a shrunk mean, a seasonal forecast and a rate give its value back."""

from dataclasses import replace

import pandas as pd
import pytest

from sqlrel.language.terms import over
from sqlrel.report.evidence import rows_of
from tests.deployment.starts import with_start
from tests.estimators.support import NUMBER, open_task, run_sql
from tests.explanations.matched import matched_features

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


@pytest.fixture(scope="module")
def explained(small_shop):
    """The features, an example that has them all, its explanation, and its value of each."""
    task = open_task(*small_shop, NUMBER)
    features, (X, _) = matched_features(task.problem), task.examples()
    model = with_start(task, features, "factor")
    example = X[model.transform(X).notna().all(axis=1).to_numpy()].tail(1)
    why = model.explain(example)[0]
    return features, example.iloc[0], why, {reason.feature: reason.value for reason in why.reasons}


def test_the_evidence_of_a_match_is_the_matched_rows(explained, small_shop):
    features, example, why, values = explained
    found, cutoff = why.evidence(features.in_store), f"DATE '{example.as_of:%Y-%m-%d}'"
    expected = run_sql(
        small_shop[0],
        f"""SELECT purchase_id FROM purchase JOIN customer USING (customer_id)
        WHERE store_id = (SELECT store_id FROM customer WHERE customer_id = {example.customer_id})
            AND bought_on < {cutoff} AND bought_on >= {cutoff} - 30""",
    )
    assert sorted(found.rows.purchase_id) == sorted(expected.purchase_id) and found.rows.customer_id.nunique() > 1
    assert found.rows[found.measure].mean() == pytest.approx(values[features.in_store])
    assert "checkup > purchase (same customer store)" in found.to_sql()
    assert run_sql(small_shop[0], found.to_sql()).purchase_id.tolist() == found.rows.purchase_id.tolist()


def test_a_match_that_shares_nothing_has_every_visible_row(explained):
    features, example, why, values = explained
    rows = why.evidence(features.all_tickets).rows
    assert len(rows) == values[features.all_tickets] > 1
    assert (pd.to_datetime(rows.opened_on) < pd.Timestamp(example.as_of)).all()


def test_a_shrunk_mean_or_share_has_its_real_rows_and_the_report_adds_the_others(explained):
    features, _, why, values = explained
    mean, share = why.evidence(features.own_mean), why.evidence(features.late_in_store)
    assert (mean.rows[mean.measure].sum() + 5 * 40) / (len(mean.rows) + 5) == pytest.approx(values[mean.feature])
    assert (share.rows[share.part].sum() + 20 * 0.125) / (len(share.rows) + 20) == pytest.approx(values[share.feature])
    for found, label in ((mean, "With 5 more at 40"), (share, "With 20 more at 0.125")):
        said, [cell] = rows_of(found, "duckdb").totals[-1]
        assert (said, float(cell)) == (label, pytest.approx(values[found.feature], rel=1e-5))


def test_a_forecast_shows_its_level_and_season_and_the_season_its_years(explained):
    features, _, why, values = explained
    level, season, forecast = why.evidence(features.forecast).rows.iloc[0, -3:]
    assert [level * season, forecast] == pytest.approx([values[features.forecast]] * 2)
    *years, again = why.evidence(features.forecast.right).rows.iloc[0, -5:]
    counted = pd.DataFrame({"then": years[::2], "before": years[1::2]}).dropna().sum()
    assert [counted.then / counted.before, again] == pytest.approx([season] * 2)
    assert why.evidence(features.forecast.right.then[0]).rows.amount.mean() == pytest.approx(years[0])


def test_a_rate_has_its_rows_with_the_first_on_top_and_the_report_divides_by_the_days(explained):
    features, example, why, values = explained
    found = why.evidence(features.rate)
    days = (pd.Timestamp(example.as_of) - pd.Timestamp(found.rows.bought_on.min())).days
    assert found.rows[found.age].iloc[0] == days
    assert found.rows[found.measure].sum() / (days + 30) == pytest.approx(values[features.rate])
    said, [cell] = rows_of(found, "duckdb").totals[-1]
    assert (said, float(cell)) == (f"Per day over {days + 30:,} days", pytest.approx(values[features.rate], rel=1e-5))
    counted = replace(features.rate, numerator=over(features.rate.numerator.path))
    [*_, (said, cells)] = rows_of(replace(found, feature=counted, measure=None), "duckdb").totals
    assert (float(said.split(": ")[1]), cells) == (pytest.approx(len(found.rows) / (days + 30), rel=1e-5), [])


def test_a_list_gives_reasons_from_every_kind_of_feature(small_shop):
    task = open_task(*small_shop, NUMBER)
    features = matched_features(task.problem)
    models = [
        with_start(task, each, "factor", n_trees=20) for each in (features, features[::-1])
    ]  # each is a term once
    reasons = pd.concat([model.list_predictions(reasons=3).filter(like="reason") for model in models])
    said = "\n".join(reasons.stack().dropna())
    assert "with the same customer store that have late delivery, shrunk towards 12.5% by 20 rows, is " in said
    assert "(the next 28 days against the last 90, over 2 years), is " in said
    assert "there are exactly 17 tickets in the last 60 days overall (typically 18)" in said
    assert "purchases per day since 30 days before the first is " in said
