"""The baselines' LightGBM: small trees on samples of the rows and the features, with one setting for every task."""

import pandas as pd
from sklearn.metrics import mean_absolute_error, roc_auc_score

NOT_FEATURES = ["split", "target"]
_OPTIONS = {
    "n_estimators": 400,
    "learning_rate": 0.025,
    "num_leaves": 12,
    "min_child_samples": 50,
    "colsample_bytree": 0.4,
    "subsample": 0.8,
    "subsample_freq": 1,
    "random_state": 0,
    "n_jobs": 1,
    "verbose": -1,
}


def boosted_score(rows: pd.DataFrame, metric: str) -> float:
    """On the test rows. Trees cannot scale a forecast, so with a column `unit` they learn the target in that unit."""
    import lightgbm  # here, as only its own environment has it

    X, y, training, test = rows.drop(columns=NOT_FEATURES), rows.target, rows.split == "train", rows.split == "test"
    if metric == "AUC":
        classifier = lightgbm.LGBMClassifier(**_OPTIONS).fit(X[training], y[training])
        return roc_auc_score(y[test], classifier.predict_proba(X[test])[:, 1])
    unit = rows.get("unit", pd.Series(1.0, rows.index))
    regressor = lightgbm.LGBMRegressor(objective="l1", **_OPTIONS)
    regressor.fit(X[training], (y / unit)[training], sample_weight=unit[training])
    return mean_absolute_error(y[test], regressor.predict(X[test]) * unit[test])
