"""Load CiteSeer's papers, words and citations, from Parquet files."""

from pathlib import Path

from loaders.command import run
from loaders.parquet import load_parquet

ROWS = {"tables/paper": 3_312, "tables/content": 105_165, "tables/citation": 4_536}


def load(raw: Path, out: Path, *, overwrite: bool = False) -> None:
    load_parquet("citeseer", ROWS, raw, out, overwrite)


if __name__ == "__main__":
    run(load, __doc__)
