"""Scores the default learner on the public tasks: `python -m benchmarks.accuracy`."""

import argparse
import sys
from statistics import mean

from benchmarks.contestant import LEARNERS, REGRESSORS
from benchmarks.markdown import header, row
from benchmarks.processes import RunFailed, measure_sqlrel
from benchmarks.shops import positive
from benchmarks.tasks import TASKS

# It runs for minutes on these, and then fails.
BEYOND_THE_RELEASE = {"nycflights13"}


def figures(name: str, learner: str, seeds: int, release: bool) -> tuple[str, str, str]:
    """The mean score, each seed's score, and each seed's CPU seconds for fitting and predicting."""
    job = {"task": name, "learner": learner, "profile": False}
    results = [measure_sqlrel(release=release, options={"random_state": seed}, **job) for seed in range(seeds)]
    scores = [result["score"] for result in results]
    seconds = ", ".join(f"{result['cpu']:.1f}" for result in results)
    return f"{mean(scores):.3f}", ", ".join(f"{score:.3f}" for score in scores), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--learner", choices=LEARNERS, default="boosting")
    parser.add_argument("--seeds", type=positive, default=3)
    parser.add_argument("--release", action="store_true", help="score the release too, in an environment of its own")
    options = parser.parse_args()
    failures = []
    header("Task", "Metric", "Code", "Mean", "Each seed", "CPU s, each seed")
    for name in options.tasks:
        metric = TASKS[name].metric
        if metric == "MAE" and options.learner not in REGRESSORS:
            continue
        for code in ("current", "release") if options.release and name not in BEYOND_THE_RELEASE else ("current",):
            try:
                row(name, metric, code, *figures(name, options.learner, options.seeds, code == "release"))
            except RunFailed as error:
                failures.append(f"The {code} code on {name}: {error}.")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
