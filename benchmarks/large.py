"""Learns and scores a shop of 100M rows and 1M examples under a memory limit: `python -m benchmarks.large`."""

import argparse
import json
import sys
from dataclasses import asdict

import duckdb
from sklearn.metrics import accuracy_score, roc_auc_score

from benchmarks.contestant import LEARNERS, make_model
from benchmarks.markdown import header, row
from benchmarks.meter import hand_back, timing
from benchmarks.processes import RunFailed, measure, peer_python
from benchmarks.shops import LARGE_RAW, RawShop, Shop, add_size_options, positive
from examples.shop import PLANTED_RULE, WINDOW_DAYS
from sqlrel.language.terms import Age, Aggregate, Field, Test, Value


def is_planted(feature: Value) -> bool:
    """Whether it is the very count that the rule tests."""
    planted = {Test(Field("delivery"), "=", "late"), Test(Age("bought_on"), "within", WINDOW_DAYS)}
    return (
        isinstance(feature, Aggregate)
        and feature.function in ("count", "instances")
        and [step.target for step in feature.path] == ["customer", "purchase"]
        and {condition.test for condition in feature.conditions} == planted
    )


def learn_and_score(shop: dict[str, int], question: bool, learner: str, threads: int, memory_limit: str) -> None:
    with timing() as cost:
        with timing() as connecting:
            public = (RawShop if question else Shop)(**shop).open(threads, memory_limit)
        [(train, test)] = public.splits
        with timing() as fitting:
            model = make_model(learner, public.task).fit(public.X[train], public.y[train])
        with timing() as scoring:
            risk = model.predict_proba(public.X)[:, 1]
    best = model.features_[model.feature_importances_.argmax()]
    hand_back(
        roc_auc_score(public.y[test], risk[test]),
        cost,
        accuracy=accuracy_score(public.y[test], risk[test] > 0.5),
        n_examples=len(risk),
        steps={
            "connect and list the examples": connecting.wall,
            "fit": fitting.wall,
            "score all examples": scoring.wall,
        },
        best=str(best),
        found=is_planted(best),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_size_options(parser)
    parser.add_argument("--question", action="store_true", help="learn from raw tables, in place of prepared labels")
    parser.add_argument("--raw-customers", type=positive, default=LARGE_RAW.customers, help="with --question")
    parser.add_argument("--learner", choices=LEARNERS, default="boosting")
    parser.add_argument("--threads", type=positive, default=2)
    parser.add_argument("--memory-limit", default="4GB")
    parser.add_argument("--release", action="store_true", help="measure the release, which cannot take --question")
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)  # marks the measured process
    options = parser.parse_args()
    if options.job:
        learn_and_score(**options.job)
        return
    prepared = Shop(options.customers, options.purchases, options.cutoffs)
    shop = RawShop(options.raw_customers) if options.question else prepared
    with duckdb.connect(shop.files()[0], read_only=True) as connection:
        n_purchases = len(connection.table("purchase"))
    passed_on = ("question", "learner", "threads", "memory_limit")
    job = {"shop": asdict(shop), **{name: vars(options)[name] for name in passed_on}}
    try:
        python = peer_python("release") if options.release else sys.executable
        result = measure(python, "benchmarks.large", "--job", json.dumps(job), threads=options.threads)
    except RunFailed as error:
        sys.exit(f"{error}.")
    minutes, gigabytes = result["wall"] / 60, result["peak"] / 1e9
    print(f"{shop}, with {options.learner}, {options.threads} threads and memory_limit={options.memory_limit}.")
    header("Measure", "Result")
    row("Purchases and examples", f"{n_purchases:,}, {result['n_examples']:,}")
    row("Wall minutes", f"{minutes:.1f}")
    row("Wall seconds by step", ", ".join(f"{step} {seconds:.0f}" for step, seconds in result["steps"].items()))
    row("CPU minutes", f"{result['cpu'] / 60:.1f}")
    row("Peak resident GB", f"{gigabytes:.2f}")
    row("Held-out AUC", f"{result['score']:.3f}")
    row("Held-out accuracy, where the noise allows about .95", f"{result['accuracy']:.3f}")
    row("Most important feature", result["best"])
    row(f"It is the count in the planted rule, {PLANTED_RULE}", "yes" if result["found"] else "no")


if __name__ == "__main__":
    main()
