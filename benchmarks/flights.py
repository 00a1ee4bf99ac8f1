"""sqlrel's defaults beside model-written SQL and LightGBM on nycflights13: `python -m benchmarks.flights`.

Each runs in a process of its own, on one thread. CPU time includes loading and prediction, but not compiling kernels.
"""

import argparse
import sys

from benchmarks.markdown import header, row
from benchmarks.processes import Result, RunFailed, measure, measure_sqlrel, peer_python
from benchmarks.tasks import DATA

BASELINE = "sql-lightgbm"
SYSTEMS = (BASELINE, "sqlrel")


def run(system: str) -> Result:
    if system == BASELINE:
        return measure(peer_python("lightgbm"), "benchmarks.peers.flights_sql", DATA / "nycflights13", threads=1)
    result = measure_sqlrel(task="nycflights13", profile=False)
    return result | {"cpu": result["loading"] + result["cpu"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    options = parser.parse_args()
    seconds: dict[str, float] = {}
    header("System", "AUC", "CPU s", "Peak MB", "CPU over the baseline's")
    for system in (each for each in SYSTEMS if each in options.systems):
        try:
            result = run(system)
        except RunFailed as error:
            sys.exit(f"{system}: {error}.")
        seconds[system] = result["cpu"]
        ratio = f"{seconds[system] / seconds[BASELINE]:.1f}" if BASELINE in seconds else ""
        row(system, f"{result['score']:.3f}", f"{result['cpu']:.1f}", f"{result['peak'] / 1e6:,.0f}", ratio)


if __name__ == "__main__":
    main()
