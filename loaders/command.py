"""The command line that every loader shares."""

import argparse
from collections.abc import Callable
from pathlib import Path

from loaders.rawfile import LoadError


def run(load: Callable[..., None], description: str | None, **file_options: str) -> None:
    """Call `load` with the command line's arguments. `file_options` gives the help of each further --NAME FILE."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("raw", type=Path, metavar="RAW_DIR", help="the folder of published files")
    parser.add_argument("out", type=Path, metavar="OUT.duckdb", help="the database to create")
    parser.add_argument("--overwrite", action="store_true", help="replace the database if it exists")
    for name, help_text in file_options.items():
        parser.add_argument(f"--{name}", type=Path, metavar="FILE", help=help_text)
    args = parser.parse_args()
    try:
        load(**vars(args))
    except LoadError as error:
        parser.exit(2, f"error: {error}\n")
    print(f"Wrote {args.out}")
