"""Load UCI's Online Retail invoices, with the churn and spend tasks, from Parquet files."""

from pathlib import Path

from loaders.command import run
from loaders.parquet import load_parquet

TABLES = {"tables/customer": 4_372, "tables/product": 4_070, "tables/invoice": 25_900, "tables/line": 541_909}
ROWS = {**TABLES, "tasks/churn": 18_325, "tasks/spend": 18_325}


def load(raw: Path, out: Path, *, overwrite: bool = False) -> None:
    load_parquet("retail", ROWS, raw, out, overwrite)


if __name__ == "__main__":
    run(load, __doc__)
