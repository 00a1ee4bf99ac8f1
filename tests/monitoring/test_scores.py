"""The score since the training, for each kind of task and of model."""

import duckdb
import pandas as pd
import pytest
from sklearn import metrics

import sqlrel
from sqlrel import SqlrelError
from tests.estimators.support import fitted
from tests.extent import IS_FULL
from tests.monitoring.shops import CHECKED_UNTIL, TRAINED, finding, kinds, prepared_shop, quietly, raw_shop
from tests.test_compatibility import SAMPLES

pytestmark = quietly

QUICK = {"n_estimators": 1, "max_tree_depth": 2, "aggregates": "simple", "backend": "arrays"}


def test_each_period_has_the_score_of_its_own_examples_at_the_model_s_threshold(churn):
    model = churn.model(threshold=0.15)
    checkup = sqlrel.monitor(model)
    assert [each.name for each in checkup.periods] == [TRAINED, "2023-09-28", "2023-10-28", "2023-11-27"]
    assert not checkup.findings
    X, y = sqlrel.Task(model.task.db, cutoffs=["2023-09-28"]).examples()
    chances, period = model.predict_proba(X)[:, 1], checkup.periods[1]
    assert ((chances >= 0.15) != (chances >= 0.5)).any()
    expected = {"roc_auc": metrics.roc_auc_score(y, chances)}
    expected |= {
        name: getattr(metrics, f"{name}_score")(y, chances >= 0.15) for name in ("accuracy", "precision", "recall")
    }
    assert {name: period.scores[name] for name in expected} == pytest.approx(expected)
    assert (period.n_examples, period.actual, period.predicted) == pytest.approx((len(y), y.mean(), chances.mean()))
    assert period.interval[0] < expected["roc_auc"] < period.interval[1]
    assert list(period.baselines) == ["majority", "same as the last horizon", "own past average", "best single feature"]


def test_a_rule_that_stops_holding_is_an_alarm_though_no_feature_drifts(churn):
    shuffled = (
        f"UPDATE purchase SET delivery = if(purchase_id % 8 = 0, 'late', 'on time') WHERE bought_on >= '{TRAINED}'"
    )
    assert kinds(churn.monitor(shuffled))[:1] == ["score_drop"]


def test_with_nothing_settled_it_says_when_and_still_checks_for_drift(churn):
    late = "UPDATE purchase SET delivery = 'late' WHERE bought_on >= '2023-07-01' AND purchase_id % 4 > 0"
    checkup = churn.monitor(*churn.earlier, late)
    assert not checkup.periods and "2023-09-28" in finding(checkup, "nothing_settled").evidence
    assert checkup.drifts and checkup.alarm


def test_as_of_replays_an_earlier_day_and_since_skips_ahead(churn):
    checkup = churn.monitor(since="2023-09-10", as_of="2023-11-08")
    assert [each.name for each in checkup.periods] == ["2023-09-10"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"since": "2023-08-01"}, f"{TRAINED} or later"),
        ({"as_of": "soon"}, "must be a date"),
        ({"sample": 0}, "sample"),
    ],
)
def test_bad_options_are_refused(churn, options, message):
    with pytest.raises(SqlrelError, match=message):
        churn.monitor(**options)


def test_it_needs_a_fitted_model_with_a_database(churn):
    for model, message in (
        (str(churn.file), "sqlrel.load"),
        (sqlrel.load(churn.file), "without a database"),
        (sqlrel.ForestClassifier(None), "not fitted"),
    ):
        for function in (sqlrel.monitor, sqlrel.retrain):
            with pytest.raises(SqlrelError, match=message):
                function(model)


def test_a_regressor_is_held_against_the_mean_of_its_training(tmp_path):
    shop = raw_shop(tmp_path, n_customers=100).learn("ForestRegressor", QUICK, target="sum(purchase.amount)")
    model = shop.model()
    checkup = sqlrel.monitor(model, as_of="2023-09-28")
    X, y = sqlrel.Task(model.task.db, target="sum(purchase.amount)", cutoffs=[TRAINED]).examples()
    [period] = checkup.periods
    assert period.scores["mae"] == pytest.approx((y - model.predict(X)).abs().mean()) and not checkup.alarm
    assert period.baselines["mean"] == pytest.approx((y - checkup.training.usual[0]).abs().mean())


def test_a_label_table_is_scored_by_month_and_a_new_class_counts_as_a_miss(tmp_path):
    moods = (
        "ALTER TABLE checkup ALTER churned TYPE TEXT USING if(churned, 'gone', ['calm', 'keen'][customer_id % 2 + 1])"
    )
    shop = prepared_shop(tmp_path, n_customers=100).learn("ForestClassifier", QUICK, changes=[moods])
    checkup = shop.monitor(moods, "UPDATE checkup SET churned = 'paused' WHERE as_of >= '2024-06-01'")
    labels = shop.tables["checkup"].to_pandas(date_as_object=False)
    months = labels.as_of[labels.as_of >= CHECKED_UNTIL].dt.strftime("%Y-%m").value_counts().sort_index()
    assert {each.name: each.n_examples for each in checkup.periods} == months.to_dict()
    assert checkup.periods[-1].scores["accuracy"] == 0 and "paused" in finding(checkup, "new_class").evidence


def test_with_no_cutoff_all_rows_are_scored_and_compared():
    def task(ages):
        people = pd.DataFrame({"id": range(200), "age": ages, "left": [i % 50 > 30 for i in range(200)]})
        return sqlrel.Task(sqlrel.connect({"person": people}), "person", "left")

    years = pd.Series(range(200)) % 50 + 20
    model = fitted(task(years), max_features=1.0)
    checkup = sqlrel.monitor(model)
    assert kinds(checkup) == ["no_cutoff"] and [each.n_examples for each in checkup.periods] == [200]
    checkup = sqlrel.monitor(model.set_params(task=task(years * 12)))
    assert "12 times larger" in finding(checkup, "changed_unit").evidence and checkup.drifts
    with pytest.raises(SqlrelError, match="without a cutoff"):
        sqlrel.monitor(model, as_of="now")


@pytest.mark.full
def test_time_may_be_a_number(make_db):
    visits = """CREATE TABLE person (id INT PRIMARY KEY); INSERT INTO person FROM range(60);
        CREATE TABLE visit AS SELECT id AS person_id, t::INT AS tick FROM person, range({}) r(t)
        WHERE hash(id, t) % 40 <= id % 8"""
    schema = '[tables.visit]\ntime = "tick"\nlinks = [{ columns = "person_id", to = "person" }]'
    (_, before), (_, after) = (make_db(visits.format(n), schema) for n in (50, 70))
    model = fitted(sqlrel.Task(before, "person", "count(visit.*) > 0", horizon=10))
    model.set_params(task=sqlrel.Task.of_problem(after, model.task.problem))
    checkup = sqlrel.monitor(model)
    assert [each.name for each in checkup.periods] == ["50", "60"] and not checkup.alarm
    assert "from 60 on" in sqlrel.retrain(model).comparison.rows


@pytest.mark.full
def test_a_model_with_no_record_gets_what_can_be_given_and_the_way_out(churn):
    late = "UPDATE purchase SET delivery = 'late' WHERE bought_on >= '2023-11-01' AND purchase_id % 4 > 0"
    checkup = sqlrel.monitor(churn.model(late, training=None))
    assert len(checkup.periods) == 3 and checkup.drifts and "--since" in finding(checkup, "no_record").advice
    checkup = sqlrel.monitor(churn.model(training=None), since="2023-11-27")
    assert len(checkup.periods) == 1 and not checkup.findings


@pytest.mark.parametrize(
    "name",
    ["v1-rules", "v1-features", "v1-summary-regressor", "v2-question", "v2-computed-cutoff"][: 5 if IS_FULL else 2],
)
def test_released_models_are_monitored(name):
    with duckdb.connect() as connection:
        connection.execute((SAMPLES / f"database-{name[:2]}.sql").read_text())
        checkup = sqlrel.monitor(sqlrel.load(SAMPLES / f"model-{name}.json", sqlrel.connect(connection)))
    assert "no_record" in kinds(checkup) and not checkup.alarm
    assert bool(checkup.periods) == (name != "v1-features")


def test_a_checkup_as_frames_and_in_a_notebook(churn):
    checkup = churn.monitor("UPDATE purchase SET delivery = 'late' WHERE bought_on >= '2023-09-01'")
    assert checkup.to_frame().roc_auc.to_dict() == {each.name: each.scores["roc_auc"] for each in checkup.periods}
    assert checkup.drifts.to_frame().now.tolist() == [each.now for each in checkup.drifts] != []
    assert all(each in checkup._repr_html_() for each in ("alarm", "drift", checkup.periods[-1].name))
