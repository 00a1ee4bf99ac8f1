"""The CPU time of all that users call, as whole processes on one thread: `python -m benchmarks.interfaces`.

Each call runs on a synthetic input, and then on ten times its rows, columns, tables and classes.
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

from benchmarks.fleet import Fleet
from benchmarks.markdown import header, row
from benchmarks.meter import Cost, timing
from benchmarks.processes import THREAD_VARIABLES, RunFailed
from benchmarks.shops import positive
from benchmarks.tasks import ROOT

GROWTHS = {"rows": "machines", "columns": "columns", "tables": "tables", "classes": "classes"}

_THREADS = "N_THREADS"  # filled in for each run
_SOURCE = f"fleet.duckdb --threads {_THREADS}"
_TASK = f"{_SOURCE} --table service --target state --cutoff due_on --horizon '60 days'"
_MODEL, _LATER = f"model.json {_SOURCE}", f"model.json later.duckdb --threads {_THREADS}"
_CONNECT = f"import sqlrel; db = sqlrel.connect('fleet.duckdb', threads={_THREADS})"
_FIT = f"{_CONNECT}; task = sqlrel.Task(db, 'service', 'state', 'due_on', horizon='60 days')"
_LOAD = f"{_CONNECT}; model = sqlrel.load('model.json', db); X, y = model.task.examples()"
_READ_VIEW = """import duckdb, pathlib
connection = duckdb.connect('views.duckdb', config={'threads': 1})
connection.execute(pathlib.Path('views.sql').read_text())
connection.execute('SELECT * FROM sqlrel_predictions').fetchall()"""


def _command(line: str) -> list[str]:
    return ["-m", "sqlrel", *shlex.split(line)]


CALLS = {
    "--help": _command("--help"),
    "connect()": ["-c", _CONNECT],
    "fit()": ["-c", f"{_FIT}; sqlrel.BoostedTreesClassifier(task, random_state=0).fit(*task.examples())"],
    "inspect": _command(f"inspect {_SOURCE}"),
    "examples": _command(f"examples {_TASK}"),
    "learn": _command(f"learn {_TASK} --out model.json"),
    "learn --report": _command(f"learn {_TASK} --report report.html"),
    "learn --threshold": _command(f"learn {_TASK} --threshold recall=0.8"),
    "evaluate": _command(f"evaluate {_TASK}"),
    "mine": _command(f"mine {_TASK}"),
    "predict": _command(f"predict {_MODEL} --out scores.csv"),
    "predict --reasons": _command(f"predict {_MODEL} --top 100 --reasons 3"),
    "predict() of one row": ["-c", f"{_LOAD}; model.predict(X[:1])"],
    "explain": _command(f"explain {_MODEL} --example 7,2023-12-27"),
    "summarize": _command(f"summarize {_MODEL}"),
    "report": _command(f"report {_MODEL}"),
    "export": _command("export model.json --out views.sql"),
    "predictions view": ["-c", _READ_VIEW],
    "monitor": _command(f"monitor {_LATER}"),
    "retrain": _command(f"retrain {_LATER} --out again.json"),
}
_READS_NO_DATA, _NEEDS_TWO_CLASSES = "--help", "learn --threshold"
_COMPILING = ("fit()", "predict")
_ALARM_STATUS = 3


def run(call: str, folder: Path, threads: int = 1, **variables: str) -> Cost:
    installed = {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""}  # an installed package has its bytecode
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, "1") | installed | variables
    arguments = [each.replace(_THREADS, str(threads)) for each in CALLS[call]]
    with timing() as cost:
        ended = subprocess.run(
            [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
        )
    if ended.returncode not in (0, _ALARM_STATUS):
        raise RunFailed(f"{call} ended with status {ended.returncode}:\n{ended.stderr}")
    return cost


def measure(fleet: Fleet, calls: list[str], folder: Path, is_base: bool) -> dict[str, float]:
    """The calls that make the model and its SQL run first, even if they were not asked for."""
    folder.mkdir()
    fleet.write(folder / "fleet.duckdb")
    fleet.write(folder / "later.duckdb", is_later=True)
    shutil.copy(folder / "fleet.duckdb", folder / "views.duckdb")
    if is_base:  # so that no measured call compiles
        run("learn --report", folder)
    needed = ["learn"] * any("model.json" in " ".join(CALLS[call]) or call == "predictions view" for call in calls)
    needed += ["export"] * ("predictions view" in calls)
    skipped = [_READS_NO_DATA] * (not is_base) + [_NEEDS_TWO_CLASSES] * (fleet.classes != 2)
    return {call: run(call, folder).cpu for call in dict.fromkeys(needed + calls) if call not in skipped}


def show_growth(calls: list[str], base: dict[str, float], grown: dict[str, dict[str, float]]) -> None:
    header("Call", "CPU s", *(f"Ten times the {what}" for what in grown))
    for call in calls:
        ratios = (f"{each[call] / base[call]:.1f}" if call in each else "" for each in grown.values())
        row(f"`{call}`", f"{base[call]:.2f}", *ratios)


def show_learning(inputs: dict[str, dict[str, float]]) -> None:
    """`fit()` is a whole process too, so it is the fit plus start-up."""
    if "fit()" in (base := inputs["base"]) and (calls := [c for c in ("learn", "learn --report") if c in base]):
        header("As a multiple of `fit()`", *inputs)
        for call in calls:
            row(f"`{call}`", *(f"{each[call] / each['fit()']:.2f}" for each in inputs.values()))


def show_first_runs(calls: list[str], folder: Path) -> None:
    """In seconds on the clock, as a second core shares the compiling."""
    header("After installing", "Threads", "First run, s", "Second run, s")
    for call, threads in product(calls, (1, 2)):
        with tempfile.TemporaryDirectory() as cache:
            seconds = [run(call, folder, threads, NUMBA_CACHE_DIR=cache).wall for _ in range(2)]
        row(f"`{call}`", str(threads), *(f"{each:.1f}" for each in seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", nargs="+", default=[""], help=f"how their names start: {', '.join(CALLS)}")
    parser.add_argument("--grow", nargs="*", choices=GROWTHS, default=list(GROWTHS), help="with none, only the base")
    parser.add_argument("--machines", type=positive, default=Fleet.machines, help="in the base input")
    parser.add_argument("--first-run", action=argparse.BooleanOptionalAction, default=True, help="time compiling too")
    options = parser.parse_args()
    if not (calls := [call for call in CALLS if call.lstrip("-").startswith(tuple(options.calls))]):
        parser.error(f"no call starts with {' or '.join(options.calls)}")
    fleet = Fleet(options.machines)
    print(f"The base is {fleet}.", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        base, grown = measure(fleet, calls, Path(scratch, "base"), is_base=True), {}
        for what in options.grow:
            larger = replace(fleet, **{GROWTHS[what]: 10 * getattr(fleet, GROWTHS[what])})
            grown[what] = measure(larger, calls, Path(scratch, what), is_base=False)
        show_growth(calls, base, grown)
        show_learning({"base": base, **grown})
        if options.first_run and (compiling := [call for call in _COMPILING if call in base]):
            show_first_runs(compiling, Path(scratch, "base"))


if __name__ == "__main__":
    main()
