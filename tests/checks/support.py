"""Synthetic databases whose labels are random, so that any skill is a leak."""

import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import sqlrel

START, CUTOFF = pd.Timestamp("2022-03-01").as_unit("us"), 400
N = 400


def on(days):
    """Moments from days since the start. NaN is NULL."""
    return START + pd.to_timedelta(np.asarray(days, dtype=float) * 86_400, unit="s").round("s").as_unit("us")


def labels(random, n=N, cutoff=None):
    y = random.random(n) < 0.4
    cutoff = on([CUTOFF] * n) if cutoff is None else cutoff
    return pd.DataFrame({"member_id": np.arange(1, n + 1), "as_of": cutoff, "left": y}), y


def open_task(tables, tmp_path, schema="", **options):
    """On the table `label`, unless the options say otherwise."""
    (tmp_path / "schema.toml").write_text(schema, encoding="utf-8")
    options = options or {"table": "label", "target": "left", "cutoff": "as_of"}
    with warnings.catch_warnings(action="ignore", category=sqlrel.SqlrelWarning):
        return sqlrel.Task(sqlrel.connect(tables, tmp_path / "schema.toml"), **options)


def found(task):
    """What the audit says of columns: the kind for each, by its table and name."""
    return {column: finding.kind for finding in task.findings for column in finding.columns}


def held_out_auc(task, max_depth=1):
    X, y = task.examples()
    half = np.arange(len(X)) % 2 == 0
    with warnings.catch_warnings(action="ignore", category=sqlrel.SqlrelWarning):
        model = sqlrel.BoostedTreesClassifier(task, max_depth=max_depth, n_features=10, random_state=0).fit(
            X[half], y[half]
        )
    return roc_auc_score(y[~half], model.predict_proba(X[~half])[:, 1])
