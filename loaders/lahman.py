"""Load eight tables of the Lahman baseball database, with the salary task, from Parquet files."""

from pathlib import Path

from loaders.command import run
from loaders.parquet import load_parquet

ROWS = {
    "tables/People": 21_271,
    "tables/Teams": 3_075,
    "tables/Salaries": 26_428,
    "tables/Batting": 115_450,
    "tables/Pitching": 52_344,
    "tables/Fielding": 153_656,
    "tables/AllstarFull": 5_655,
    "tables/AwardsPlayers": 12_632,
    "tasks/salary": 26_426,
}


def load(raw: Path, out: Path, *, overwrite: bool = False) -> None:
    load_parquet("lahman", ROWS, raw, out, overwrite)


if __name__ == "__main__":
    run(load, __doc__)
