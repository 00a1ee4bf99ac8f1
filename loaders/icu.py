"""Load the intensive care stays of the PhysioNet Challenge 2012, from Parquet files."""

from pathlib import Path

from loaders.command import run
from loaders.parquet import load_parquet

ROWS = {"tables/stay": 12_000, "tables/measurement": 5_223_415}


def load(raw: Path, out: Path, *, overwrite: bool = False) -> None:
    load_parquet("icu", ROWS, raw, out, overwrite)


if __name__ == "__main__":
    run(load, __doc__)
