"""Scores the default learner on the public tasks, with its size and cost: `python -m benchmarks.accuracy`.

Each run has a process of its own, and one thread. CPU time includes loading and prediction, but not compiling kernels.
Features and CPU time are means over the seeds. The correlation, in ranks, is the highest between two of any one
model's top ten features on its training rows.
"""

import argparse
import sys
from statistics import mean, median

from benchmarks.baselines.run import WITH_A_BASELINE
from benchmarks.contestant import LEARNERS, REGRESSORS
from benchmarks.markdown import header, row
from benchmarks.processes import Result, RunFailed, measure, measure_sqlrel, peer_python
from benchmarks.shops import positive
from benchmarks.tasks import DATA, TASKS

TITLES = ("Mean", "Each seed", "Features", "Top ten's correlation", "CPU s", "Peak MB")
BASELINE_TITLES = ("Baseline", "Its features", "Its CPU s", "Its peak MB")


def run_seeds(name: str, learner: str, seeds: int, release: bool) -> list[Result]:
    job = {"task": name, "learner": learner, "profile": False, "describe": True}
    return [measure_sqlrel(release=release, options={"random_state": seed}, **job) for seed in range(seeds)]


def figures(results: list[Result]) -> list[str]:
    return [
        f"{mean(each['score'] for each in results):.3f}",
        ", ".join(f"{each['score']:.3f}" for each in results),
        f"{mean(each['n_features'] for each in results):.1f}",
        f"{max(each['correlation'] for each in results):.3f}",
        f"{mean(each['loading'] + each['cpu'] for each in results):.1f}",
        f"{max(each['peak'] for each in results) / 1e6:,.0f}",
    ]


def baseline_figures(name: str) -> list[str]:
    arguments = (name, DATA.resolve() / TASKS[name].dataset, TASKS[name].metric)
    result = measure(peer_python("lightgbm"), "benchmarks.baselines.run", *arguments, threads=1)
    return [f"{result['score']:.3f}", str(result["n_features"]), f"{result['cpu']:.1f}", f"{result['peak'] / 1e6:,.0f}"]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--learner", choices=LEARNERS, default="boosting")
    parser.add_argument("--seeds", type=positive, default=3)
    parser.add_argument("--release", action="store_true", help="score the release too, in an environment of its own")
    parser.add_argument(
        "--baseline", action="store_true", help="add the model-written baselines, mostly SQL and LightGBM"
    )
    options = parser.parse_args(arguments)
    failures: list[str] = []
    sizes: dict[str, list[float]] = {}
    header("Task", "Metric", "Code", *TITLES, *BASELINE_TITLES * options.baseline)
    for name in options.tasks:
        metric = TASKS[name].metric
        if metric == "MAE" and options.learner not in REGRESSORS:
            continue
        baseline = [""] * len(BASELINE_TITLES) * options.baseline
        if options.baseline and name in WITH_A_BASELINE:
            try:
                baseline = baseline_figures(name)
            except RunFailed as error:
                failures.append(f"The baseline on {name}: {error}.")
        for code in ("current", "release") if options.release else ("current",):
            try:
                results = run_seeds(name, options.learner, options.seeds, code == "release")
            except RunFailed as error:
                failures.append(f"The {code} code on {name}: {error}.")
                continue
            sizes.setdefault(code, []).append(mean(each["n_features"] for each in results))
            row(name, metric, code, *figures(results), *baseline)
    for code, counts in sizes.items():
        print(f"\nThe median number of features over the tasks, for the {code} code: {median(counts):.1f}")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
