"""The public tasks, and their fixed splits."""

import os
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from sklearn import metrics

import sqlrel

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("SQLREL_DATA", ROOT.parent / "shared" / "data"))

METRICS = {
    "mutagenesis": "accuracy",
    "carcinogenesis": "accuracy",
    "dsstox": "accuracy",
    "financial": "AUC",
    "driver-dnf": "AUC",
    "driver-top3": "AUC",
    "driver-position": "MAE",
}


@dataclass(frozen=True)
class PublicTask:
    task: sqlrel.Task
    X: pd.DataFrame
    y: pd.Series
    metric: str
    splits: list[tuple[np.ndarray, np.ndarray]]  # masks of training and test examples

    def score(self, model: object, rows: np.ndarray, metric: str | None = None) -> float:
        X, y = self.X[rows], self.y[rows]
        match metric or self.metric:
            case "accuracy":
                return metrics.accuracy_score(y, model.predict(X))
            case "AUC":
                return metrics.roc_auc_score(y, model.predict_proba(X)[:, 1])
        return metrics.mean_absolute_error(y, model.predict(X))

    def test_score(self, model: object, metric: str | None = None) -> float:
        """The mean over the splits, each fitted anew."""
        return float(np.mean([self.score(model.fit(self.X[a], self.y[a]), b, metric) for a, b in self.splits]))


def open_task(name: str, threads: int | None = None) -> PublicTask:
    warnings.simplefilter("ignore", sqlrel.SqlrelWarning)
    if not DATA.is_dir():
        raise SystemExit(f"There is no data folder {DATA}. Set SQLREL_DATA; docs/datasets.md says what it holds.")
    if name.startswith("driver-"):
        task = _f1_task(name, threads)
        X, y = task.examples()
        return PublicTask(
            task, X, y, METRICS[name], [((X.split == "train").to_numpy(), (X.split == "test").to_numpy())]
        )
    task = sqlrel.Task(sqlrel.connect(DATA / name / "tables", ROOT / "schemas" / f"{name}.toml", threads=threads))
    X, y = task.examples()
    folds = pd.read_csv(DATA / name / "folds.csv")
    fold = X[[folds.columns[0]]].merge(folds, how="left")["fold"].to_numpy()
    return PublicTask(task, X, y, METRICS[name], [(fold != k, fold == k) for k in np.unique(fold)])


def _f1_task(name: str, threads: int | None) -> sqlrel.Task:
    files = [*(DATA / "f1" / "tables").glob("*.parquet"), *(DATA / "f1" / "tasks").glob("*.parquet")]
    frames = {file.stem: pq.read_table(file) for file in files}
    text = (ROOT / "schemas" / "f1.toml").read_text().replace("]\nskip = true", "]")
    for other in (each for each in METRICS if each.startswith("driver-") and each != name):
        text = text.replace(f"[tables.{other}]", f"[tables.{other}]\nskip = true")
    with tempfile.TemporaryDirectory() as folder:
        (schema := Path(folder, "f1.toml")).write_text(text)
        return sqlrel.Task(sqlrel.connect(frames, schema, threads=threads), name)
