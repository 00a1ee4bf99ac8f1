"""What each way to change a model gains or costs, over the public tasks: `python -m benchmarks.improving`.

A gain is the change in a task's test score, as a share of the default's. CPU time is that of the fits, on one thread.
"""

import argparse
from dataclasses import replace
from functools import partial
from statistics import fmean, geometric_mean, median, stdev
from typing import Any

import numpy as np
from sklearn.base import clone

from benchmarks.contestant import make_model, warm_timing, warm_up
from benchmarks.markdown import header, row
from benchmarks.tasks import TASKS, PublicTask, open_task

HALF, SQUARED = "Half of the examples", "The default loss, where the absolute error is judged"
CHANGES: dict[str, dict[str, Any]] = {
    SQUARED: {"loss": "squared_error"},
    HALF: {},
    "At most 10 features": {"n_features": 10},
    'effort="quick"': {"effort": "quick"},
    'effort="thorough"': {"effort": "thorough"},
}


def measure(public: PublicTask, options: dict[str, Any]) -> tuple[float, float]:
    """The score, and the CPU seconds of the fits."""
    model = make_model("boosting", public.task, public.metric == "MAE", **options)
    fits = [warm_timing(partial(clone(model).fit, public.X[seen], public.y[seen])) for seen, _ in public.splits]
    scores = (public.score(fitted, test) for (fitted, _), (_, test) in zip(fits, public.splits, strict=True))
    return fmean(scores), sum(seconds for _, seconds in fits)


def halved(public: PublicTask) -> PublicTask:
    is_kept = np.random.default_rng(0).random(len(public.y)) < 0.5
    return replace(public, splits=[(seen & is_kept, test) for seen, test in public.splits])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    found: dict[str, list[tuple[float, float]]] = {name: [] for name in CHANGES}
    tasks = parser.parse_args(arguments).tasks
    warm_up("boosting", 1)
    for public in (open_task(name, 1) for name in tasks):
        (usual, seconds), sign = measure(public, {}), -1 if public.metric == "MAE" else 1
        for name in (each for each in CHANGES if each != SQUARED or sign < 0):
            score, cpu = measure(halved(public) if name == HALF else public, CHANGES[name])
            found[name].append((sign * (score / usual - 1), cpu / seconds))
    header("Change", "Mean gain", "Its standard error", "Median gain", "Tasks that gain", "CPU time")
    for name, results in (each for each in found.items() if each[1]):
        gains, costs = zip(*results, strict=True)
        error = f"{stdev(gains) / len(gains) ** 0.5:.1%}" if gains[1:] else ""
        n_better = f"{sum(each > 0 for each in gains)} of {len(gains)}"
        row(name, f"{fmean(gains):+.1%}", error, f"{median(gains):+.1%}", n_better, f"{geometric_mean(costs):.2f}")


if __name__ == "__main__":
    main()
