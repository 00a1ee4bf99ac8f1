"""Synthetic shops of any size, generated once and kept: `python -m benchmarks.shops --customers 250000 ...`."""

import argparse
import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa

import sqlrel
from benchmarks.tasks import ROOT, PublicTask
from examples.shop import generate_batches, generate_raw_shop, write_shop

FOLDER = Path(os.environ.get("SQLREL_SHOPS", ROOT / "build" / "shops"))

_PURCHASES_PER_BATCH = 4_000_000
# The same at every size, so that the planted rule holds for about half of the examples.
_LATE_PURCHASES_PER_CUSTOMER = 15
_RAW_CUSTOMERS_PER_BATCH = 100_000


def _kept(name: str, batches: Iterable[dict[str, pa.Table]]) -> tuple[Path, Path]:
    """The database and its schema file, generated unless they exist."""
    files = FOLDER / name / "shop.duckdb", FOLDER / name / "shop.toml"
    return files if all(file.exists() for file in files) else write_shop(FOLDER / name, batches)


def _opened(
    files: tuple[Path, Path],
    threads: int | None,
    memory_limit: str | None,
    is_held_out: Callable[[pd.DataFrame], pd.Series],
) -> PublicTask:
    warnings.simplefilter("ignore", sqlrel.SqlrelWarning)
    task = sqlrel.Task(sqlrel.connect(*files, threads=threads, memory_limit=memory_limit))
    X, y = task.examples()
    held_out = is_held_out(X).to_numpy()
    return PublicTask(task, X, y, "AUC", [(~held_out, held_out)])


@dataclass(frozen=True)
class Shop:
    customers: int
    purchases: int  # per customer, on average
    cutoffs: int = 1  # per customer
    seed: int = 0

    def __str__(self) -> str:
        return f"{self.customers * self.cutoffs:,} examples over {self.customers * self.purchases:,} purchases"

    def files(self) -> tuple[Path, Path]:
        batches = generate_batches(
            self.customers,
            batch_size=max(1, _PURCHASES_PER_BATCH // self.purchases),
            seed=self.seed,
            purchases_per_customer=self.purchases,
            n_cutoffs=self.cutoffs,
            late_share=min(0.5, _LATE_PURCHASES_PER_CUSTOMER / self.purchases),
        )
        return _kept(f"{self.customers}x{self.purchases}x{self.cutoffs}-seed{self.seed}", batches)

    def open(self, threads: int | None = None, memory_limit: str | None = None) -> PublicTask:
        """Every tenth customer is held out, with all of that customer's cutoffs."""
        return _opened(self.files(), threads, memory_limit, lambda X: X.customer_id % 10 == 0)


@dataclass(frozen=True)
class RawShop:
    """It has no table of labels. Its schema file asks who will stop buying."""

    customers: int

    def __str__(self) -> str:
        return f"A question about {self.customers:,} customers"

    def files(self) -> tuple[Path, Path]:
        batches = generate_batches(self.customers, _RAW_CUSTOMERS_PER_BATCH, generate=generate_raw_shop)
        return _kept(f"{self.customers}-raw", batches)

    def open(self, threads: int | None = None, memory_limit: str | None = None) -> PublicTask:
        """The last cutoff is held out."""
        return _opened(self.files(), threads, memory_limit, lambda X: X.cutoff == X.cutoff.max())


MEDIUM = Shop(customers=20_000, purchases=75)
LARGE = Shop(customers=250_000, purchases=400, cutoffs=4)
LARGE_RAW = RawShop(customers=3_300_000)  # 94M purchases


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def add_size_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--customers", type=positive, default=LARGE.customers)
    parser.add_argument("--purchases", type=positive, default=LARGE.purchases, help="per customer, on average")
    parser.add_argument("--cutoffs", type=positive, default=LARGE.cutoffs, help="per customer")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_size_options(parser)
    parser.add_argument("--seed", type=int, default=0)
    print(*Shop(**vars(parser.parse_args())).files(), sep="\n")


if __name__ == "__main__":
    main()
