"""Generates labels for 1M customers at 12 cutoffs over 100M purchases: `python -m benchmarks.labels`."""

import argparse
import json
import sys
from dataclasses import asdict
from datetime import date, timedelta

import duckdb

import sqlrel
from benchmarks.markdown import header, row
from benchmarks.meter import hand_back, timing
from benchmarks.processes import RunFailed, measure
from benchmarks.shops import Shop, positive

HORIZON_DAYS = 30
CUTOFFS = [date(2023, 4, 1) + timedelta(HORIZON_DAYS * n) for n in range(12)]


def generate(shop: dict[str, int], threads: int, memory_limit: str) -> None:
    db = sqlrel.connect(*Shop(**shop).files(), threads=threads, memory_limit=memory_limit)
    with timing() as cost:
        task = sqlrel.Task(db, "customer", "count(purchase.*) = 0", horizon=f"{HORIZON_DAYS} days", cutoffs=CUTOFFS)
        _, y = task.examples(sample=shop["customers"] * len(CUTOFFS))  # all, where the default is a million
    hand_back(y.mean(), cost, n_examples=len(y), n_positives=int(y.sum()))


def count_by_hand(shop: Shop, threads: int = 1, memory_limit: str = "1GB") -> int:
    """The positives, by a query that knows that these horizons do not overlap."""
    config = {"threads": str(threads), "memory_limit": memory_limit}
    with duckdb.connect(shop.files()[0], read_only=True, config=dict(config)) as connection:
        [(n_active,)] = connection.execute(
            """SELECT count(*) FROM (
                SELECT DISTINCT customer_id, (bought_on - $first) // $days FROM purchase
                WHERE bought_on >= $first AND bought_on < $end)""",
            {"first": CUTOFFS[0], "days": HORIZON_DAYS, "end": CUTOFFS[-1] + timedelta(HORIZON_DAYS)},
        ).fetchall()
    return shop.customers * len(CUTOFFS) - int(n_active)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=positive, default=1_000_000)
    parser.add_argument("--purchases", type=positive, default=100, help="per customer, on average")
    parser.add_argument("--threads", type=positive, default=2)
    parser.add_argument("--memory-limit", default="4GB")
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)  # marks the measured process
    options = parser.parse_args()
    if options.job:
        generate(**options.job)
        return
    shop, limits = Shop(options.customers, options.purchases), (options.threads, options.memory_limit)
    shop.files()
    job = {"shop": asdict(shop), "threads": options.threads, "memory_limit": options.memory_limit}
    try:
        result = measure(sys.executable, "benchmarks.labels", "--job", json.dumps(job), threads=options.threads)
    except RunFailed as error:
        sys.exit(f"{error}.")
    with timing() as by_hand:
        n_positives = count_by_hand(shop, *limits)
    print(f"{shop.customers * shop.purchases:,} purchases, {limits[0]} threads and memory_limit={limits[1]}.")
    header("Measure", "Result")
    row("Examples", f"{result['n_examples']:,}")
    row("Positives, and by a hand-written count", f"{result['n_positives']:,}, {n_positives:,}")
    row("Wall seconds", f"{result['wall']:.0f}")
    row("CPU time over the hand-written count's", f"{result['cpu'] / by_hand.cpu:.1f}")
    row("Peak resident GB", f"{result['peak'] / 1e9:.2f}")


if __name__ == "__main__":
    main()
