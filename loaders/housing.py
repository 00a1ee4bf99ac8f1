"""Load the house sales of Texas cities, with their task, from Parquet files."""

from pathlib import Path

from loaders.command import run
from loaders.parquet import load_parquet

ROWS = {"tables/city": 46, "tables/market": 8_034, "tasks/examples": 7_344}


def load(raw: Path, out: Path, *, overwrite: bool = False) -> None:
    load_parquet("housing", ROWS, raw, out, overwrite)


if __name__ == "__main__":
    run(load, __doc__)
