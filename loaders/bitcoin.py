"""Load the ratings of the Bitcoin OTC market, with their task, from Parquet files."""

from pathlib import Path

from loaders.command import run
from loaders.parquet import load_parquet

ROWS = {"tables/users": 5_881, "tables/ratings": 35_592, "tasks/examples": 35_592}


def load(raw: Path, out: Path, *, overwrite: bool = False) -> None:
    load_parquet("bitcoin", ROWS, raw, out, overwrite)


if __name__ == "__main__":
    run(load, __doc__)
