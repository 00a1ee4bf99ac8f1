"""The cost of the leak audit beside that of a default fit: `python -m benchmarks.audit`."""

import argparse
import warnings

import numpy as np
import pandas as pd

import sqlrel
from benchmarks.markdown import header, row
from benchmarks.meter import timing
from benchmarks.tasks import TASKS, open_task
from sqlrel.checks.audit import audit_task
from sqlrel.schema.file import TaskSettings
from sqlrel.task.definition import define

WIDE = {"1,000 columns on the entity": "member", "1,000 columns on its rows": "sale"}


def wide_task(holder: str) -> sqlrel.Task:
    """Synthetic: 3,000 members with 30,000 sales."""
    random, start = np.random.default_rng(0), pd.Timestamp("2023-01-01")
    buyers, days = random.integers(0, 3000, 30_000), random.integers(0, 400, 30_000)
    is_busy = np.bincount(buyers[days < 300], minlength=3000) + random.normal(size=3000) > 8
    tables = {
        "member": pd.DataFrame({"member_id": range(3000), "as_of": start + pd.Timedelta(days=300), "busy": is_busy}),
        "sale": pd.DataFrame({"member_id": buyers, "sold_on": start + pd.to_timedelta(days, unit="D")}),
    }
    numbers = pd.DataFrame(random.normal(size=(len(tables[holder]), 1000)).round(2)).add_prefix("x")
    tables[holder] = tables[holder].join(numbers)
    return sqlrel.Task(sqlrel.connect(tables, threads=1), "member", "busy", "as_of")


def costs(task: sqlrel.Task, X: pd.DataFrame, y: pd.Series) -> tuple[float, float]:
    problem = define(task.db, TaskSettings(task.table, task.target, task.cutoff))
    with task.db.engine.session() as session, timing() as audit:
        audit_task(session, problem, task.db.settings)
    kind = sqlrel.BoostedTreesRegressor if task.is_regression(y) else sqlrel.BoostedTreesClassifier
    with timing() as fit:
        kind(task, random_state=0).fit(X, y)
    return audit.cpu, fit.cpu


def measure(name: str) -> tuple[float, float]:
    if name in WIDE:
        return costs(task := wide_task(WIDE[name]), *task.examples())
    public = open_task(name, threads=1)
    training = public.splits[0][0]
    return costs(public.task, public.X[training], public.y[training])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=[*TASKS, *WIDE], default=[*TASKS, *WIDE], metavar="TASK")
    names = parser.parse_args().tasks
    warnings.simplefilter("ignore", sqlrel.SqlrelWarning)
    measure(names[0])  # loads the kernels
    header("Task", "Audit, CPU s", "Fit, CPU s", "Ratio")
    for name in names:
        audit, fit = measure(name)
        row(name, f"{audit:.2f}", f"{fit:.1f}", f"{audit / fit:.2f}")


if __name__ == "__main__":
    main()
