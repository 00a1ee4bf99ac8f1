"""Grouped SQL against kernels over arrays: their time, and whether they agree: `python -m benchmarks.backends`."""

import argparse
from typing import Any, NamedTuple

import numpy as np

from benchmarks.contestant import LEARNERS, make_model, warm_timing, warm_up
from benchmarks.markdown import header, row
from benchmarks.tasks import TASKS, PublicTask, open_task

BACKENDS = ("sql", "arrays")


class Learned(NamedTuple):
    features: list[Any]
    probabilities: np.ndarray


def learn(public: PublicTask, learner: str, backend: str) -> tuple[Learned, float]:
    """What a fit and prediction on the first split give, and their CPU seconds."""
    training, test = public.splits[0]

    def work() -> Learned:
        model = make_model(learner, public.task, backend=backend).fit(public.X[training], public.y[training])
        return Learned(list(model.features_), model.predict_proba(public.X[test]))

    return warm_timing(work)


def compare(public: PublicTask, learner: str) -> tuple[str, ...]:
    (sql, sql_seconds), (arrays, array_seconds) = (learn(public, learner, backend) for backend in BACKENDS)
    gap = np.abs(sql.probabilities - arrays.probabilities).max()
    features = "same" if sql.features == arrays.features else "different"
    predictions = f"differ by up to {gap:.1e}" if gap else "same"
    return f"{sql_seconds:.1f}", f"{array_seconds:.1f}", f"{sql_seconds / array_seconds:.2f}", features, predictions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    classes = [name for name, source in TASKS.items() if source.metric != "MAE"]
    usual = ["mutagenesis", "financial", "driver-dnf", "retail-churn"]
    parser.add_argument("--tasks", nargs="+", choices=classes, default=usual)
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    options = parser.parse_args()
    for learner in options.learners:
        for backend in BACKENDS:
            warm_up(learner, threads=1, backend=backend)
    header("Task", "Learner", "SQL, CPU s", "Arrays, CPU s", "Ratio", "Features", "Predictions")
    for name in options.tasks:
        public = open_task(name, threads=1)
        for learner in options.learners:
            row(name, learner, *compare(public, learner))


if __name__ == "__main__":
    main()
