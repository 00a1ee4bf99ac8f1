"""Load UCI's Online Retail invoices, with the demand task, from Parquet files."""

from pathlib import Path

from loaders.command import run
from loaders.parquet import load_parquet
from loaders.retail import TABLES

ROWS = {**TABLES, "more/demand": 26_576}


def load(raw: Path, out: Path, *, overwrite: bool = False) -> None:
    load_parquet("retail-demand", ROWS, raw, out, overwrite)


if __name__ == "__main__":
    run(load, __doc__)
