"""sqlrel's side of a benchmark, as `benchmarks.processes.measure_sqlrel` starts it."""

import json
import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

from numba.core import event

import sqlrel
from benchmarks.meter import hand_back, timing
from benchmarks.shops import Shop
from benchmarks.tasks import PublicTask, open_task
from benchmarks.time_split import profiling
from examples.shop import generate_shop, write_shop

LEARNERS = {"boosting": "BoostedTreesClassifier", "forest": "ForestClassifier", "rules": "RuleBoostClassifier"}

TaskName = str | dict[str, int]  # a public task, or the fields of a `Shop`


def open_named(task: TaskName, n_splits: int | None = None, threads: int | None = None) -> PublicTask:
    public = open_task(task, threads) if isinstance(task, str) else Shop(**task).open(threads)
    return replace(public, splits=public.splits[:n_splits])


def make_model(learner: str, task: sqlrel.Task, **options: Any) -> Any:
    return getattr(sqlrel, LEARNERS[learner])(task, random_state=0, **options)


def warm_up(learner: str, threads: int | None) -> None:
    """Imports what a fit needs and loads its kernels, on data that no benchmark uses."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        files = write_shop(Path(folder), generate_shop(n_customers=100, seed=1))
        task = sqlrel.Task(sqlrel.connect(*files, threads=threads))
        X, y = task.examples()
        make_model(learner, task).fit(X, y).predict(X)


def run(
    task: TaskName,
    threads: int,
    learner: str = "boosting",
    n_splits: int | None = None,
    options: dict[str, Any] | None = None,
    profile: bool = True,
) -> None:
    with event.install_recorder("numba:compile") as compilations:
        warm_up(learner, threads)
        public = open_named(task, n_splits, threads)
        model = make_model(learner, public.task, **options or {})
        with profiling() if profile else timing() as cost:
            score = public.test_score(model)
    hand_back(score, cost, compiled=bool(compilations.buffer))


if __name__ == "__main__":
    run(**json.loads(sys.argv[1]))
