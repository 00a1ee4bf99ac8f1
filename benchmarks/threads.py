"""How much sooner a fit ends with a second thread: `python -m benchmarks.threads`."""

import argparse
from dataclasses import asdict
from statistics import median

from benchmarks.contestant import LEARNERS
from benchmarks.markdown import header, row
from benchmarks.processes import measure_sqlrel
from benchmarks.shops import Shop, positive


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=["boosting"])
    parser.add_argument("--customers", type=positive, default=25_000, help="with 400 purchases and 4 cutoffs")
    parser.add_argument("--repeats", type=positive, default=5, help="of each run, in turn; the median is given")
    options = parser.parse_args()
    shop = Shop(options.customers, purchases=400, cutoffs=4)
    shop.files()
    print(f"One and two threads on {shop}.")
    header("Learner", "Wall s, one thread", "Wall s, two threads", "Speed-up")
    for learner in options.learners:
        threads = (1, 2) * options.repeats
        seconds = [measure_sqlrel(n, task=asdict(shop), learner=learner, profile=False)["wall"] for n in threads]
        one, two = median(seconds[::2]), median(seconds[1::2])
        row(learner, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}")


if __name__ == "__main__":
    main()
