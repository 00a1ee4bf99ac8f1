"""sqlrel's side of a benchmark, as `benchmarks.processes.measure_sqlrel` starts it."""

import json
import os
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numba.core import event

import sqlrel
from benchmarks.meter import Cost, hand_back, timing
from benchmarks.processes import peak_bytes
from benchmarks.shops import Shop
from benchmarks.tasks import PublicTask, open_task
from examples.shop import generate_shop, write_shop

LEARNERS = {"boosting": "BoostedTreesClassifier", "forest": "ForestClassifier", "rules": "RuleBoostClassifier"}
REGRESSORS = {"boosting": ("BoostedTreesRegressor", {"loss": "absolute_error"}), "forest": ("ForestRegressor", {})}
_N_TOP = 10
_FEWEST_PAIRS = 20  # on fewer rows, two features can agree by luck

T = TypeVar("T")
TaskName = str | dict[str, int]  # a public task, or the fields of a `Shop`


def open_named(task: TaskName, n_splits: int | None = None, threads: int | None = None) -> PublicTask:
    public = open_task(task, threads) if isinstance(task, str) else Shop(**task).open(threads)
    return replace(public, splits=public.splits[:n_splits])


def make_model(learner: str, task: sqlrel.Task, regression: bool = False, **options: Any) -> Any:
    kind, defaults = REGRESSORS[learner] if regression else (LEARNERS[learner], {})
    return getattr(sqlrel, kind)(task, **{"random_state": 0, **defaults, **options})


def warm_up(learner: str, threads: int | None, **options: Any) -> None:
    """Imports what a fit needs and loads its kernels, on data that no benchmark uses."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        files = write_shop(Path(folder), generate_shop(n_customers=100, seed=1))
        task = sqlrel.Task(sqlrel.connect(*files, threads=threads))
        X, y = task.examples()
        make_model(learner, task, **options).fit(X, y).predict(X)


def warm_timing(work: Callable[[], T]) -> tuple[T, float]:
    """What `work` gives, and its CPU seconds in this process. Work that had to compile kernels is repeated."""
    with event.install_recorder("numba:compile") as compilations, timing() as cost:
        result = work()
    if compilations.buffer:
        with timing() as cost:
            result = work()
    return result, cost.cpu


def run(
    task: TaskName,
    threads: int,
    learner: str = "boosting",
    n_splits: int | None = None,
    options: dict[str, Any] | None = None,
    profile: bool = True,
    describe: bool = False,
) -> None:
    with event.install_recorder("numba:compile") as compilations:
        warm_up(learner, threads)
        with timing() as loading:
            public = open_named(task, n_splits, threads)
        model = make_model(learner, public.task, public.metric == "MAE", **options or {})
        with _profiling() if profile else timing() as cost:
            score, models = public.fit_each(model)
    size = _describe(public, models) if describe else {}
    hand_back(score, cost, loading=loading.cpu, compiled=bool(compilations.buffer), **size)


def _describe(public: PublicTask, models: list[Any]) -> dict[str, float]:
    peak = peak_bytes(os.getpid())  # before the training rows' features add to it
    correlations = [
        top_correlation(model.transform(public.X[training]))
        for model, (training, _) in zip(models, public.splits, strict=True)
    ]
    return {"peak": peak, "n_features": fmean(len(each.features_) for each in models), "correlation": max(correlations)}


def top_correlation(features: pd.DataFrame) -> float:
    """The highest absolute rank correlation between two of the first ten columns, on the rows where both are known."""
    pairs = features.iloc[:, :_N_TOP].corr("spearman", min_periods=_FEWEST_PAIRS).abs().fillna(0)
    return float(np.triu(pairs.to_numpy(), 1).max(initial=0))


def _profiling() -> AbstractContextManager[Cost]:
    # Imported late, as it reads this version's private modules, and the release runs this file too.
    from benchmarks.time_split import profiling

    return profiling()


if __name__ == "__main__":
    run(**json.loads(sys.argv[1]))
