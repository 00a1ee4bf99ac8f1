"""How the time of a fit and prediction grows as synthetic histories double: `python -m benchmarks.histories`."""

import argparse
import warnings
from collections.abc import Callable

import sqlrel
from benchmarks import purchases
from benchmarks.contestant import LEARNERS, make_model, warm_timing
from benchmarks.markdown import header, row
from benchmarks.shops import positive
from benchmarks.tasks import PublicTask

# Each has a title, its first size, and the task of a size.
SERIES: dict[str, tuple[str, int, Callable[[int], PublicTask]]] = {
    "history": ("Purchases per customer, with 50 cutoffs", 200, lambda size: purchases.customers(size, 50)),
    "cutoffs": ("Cutoffs per customer, with 400 purchases", 12, lambda size: purchases.customers(400, size)),
    "shared": (
        "Purchases per store, with a fifth as many examples",
        2_500,
        lambda size: purchases.stores(size, size // 5),
    ),
}


def measure(public: PublicTask, learner: str) -> tuple[float, float]:
    """The AUC and the CPU seconds."""
    return warm_timing(lambda: public.test_score(make_model(learner, public.task)))


def show(series: str, learner: str, doublings: int) -> None:
    title, first, make_task = SERIES[series]
    header(title, "Examples", "AUC", "CPU s", "Ratio to the row above")
    before = None
    for size in (first << doubling for doubling in range(doublings + 1)):
        public = make_task(size)
        auc, seconds = measure(public, learner)
        row(
            f"{size:,}",
            f"{len(public.y):,}",
            f"{auc:.3f}",
            f"{seconds:.1f}",
            f"{seconds / before:.2f}" if before else "",
        )
        before = seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SERIES, default=list(SERIES))
    parser.add_argument("--learner", choices=LEARNERS, default="boosting")
    parser.add_argument("--doublings", type=positive, default=4)
    options = parser.parse_args()
    warnings.simplefilter("ignore", sqlrel.SqlrelWarning)
    measure(purchases.customers(50, 5), options.learner)  # loads the kernels
    for series in options.only:
        show(series, options.learner, options.doublings)


if __name__ == "__main__":
    main()
