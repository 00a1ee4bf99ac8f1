"""A synthetic fleet of machines with their logs, in any number of rows, columns, tables and classes."""

from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

START, CUTOFF_DAYS = pd.Timestamp("2023-01-01"), (180, 240, 300, 360)
_LATER_CUTOFF_DAYS = (420, 480)
_ROWS_PER_MACHINE, _WINDOW_DAYS = 30, 90


@dataclass(frozen=True)
class Fleet:
    machines: int = 800
    columns: int = 6  # in each log, beside its keys and its time
    tables: int = 2  # of logs
    classes: int = 2

    def __str__(self) -> str:
        return (
            f"{self.machines * len(CUTOFF_DAYS):,} examples in {self.classes} classes, over {self.tables} tables of "
            f"{self.machines * _ROWS_PER_MACHINE:,} rows and {self.columns} columns"
        )

    def write(self, path: Path, is_later: bool = False) -> None:
        """With no key or link declared, so that `connect` has to find them. Later, more outcomes have settled."""
        random = np.random.default_rng(0)
        sites, ages = random.choice(list("abcdef"), self.machines), random.integers(1, 20, self.machines)
        machine = pd.DataFrame({"machine_id": range(self.machines), "site": sites, "age": ages})
        logs = [self._log(random) for _ in range(self.tables)]
        service = pd.concat(self._services(logs, machine, day, random) for day in CUTOFF_DAYS + _LATER_CUTOFF_DAYS)
        service["state"] = pd.qcut(service.pop("wear"), self.classes, labels=False).map("state {}".format)
        service = service if is_later else service[: self.machines * len(CUTOFF_DAYS)]
        tables = {"machine": machine, "service": service, **{f"log_{i}": log for i, log in enumerate(logs)}}
        with duckdb.connect(path) as connection:
            for name, frame in tables.items():
                connection.from_df(frame).create(name)

    def _log(self, random: np.random.Generator) -> pd.DataFrame:
        n = self.machines * _ROWS_PER_MACHINE
        times = START + pd.to_timedelta(random.integers(0, 540 * 86_400, n), unit="s")
        columns = {"machine_id": random.integers(0, self.machines, n), "logged_at": times}
        for i in range(self.columns):
            is_category = i % 3 == 2
            columns[f"reading_{i}"] = random.choice(list("uvwxy"), n) if is_category else random.gamma(2, 9, n).round(1)
        return pd.DataFrame(columns)

    def _services(
        self, logs: list[pd.DataFrame], machine: pd.DataFrame, day: int, random: np.random.Generator
    ) -> pd.DataFrame:
        """Wear follows the machine's age, a total in the first log, and a count of one kind of row in the last."""
        due = START + pd.Timedelta(days=day)
        since = due - pd.Timedelta(days=_WINDOW_DAYS)
        first, last = (log[log.logged_at.between(since, due, inclusive="left")] for log in (logs[0], logs[-1]))
        load = np.bincount(first.machine_id, first.reading_0, self.machines)
        faults = np.bincount(last.machine_id, last.reading_2 == "u", self.machines)
        wear = load / 60 + faults + machine.age / 8 + random.normal(size=self.machines)
        return pd.DataFrame({"machine_id": machine.machine_id, "due_on": due, "wear": wear})
