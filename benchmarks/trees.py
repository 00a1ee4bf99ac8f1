"""sqlrel's final trees beside scikit-learn's and LightGBM's, on the same features: `python -m benchmarks.trees`.

The features are those of sqlrel's fitted model. Each figure is a test score, as the mean over the seeds.
"""

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.contestant import make_model
from benchmarks.markdown import header, row
from benchmarks.peers.boosters import N_TREES, RATE, scikit_learn_score
from benchmarks.processes import RunFailed, measure, peer_python
from benchmarks.shops import positive
from benchmarks.tasks import TASKS, PublicTask, open_task

SPLIT_TASKS = [name for name, source in TASKS.items() if source.table or name == "icu"]  # the others have folds
SETTINGS = {"early stopping": True, f"{N_TREES} trees at {RATE}": False}


def feature_rows(public: PublicTask, model: Any) -> pd.DataFrame:
    [(training, test)] = public.splits
    used = training | test
    rows = model.transform(public.X[used]).add_prefix("f_")  # so that no feature is called split or target
    return rows.assign(split=np.where(training[used], "train", "test"), target=public.y[used].to_numpy())


def scikit_learn_scores(rows: pd.DataFrame, metric: str, seed: int) -> list[float]:
    with threadpool_limits(1):
        return [scikit_learn_score(rows, metric, stop_early, seed) for stop_early in SETTINGS.values()]


def lightgbm_scores(rows: pd.DataFrame, metric: str, seed: int) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        rows.to_parquet(file := Path(folder, "rows.parquet"))
        job = (peer_python("lightgbm"), "benchmarks.peers.boosters", file, metric)
        return [measure(*job, stop_early, seed, threads=1)["score"] for stop_early in SETTINGS.values()]


PEERS = {"scikit-learn": scikit_learn_scores, "lightgbm": lightgbm_scores}


def figures(public: PublicTask, peers: list[str], seed: int) -> list[float]:
    """The number of features, sqlrel's score, and each peer's with each setting."""
    score, [model] = public.fit_each(make_model("boosting", public.task, public.metric == "MAE", random_state=seed))
    if not model.features_:
        return [0, score, *[np.nan] * (len(peers) * len(SETTINGS))]
    rows = feature_rows(public, model)
    return [len(model.features_), score, *(each for peer in peers for each in PEERS[peer](rows, public.metric, seed))]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=SPLIT_TASKS, default=SPLIT_TASKS)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--seeds", type=positive, default=3)
    options = parser.parse_args(arguments)
    titles = [f"{peer}, {setting}" for peer in options.peers for setting in SETTINGS]
    header("Task", "Metric", "Features", "sqlrel", *titles, "sqlrel's lead over the best")
    for name in options.tasks:
        public = open_task(name, threads=1)
        try:
            n_features, *scores = np.mean([figures(public, options.peers, seed) for seed in range(options.seeds)], 0)
        except RunFailed as error:
            sys.exit(f"LightGBM on {name}: {error}.")
        lead = min(scores[1:]) - scores[0] if public.metric == "MAE" else scores[0] - max(scores[1:])
        row(name, public.metric, f"{n_features:.0f}", *(f"{score:.3f}" for score in scores), f"{lead:+.3f}")


if __name__ == "__main__":
    main()
