"""Load Chicago's food inspections, with their task, from Parquet files."""

from pathlib import Path

from loaders.command import run
from loaders.parquet import load_parquet

ROWS = {
    "tables/zips": 60,
    "tables/establishments": 12_367,
    "tables/inspections": 27_600,
    "tables/violations": 113_168,
    "tasks/examples": 25_393,
}


def load(raw: Path, out: Path, *, overwrite: bool = False) -> None:
    load_parquet("inspections", ROWS, raw, out, overwrite)


if __name__ == "__main__":
    run(load, __doc__)
