"""Load New York's flights of 2013, with the late arrival task, from Parquet files."""

from pathlib import Path

from loaders.command import run
from loaders.parquet import load_parquet

ROWS = {
    "tables/airlines": 16,
    "tables/airports": 1_458,
    "tables/planes": 3_322,
    "tables/weather": 26_115,
    "tables/flights": 336_776,
    "tasks/late_arrival": 327_346,
}


def load(raw: Path, out: Path, *, overwrite: bool = False) -> None:
    load_parquet("nycflights13", ROWS, raw, out, overwrite)


if __name__ == "__main__":
    run(load, __doc__)
