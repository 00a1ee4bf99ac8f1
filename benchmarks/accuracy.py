"""Scores the default learner on the public tasks: `python -m benchmarks.accuracy`."""

import argparse
import time

import numpy as np

import sqlrel
from benchmarks.tasks import TASKS, open_task


def make_model(learner: str, task: sqlrel.Task, regression: bool, seed: int) -> object:
    if learner == "rules":
        return sqlrel.RuleBoostClassifier(task, random_state=seed)
    if learner == "forest":
        return (sqlrel.ForestRegressor if regression else sqlrel.ForestClassifier)(task, random_state=seed)
    if regression:
        return sqlrel.BoostedTreesRegressor(task, loss="absolute_error", random_state=seed)
    return sqlrel.BoostedTreesClassifier(task, random_state=seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--learner", choices=("boosting", "forest", "rules"), default="boosting")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    print("| Task | Metric | Mean | Each seed | CPU s per seed |\n|---|---|---|---|---|")
    for name in arguments.tasks:
        public, start = open_task(name, threads=1), time.process_time()
        regression = public.metric == "MAE"
        if regression and arguments.learner == "rules":
            continue
        models = (make_model(arguments.learner, public.task, regression, seed) for seed in range(arguments.seeds))
        scores = [public.test_score(model) for model in models]
        seconds = (time.process_time() - start) / arguments.seeds
        each = ", ".join(f"{score:.3f}" for score in scores)
        cells = (name, public.metric, f"{np.mean(scores):.3f}", each, f"{seconds:.0f}")
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
