"""Load the SiP tickets, with the task of their hours, from Parquet files."""

from pathlib import Path

from loaders.command import run
from loaders.parquet import load_parquet

ROWS = {
    "tables/staff": 56,
    "tables/projects": 20,
    "tables/components": 77,
    "tables/tickets": 10_266,
    "tables/work": 9_713,
    "tasks/examples": 7_195,
}


def load(raw: Path, out: Path, *, overwrite: bool = False) -> None:
    load_parquet("effort", ROWS, raw, out, overwrite)


if __name__ == "__main__":
    run(load, __doc__)
