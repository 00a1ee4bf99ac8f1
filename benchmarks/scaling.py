"""How time grows with the data, and falls with a second thread, for every learner: `python -m benchmarks.scaling`."""

import argparse
from dataclasses import asdict, replace

from benchmarks.contestant import LEARNERS
from benchmarks.markdown import header, row
from benchmarks.processes import Result, measure_sqlrel
from benchmarks.shops import Shop, positive

PURCHASES = 40


def run(shop: Shop, learner: str, threads: int = 1) -> Result:
    shop.files()
    return measure_sqlrel(threads, task=asdict(shop), learner=learner, profile=False)


def show_growth(base: Shop, learners: list[str]) -> None:
    larger = {
        "rows": replace(base, purchases=10 * base.purchases),
        "examples, with their rows": replace(base, customers=10 * base.customers),
        "cutoffs per customer": replace(base, cutoffs=10 * base.cutoffs),
    }
    print(f"\nThe base is {base}, on one thread.")
    header("Learner", "Ten times the", "Base CPU s", "CPU s", "AUC", "Ratio")
    for learner in learners:
        before = run(base, learner)["cpu"]
        for what, shop in larger.items():
            after = run(shop, learner)
            ratio = after["cpu"] / before
            figures = (f"{before:.1f}", f"{after['cpu']:.1f}", f"{after['score']:.3f}", f"{ratio:.1f}")
            row(learner, what, *figures)


def show_threads(shop: Shop, learners: list[str]) -> None:
    print(f"\nOne and two threads on {shop}.")
    header("Learner", "Wall s, one thread", "Wall s, two threads", "Speed-up")
    for learner in learners:
        one, two = (run(shop, learner, threads)["wall"] for threads in (1, 2))
        row(learner, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("growth", "threads"))
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, help="default: all for growth, boosting for threads")
    parser.add_argument("--customers", type=positive, default=2_000, help="in the base shop")
    parser.add_argument("--thread-customers", type=positive, default=25_000, help="with 400 purchases and 4 cutoffs")
    options = parser.parse_args()
    if options.only != "threads":
        show_growth(Shop(options.customers, PURCHASES), options.learners or list(LEARNERS))
    if options.only != "growth":
        show_threads(Shop(options.thread_customers, purchases=400, cutoffs=4), options.learners or ["boosting"])


if __name__ == "__main__":
    main()
