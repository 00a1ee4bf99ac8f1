"""The public tasks, and their fixed splits."""

import os
import tempfile
import warnings
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from sklearn import metrics
from sklearn.base import clone

import sqlrel
from loaders.task_schema import task_schema

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("SQLREL_DATA", ROOT.parent / "shared" / "data"))


@dataclass(frozen=True)
class Source:
    dataset: str  # names its folder in DATA
    metric: str
    table: str | None = None  # the examples, if the data set keeps them apart
    part: str = "tasks"  # the folder that they are in
    schema: str | None = None  # its schema file, if that is not named after the data set

    def files(self) -> list[Path]:
        return [file for part in ("tables", self.part) for file in (DATA / self.dataset).glob(f"{part}/*.parquet")]


TASKS = {
    "mutagenesis": Source("mutagenesis", "accuracy"),
    "carcinogenesis": Source("carcinogenesis", "accuracy"),
    "dsstox": Source("dsstox", "accuracy"),
    "financial": Source("financial", "AUC"),
    "driver-dnf": Source("f1", "AUC", "driver-dnf"),
    "driver-top3": Source("f1", "AUC", "driver-top3"),
    "driver-position": Source("f1", "MAE", "driver-position"),
    "retail-churn": Source("retail", "AUC", "churn"),
    "retail-spend": Source("retail", "MAE", "spend"),
    "retail-demand": Source("retail", "MAE", "demand", part="more", schema="retail-demand"),
    "travel-engagement": Source("travel", "AUC", "engagement"),
    "travel-closed": Source("travel", "AUC", "closed"),
    "icu": Source("icu", "AUC"),
    "citeseer": Source("citeseer", "accuracy"),
    "nycflights13": Source("nycflights13", "AUC", "late_arrival"),
    "bitcoin": Source("bitcoin", "AUC", "examples"),
    "effort": Source("effort", "MAE", "examples"),
    "housing": Source("housing", "MAE", "examples"),
    "inspections": Source("inspections", "AUC", "examples"),
    "lahman": Source("lahman", "MAE", "salary"),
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

    def fit_each(self, model: object) -> tuple[float, list[Any]]:
        """The same score, and a fitted copy of the model for each split."""
        # The release runs this file too, and has no way to share joins.
        with sqlrel.shared_joins(self.X) if self.splits[1:] and hasattr(sqlrel, "shared_joins") else nullcontext():
            models = [clone(model).fit(self.X[training], self.y[training]) for training, _ in self.splits]
        scores = [self.score(each, test) for each, (_, test) in zip(models, self.splits, strict=True)]
        return float(np.mean(scores)), models


def open_task(name: str, threads: int | None = None) -> PublicTask:
    warnings.simplefilter("ignore", sqlrel.SqlrelWarning)
    if not DATA.is_dir():
        raise SystemExit(f"There is no data folder {DATA}. Set SQLREL_DATA; docs/datasets.md says what it holds.")
    source = TASKS[name]
    task = sqlrel.Task(_connect(source, threads))
    X, y = task.examples()
    return PublicTask(task, X, y, source.metric, _splits(source, X))


def _connect(source: Source, threads: int | None) -> Any:
    folder, schema = DATA / source.dataset, ROOT / "schemas" / f"{source.schema or source.dataset}.toml"
    if source.table is None:
        return sqlrel.connect(folder / "tables", schema, threads=threads)
    frames = {file.stem: pq.read_table(file) for file in source.files()}
    with tempfile.TemporaryDirectory() as scratch:
        (chosen := Path(scratch, schema.name)).write_text(task_schema(schema, source.table))
        return sqlrel.connect(frames, chosen, threads=threads)


def _splits(source: Source, X: pd.DataFrame) -> list[tuple[np.ndarray, np.ndarray]]:
    if "split" in X:
        return [((X.split == "train").to_numpy(), (X.split == "test").to_numpy())]
    folds = pd.read_csv(DATA / source.dataset / "folds.csv")
    fold = X[[folds.columns[0]]].merge(folds, how="left")["fold"].to_numpy()
    return [(fold != k, fold == k) for k in np.unique(fold)]
