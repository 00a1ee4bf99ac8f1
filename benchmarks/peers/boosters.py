"""Other libraries' boosted trees, untuned, on a frame of `split`, `target` and features. They give the test score."""

import sys
from typing import Any

import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import mean_absolute_error, roc_auc_score
from sklearn.model_selection import train_test_split

from benchmarks.meter import hand_back, timing

N_TREES, RATE = 300, 0.05
# Both libraries stop early as scikit-learn does by default, with room for more than its 100 trees.
_MOST_TREES, _HELD_OUT, _PATIENCE = 1000, 0.1, 10


def scikit_learn_score(rows: pd.DataFrame, metric: str, stop_early: bool, seed: int = 0) -> float:
    options: dict[str, Any] = {"early_stopping": stop_early, "random_state": seed}
    options |= {"max_iter": _MOST_TREES} if stop_early else {"max_iter": N_TREES, "learning_rate": RATE}
    if metric == "MAE":
        model = HistGradientBoostingRegressor(loss="absolute_error", **options)
    else:
        model = HistGradientBoostingClassifier(**options)
    return _test_score(model.fit(*_part(rows, "train")), rows, metric)


def lightgbm_score(rows: pd.DataFrame, metric: str, stop_early: bool, seed: int = 0) -> float:
    import lightgbm  # here, as only its own environment has it

    options = {"n_jobs": 1, "random_state": seed, "verbose": -1}
    options |= {"n_estimators": _MOST_TREES} if stop_early else {"n_estimators": N_TREES, "learning_rate": RATE}
    model = lightgbm.LGBMRegressor(objective="l1", **options) if metric == "MAE" else lightgbm.LGBMClassifier(**options)
    X, y = _part(rows, "train")
    if stop_early:
        strata = None if metric == "MAE" else y
        X, X_held, y, y_held = train_test_split(X, y, test_size=_HELD_OUT, random_state=seed, stratify=strata)
        model.fit(X, y, eval_X=X_held, eval_y=y_held, callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)])
    else:
        model.fit(X, y)
    return _test_score(model, rows, metric)


def _part(rows: pd.DataFrame, split: str) -> tuple[pd.DataFrame, pd.Series]:
    part = rows[rows.split == split]
    return part.drop(columns=["split", "target"]), part.target


def _test_score(model: Any, rows: pd.DataFrame, metric: str) -> float:
    X, y = _part(rows, "test")
    return (
        mean_absolute_error(y, model.predict(X)) if metric == "MAE" else roc_auc_score(y, model.predict_proba(X)[:, 1])
    )


def main(file: str, metric: str, stop_early: str, seed: str) -> None:
    with timing() as cost:
        score = lightgbm_score(pd.read_parquet(file), metric, stop_early == "True", int(seed))
    hand_back(score, cost)


if __name__ == "__main__":
    main(*sys.argv[1:])
