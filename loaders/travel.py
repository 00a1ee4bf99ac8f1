"""Load travel.stackexchange.com, with the engagement and closed tasks, from Parquet files."""

from pathlib import Path

from loaders.command import run
from loaders.parquet import load_parquet

ROWS = {
    "tables/users": 44_203,
    "tables/posts": 72_181,
    "tables/comments": 157_989,
    "tables/votes": 566_062,
    "tables/badges": 108_812,
    "tables/post_links": 15_644,
    "tasks/engagement": 153_399,
    "tasks/closed": 24_485,
}


def load(raw: Path, out: Path, *, overwrite: bool = False) -> None:
    load_parquet("travel", ROWS, raw, out, overwrite)


if __name__ == "__main__":
    run(load, __doc__)
