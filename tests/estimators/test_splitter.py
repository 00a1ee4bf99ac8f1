"""One splitter stands behind every score. The labels here are noise that a careless split would seem to predict."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

import sqlrel
from sqlrel.findings import Severity
from sqlrel.validation.splits import make_splits
from tests.checks.support import on, open_task

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def traits(random, n):
    return pd.DataFrame({"age": random.integers(18, 80, n), "size": random.normal(75, 12, n).round()})


def copies(random):
    rows = traits(random, 400).assign(y=random.random(400) < 0.4)
    return {"case": rows.loc[rows.index.repeat(4)].sample(frac=1, random_state=0).assign(case_id=range(1600))}, {}


def of_one_parent(random):
    owners, y = np.arange(1500) // 6, random.random(250) < 0.4
    case = pd.DataFrame({"case_id": range(1500), "patient_id": owners, "x": random.normal(size=1500), "y": y[owners]})
    return {"case": case, "patient": traits(random, 250).assign(patient_id=range(250))}, {}


def of_one_grandparent(random):
    tables, _ = of_one_parent(random)
    tables["visit"] = tables["case"][["case_id", "patient_id"]].rename(columns={"case_id": "visit_id"})
    tables["case"] = tables["case"].drop(columns="patient_id").assign(visit_id=range(1500))
    return tables, {}


def of_one_parent_over_time(random):
    tables, _ = of_one_parent(random)
    tables["case"]["day"] = on(random.integers(0, 300, 1500))
    return tables, {"cutoff": "day"}


def overlapping(random):
    events = random.random((200, 300)) < 0.008
    rows = [(who, day, events[who, day : day + 90].any()) for who in range(200) for day in range(0, 70, 7)]
    case = pd.DataFrame(rows, columns=["patient_id", "day", "y"]).assign(day=lambda rows: on(rows.day))
    return {"case": case, "patient": traits(random, 200).assign(patient_id=range(200))}, {"cutoff": "day"}


def of_one_day(random):
    days, rates = random.integers(0, 150, 3000), random.choice([0.1, 0.8], 150)
    case = {"case_id": range(3000), "day": on(days), "fuel": random.normal(size=150)[days]}
    return {"case": pd.DataFrame(case).assign(y=random.random(3000) < rates[days])}, {"cutoff": "day"}


def opened(layout, tmp_path, schema=""):
    tables, options = layout(np.random.default_rng(0))
    return open_task(tables, tmp_path, schema, table="case", target="y", **options)


@pytest.mark.parametrize(
    "layout", [copies, of_one_parent, of_one_grandparent, of_one_parent_over_time, overlapping, of_one_day]
)
@pytest.mark.sampled
def test_noise_scores_at_chance_where_random_folds_would_flatter_it(layout, tmp_path):
    X, y = (task := opened(layout, tmp_path)).examples()
    model = sqlrel.BoostedTreesClassifier(task, random_state=0)
    assert cross_val_score(model, X, y, cv=task.splitter(2), scoring="roc_auc").mean() < 0.58
    training, held_out = next(KFold(3, shuffle=True, random_state=0).split(X))
    plain = X.drop(columns="case_id", errors="ignore").select_dtypes("number")
    forest = RandomForestClassifier(30, random_state=0).fit(plain.iloc[training], y[training])
    assert roc_auc_score(y[held_out], forest.predict_proba(plain.iloc[held_out])[:, 1]) > 0.65


@pytest.mark.parametrize("layout", [copies, overlapping, of_one_day])
def test_the_commands_use_the_same_splits(layout, tmp_path):
    X, y = (task := opened(layout, tmp_path)).examples()
    masks = make_splits(task, X, y, 3, None, seed=0).masks
    assert [[list(np.flatnonzero(mask)) for mask in split] for split in masks] == [
        list(map(list, split)) for split in task.splitter(3).split(X, y)
    ]


def test_overlapping_labels_hold_out_entities_until_the_horizon_is_given(tmp_path):
    with pytest.warns(sqlrel.SqlrelWarning, match="may leak") as caught:
        X, y = (task := opened(overlapping, tmp_path)).examples()
    finding = caught[0].message.finding
    assert (finding.kind, finding.severity, finding.columns) == ("no_horizon", Severity.HANDLED, ("case.y",))
    [(training, held_out)] = task.splitter(1).split(X, y)
    assert (
        set(X.patient_id[training]).isdisjoint(X.patient_id[held_out]) and X.day[training].max() < X.day[held_out].min()
    )

    task = opened(overlapping, tmp_path, finding.fix)
    [(training, held_out)] = task.splitter(1).split(X, y)
    assert X.day[held_out].min() - X.day[training].max() >= pd.Timedelta("30 days") and not task._overlap(X, y)
    with pytest.raises(sqlrel.SqlrelError, match="No label of X settles before the last cutoff"):
        opened(overlapping, tmp_path, '[task]\nhorizon = "90 days"').splitter(1).split(X, y)


def test_a_category_that_decides_the_label_is_a_cause_and_no_family(tmp_path):
    random = np.random.default_rng(1)
    kinds, x = random.integers(0, 8, 800), random.integers(0, 2, 800)
    case = pd.DataFrame({"case_id": range(800), "kind": kinds.astype(str), "x": x, "y": (kinds % 2 == x)})
    X, y = (task := open_task({"case": case}, tmp_path, table="case", target="y")).examples()
    search = GridSearchCV(sqlrel.BoostedTreesClassifier(task), {"max_tree_depth": [1, 4]}, cv=task.splitter(2)).fit(
        X, y
    )
    assert search.best_params_ == {"max_tree_depth": 4} and search.best_score_ > 0.95


def test_too_few_cutoffs_give_fewer_splits(tmp_path):
    X, y = (task := opened(of_one_day, tmp_path)).examples()
    is_early = X.day < on([3])[0]
    assert task.splitter(5).get_n_splits(X[is_early], y[is_early]) == 2
