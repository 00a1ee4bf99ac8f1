"""Retraining keeps the task, and compares old with new on rows that neither has learned from."""

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import sqlrel
from sqlrel.findings import collecting
from tests.estimators.support import small
from tests.monitoring.shops import TRAINED, prepared_shop, quietly

pytestmark = quietly


def test_neither_model_has_learned_from_the_compared_rows(churn, monkeypatch):
    old, fit, learned_until = churn.model(threshold=0.3), sqlrel.BoostedTreesClassifier.fit, []

    def noting(self, X, y):
        learned_until.append(X.cutoff.max() + pd.Timedelta(days=30))
        return fit(self, X, y)

    monkeypatch.setattr(sqlrel.BoostedTreesClassifier, "fit", noting)
    result = sqlrel.retrain(old)
    new, compared, (X, y) = result.model, result.comparison, old.task.examples()
    assert learned_until == [pd.Timestamp("2023-12-27"), pd.Timestamp("2023-10-28")]
    rows = X.cutoff >= "2023-10-28"
    assert compared.n_examples == rows.sum()
    assert compared.old["roc_auc"] == pytest.approx(roc_auc_score(y[rows], old.predict_proba(X[rows])[:, 1]))
    assert compared.interval[0] <= compared.difference <= compared.interval[1] and compared.better is None
    assert (new._model.options, new._model.threshold) == (old._model.options, 0.3)
    assert new._model.problem == old._model.problem and "precision" in compared.new
    assert new._model.training.held_out.scores["roc_auc"] == pytest.approx(compared.new["roc_auc"], abs=1e-5)
    assert result.to_frame().to_dict() == {"old": compared.old, "new": compared.new}
    assert "Neither is clearly better." in result._repr_html_()


@pytest.mark.full
def test_the_new_model_wins_once_the_world_has_changed(tmp_path):
    shop = prepared_shop(tmp_path).learn("ForestClassifier")
    by_plan = "UPDATE checkup SET churned = plan = 'basic' FROM customer c WHERE c.customer_id = checkup.customer_id"
    assert sqlrel.retrain(shop.model(by_plan)).comparison.better == "new"


@pytest.mark.full
def test_listed_cutoffs_go_on_and_with_nothing_new_there_is_no_comparison(churn):
    task = sqlrel.Task(churn.connect(*churn.earlier), cutoffs=["2023-05-31", "2023-07-30"])
    old = small("ForestClassifier", task, n_estimators=1).fit(*task.examples())
    with collecting() as found:
        same = sqlrel.retrain(old)
    assert same.comparison is None and same.model.to_text() == old.to_text()
    assert [TRAINED in each.evidence for each in found if each.kind == "no_comparison"] == [True]
    old.set_params(task=sqlrel.Task.of_problem(churn.connect(), task.problem))
    cutoffs = sqlrel.retrain(old, sample=300).model.task.cutoffs
    assert [str(each.date())[5:] for each in cutoffs] == ["05-31", "07-30", "08-29", "09-28", "10-28", "11-27"]


def test_a_column_that_was_left_out_of_x_stays_out_and_weights_are_asked_for():
    people = pd.DataFrame(
        {"id": range(100), "age": [i % 10 for i in range(100)], "left": [i % 10 > 6 for i in range(100)]}
    )
    people = people.assign(left=people.left ^ (people.id % 7 == 0)).assign(leak=lambda rows: rows.left * 5.0)
    task = sqlrel.Task(sqlrel.connect({"person": people}), "person", "left")
    X, y = task.examples()
    old = small("ForestClassifier", task).fit(X.drop(columns="leak"), y, sample_weight=1 + X.id % 2)
    with pytest.raises(sqlrel.SqlrelError, match="sample_weight=lambda X, y"):
        sqlrel.retrain(old)
    with collecting() as found:
        new = sqlrel.retrain(old, sample_weight=lambda X, y: 1 + X.id % 2).model
    assert "age" in new.to_text() and "leak" not in new.to_text() and new.to_text() == old.to_text()
    assert "no_comparison" in {each.kind for each in found} and new._model.training.held_out
    assert not sqlrel.retrain(old, sample_weight=lambda X, y: None).model._model.training.is_weighted
