"""Columns that hold the label: the example's own, another example's, or a child's."""

import numpy as np
import pandas as pd
import pytest

import sqlrel
from sqlrel.findings import Severity
from tests.checks.support import found, held_out_auc, open_task

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

N = 1200
LOANS = {"table": "loan", "target": "bad"}


def loans(random, stays=0.0):
    """Synthetic: four for each client. With that chance a loan ends as the one before it did."""
    bad = random.random((N // 4, 4)) < 0.4
    for k in range(1, 4):
        bad[:, k] = np.where(random.random(N // 4) < stays, bad[:, k - 1], bad[:, k])
    loan = pd.DataFrame({"loan_id": range(N), "client_id": np.arange(N) // 4, "bad": bad.ravel()})
    before = loan.groupby("client_id").shift()
    return loan.assign(before=before.loan_id.astype("Int64"), x=before.bad.map({True: "n", False: "j"}))


@pytest.mark.parametrize("way", ["before", "client_id"])
def test_the_last_loans_outcome_is_read_on_the_loan_itself_and_on_no_later_one(way, tmp_path):
    def task(stays):
        loan = loans(np.random.default_rng(0), stays)[["loan_id", way, "x", "bad"]]
        tables = {"loan": loan} | ({"client": loan[[way]].drop_duplicates()} if way == "client_id" else {})
        links = f'[tables.loan]\nlinks = [{{ columns = "{way}", to = "{"loan" if way == "before" else "client"}" }}]'
        return open_task(tables, tmp_path, links, **LOANS)

    assert found(task(0)) == {"loan.x": "label_copy"} and held_out_auc(task(0), 2) < 0.56
    assert 0.65 < held_out_auc(task(0.6), 2) < 0.85


def test_a_childs_copy_of_the_label_is_left_out(tmp_path):
    loan = loans(random := np.random.default_rng(1))[["loan_id", "bad"]]
    payment = loan.loc[loan.index.repeat(3)].assign(
        x=lambda rows: np.where(rows.pop("bad"), random.choice([2, 3], 3 * N), 1)
    )
    task = open_task({"loan": loan, "payment": payment}, tmp_path, **LOANS)
    assert found(task) == {"payment.x": "label_copy"} and held_out_auc(task) == 0.5


@pytest.mark.parametrize("estimator", [sqlrel.BoostedTreesClassifier, sqlrel.ForestClassifier])
def test_a_column_that_all_but_gives_the_class_is_left_out_until_it_is_trusted(estimator, tmp_path):
    random = np.random.default_rng(2)
    cause = random.normal(size=400)
    bad = cause + random.normal(size=400) > 0
    loan = pd.DataFrame(
        {"loan_id": range(400), "cause": cause, "x": np.where(bad, random.choice(["a", "b"], 400), None)}
    )

    def fitted(schema):
        task = open_task({"loan": loan.assign(bad=bad)}, tmp_path, schema, **LOANS)
        return estimator(task, n_estimators=10, random_state=0).fit(*task.examples())

    [finding] = (each for each in fitted("").findings_ if each.kind == "near_copy")
    assert (finding.severity, finding.columns) == (Severity.HANDLED, ("loan.x",))
    assert list(map(str, fitted("").features_)) == ["cause"]
    assert fitted(finding.fix).score(loan, bad) == 1


def test_an_amount_in_the_targets_own_order_is_left_out_and_last_months_is_kept(tmp_path):
    random = np.random.default_rng(3)
    price = random.lognormal(3, 1, 400)
    loan = pd.DataFrame(
        {"loan_id": range(400), "bad": price, "x": 1.2 * price, "last": price * random.normal(1, 0.03, 400)}
    )
    task = open_task({"loan": loan}, tmp_path, **LOANS)
    assert list(map(str, sqlrel.BoostedTreesRegressor(task).fit(*task.examples()).features_)) == ["last"]
