"""What a sample model gives on its synthetic database, in the form that `samples/outputs-20d1b2d.json` records."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

import sqlrel

SAMPLES = Path(__file__).parent / "samples"
_N_ROWS = 6


@contextmanager
def opened(name: str, setting: dict[str, Any], scratch: Path) -> Iterator[tuple[Any, Any]]:
    """The model, and a connection to the database that it is bound to."""
    file = scratch / "sample.sqlite"
    is_sqlite = setting.get("engine") == "sqlite"
    with closing(sqlite3.connect(file) if is_sqlite else duckdb.connect()) as connection:
        (connection.executescript if is_sqlite else connection.execute)((SAMPLES / setting["database"]).read_text())
        schema = SAMPLES / setting["schema"] if "schema" in setting else None
        db = sqlrel.connect(file if is_sqlite else connection, schema)
        yield sqlrel.load(SAMPLES / f"{name}.json", db), connection


def python_outputs(model: Any) -> dict[str, dict[str, Any]]:
    X, _ = model.task.examples()
    X = X.sort_values(list(X.columns))
    methods = (method for method in ("transform", "predict", "predict_proba") if hasattr(model, method))
    return {method: _digest(pd.DataFrame(getattr(model, method)(X))) for method in methods}


def view_outputs(model: Any, connection: Any, cutoff: str | None) -> dict[str, dict[str, Any]]:
    found = {}
    for view in model.create_views(cutoff=cutoff):
        result = connection.execute(f"SELECT * FROM {view}")
        names = [column[0] for column in result.description]
        rows = pd.DataFrame(result.fetchall(), columns=names)
        found[view] = {"columns": names, **_digest(rows.sort_values(names))}
    return found


def _digest(rows: pd.DataFrame) -> dict[str, Any]:
    """A few rows stand for the order, and each column's totals for the values of all the others."""
    rows = rows.apply(_comparable)
    few = rows.iloc[:: max(len(rows) // _N_ROWS, 1)][:_N_ROWS]
    return {
        "n_rows": len(rows),
        "rows": few.astype(object).where(few.notna(), None).to_numpy().tolist(),
        "n_known": rows.count().tolist(),
        "totals": [_total(column) for _, column in rows.items()],
    }


def _comparable(column: pd.Series) -> pd.Series:
    is_number = pd.api.types.infer_dtype(column) not in ("string", "date", "datetime", "datetime64")
    return column.astype(float) if is_number else column.map(str, na_action="ignore")


def _total(column: pd.Series) -> float | str:
    if column.dtype == float:
        return float(column.sum())
    return ", ".join(f"{value}: {n}" for value, n in sorted(column.value_counts().items())[:20])
