"""Times `sqlrel --help` against a bare import of Typer: `python -m benchmarks.startup`."""

import argparse
import statistics
import subprocess
import sys
import time

from benchmarks.markdown import header, row
from benchmarks.shops import positive

COMMANDS = {'`python -c "import typer"`': ["-c", "import typer"], "`sqlrel --help`": ["-m", "sqlrel", "--help"]}


def seconds(arguments: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=positive, default=20)
    # The commands take turns, so that a busy machine slows them alike. The first turn only warms up.
    turns = [[seconds(each) for each in COMMANDS.values()] for _ in range(parser.parse_args().repeats + 1)]
    bare, ours = (statistics.median(times) for times in zip(*turns[1:], strict=True))
    header(*(f"{name}, ms" for name in COMMANDS), "Ratio")
    row(f"{bare * 1000:.0f}", f"{ours * 1000:.0f}", f"{ours / bare:.1f}")


if __name__ == "__main__":
    main()
