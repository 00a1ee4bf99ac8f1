"""Runs a baseline's SQL over a data set's Parquet files."""

from pathlib import Path

import duckdb
import pandas as pd


def query(folder: Path, sql: str, task: str | None = None, part: str = "tasks") -> pd.DataFrame:
    """Each table is a view under its own name, and the task's training and test rows are the view `example`."""
    with duckdb.connect(config={"threads": 1}) as connection:
        for file in folder.glob("tables/*.parquet"):
            connection.read_parquet(str(file)).create_view(file.stem)
        if task:
            examples = connection.read_parquet(str(folder / part / f"{task}.parquet"))
            examples.filter("split IN ('train', 'test')").create_view("example")
        connection.execute("CREATE MACRO days_between(a, b) AS (epoch(b) - epoch(a)) / 86400")
        return connection.sql(sql).df()
