"""Runs sqlrel beside featuretools + LightGBM, Khiops and re3py on the same tasks: `python -m benchmarks.speed`."""

import argparse
import shutil
import sys
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import prejoined
from benchmarks.contestant import TaskName, open_named
from benchmarks.markdown import header, row
from benchmarks.processes import Result, RunFailed, measure, measure_sqlrel, peer_python
from benchmarks.shops import MEDIUM, Shop, positive
from benchmarks.tasks import DATA, TASKS
from benchmarks.time_split import PARTS

SYSTEMS = ("sqlrel", "khiops", "featuretools", "featuretools-filtered", "re3py")


@dataclass(frozen=True)
class Race:
    task: TaskName
    star: prejoined.Star | None  # the peers that take pre-joined tables run where there is one, and re3py elsewhere
    n_splits: int | None = None
    learner: str = "boosting"
    options: dict[str, Any] = field(default_factory=dict)

    def takes(self, system: str) -> bool:
        return system == "sqlrel" or (system == "re3py") == (self.star is None)


RACES = {
    "driver-dnf": Race("driver-dnf", prejoined.F1),
    "retail-churn": Race("retail-churn", prejoined.RETAIL),
    "shop": Race(asdict(MEDIUM), prejoined.SHOP),
    "financial-one-fold": Race("financial", prejoined.FINANCIAL, n_splits=1),
    "financial": Race("financial", prejoined.FINANCIAL),
    "mutagenesis": Race("mutagenesis", None, learner="forest", options={"n_estimators": 33}),
}


def prepare(race: Race, folder: Path) -> None:
    """Writes the peers' input, which no one's time includes."""
    public = open_named(race.task, race.n_splits)
    if isinstance(race.task, str):
        source = DATA / TASKS[race.task].dataset / "tables"
    else:
        source, _ = Shop(**race.task).files()
    if race.star:
        prejoined.write_star(race.star, public, source, folder)
    else:
        for file in source.glob("*.parquet"):
            pd.read_parquet(file).to_csv(folder / f"{file.stem}.csv", index=False)
        shutil.copy(source.parent / "folds.csv", folder)


def run(system: str, race: Race, folder: Path, threads: int) -> Result:
    if system == "sqlrel":
        if not isinstance(race.task, str):
            Shop(**race.task).files()  # here, so that generating it adds nothing to the peak
        job = {"task": race.task, "learner": race.learner, "n_splits": race.n_splits, "options": race.options}
        return measure_sqlrel(threads, **job)
    if not any(folder.iterdir()):
        prepare(race, folder)
    peer = system.removesuffix("-filtered")
    arguments = {
        "khiops": [],
        "featuretools": [threads, "real-cutoffs"],
        "featuretools-filtered": [threads, "filtered"],
        "re3py": [race.options.get("n_estimators")],
    }
    return measure(peer_python(peer), f"benchmarks.peers.{peer}", folder, *arguments[system], threads=threads)


def show_parts(results: dict[tuple[str, str], Result]) -> None:
    if ours := {name: result for (name, system), result in results.items() if system == "sqlrel"}:
        header("sqlrel on", "Queries", *(part[0].upper() + part[1:] for part in PARTS))
        for name, result in ours.items():
            row(name, result["queries"], *(f"{result['parts'][part] / result['cpu']:.0%}" for part in PARTS))
    if theirs := {key: result for key, result in results.items() if key[1] != "sqlrel" and result["parts"]}:
        header("Task", "Peer", "CPU s by part")
        for key, result in theirs.items():
            row(*key, ", ".join(f"{part} {seconds:.1f}" for part, seconds in result["parts"].items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=RACES, default=list(RACES))
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=SYSTEMS)
    parser.add_argument("--threads", type=positive, default=1, help="for sqlrel and LightGBM; the rest use one")
    options = parser.parse_args()
    results: dict[tuple[str, str], Result] = {}
    failures = []
    header("Task", "System", "Score", "CPU s", "Wall s", "Peak MB", "CPU over sqlrel's")
    for name in options.tasks:
        race = RACES[name]
        with tempfile.TemporaryDirectory() as folder:
            for system in (each for each in SYSTEMS if each in options.systems and race.takes(each)):
                try:
                    result = run(system, race, Path(folder), options.threads)
                except RunFailed as error:
                    failures.append(f"{system} on {name}: {error}.")
                    continue
                costs = (f"{result['cpu']:.1f}", f"{result['wall']:.1f}", f"{result['peak'] / 1e6:,.0f}")
                ours = results.get((name, "sqlrel"))
                row(
                    name, system, f"{result['score']:.3f}", *costs, f"{result['cpu'] / ours['cpu']:.1f}" if ours else ""
                )
                results[name, system] = result
    show_parts(results)
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
