"""Learns on a Spark cluster of two executors on this machine, beside DuckDB: python -m benchmarks.spark [TASK ...]"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

import sqlrel
from benchmarks.tasks import DATA, ROOT
from examples.shop import SCHEMA, generate_shop
from tests.deployment.engines import CLUSTER, Spark, running_spark
from tests.deployment.traffic import watching_traffic

SAMPLE = 1_000  # of the examples; financial has fewer
SEEDS = 5  # their range shows how much of a difference in AUC is noise


def tables_and_schema(name: str, folder: Path) -> tuple[dict, Path]:
    if name == "shop":
        (schema := folder / "shop.toml").write_text(SCHEMA)
        return generate_shop(n_customers=20_000, purchases_per_customer=15), schema
    files = sorted((DATA / name / "tables").glob("*.parquet"))
    return {file.stem: pq.read_table(file) for file in files}, ROOT / "schemas" / f"{name}.toml"


def learn(source: object, schema: Path, seed: int = 0) -> tuple:
    """The model, the held-out examples and its AUC on them, and the seconds that all this took."""
    start = time.perf_counter()
    task = sqlrel.Task(sqlrel.connect(source, schema))
    X, y = task.examples(SAMPLE)
    X, held_out, y, truth = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)
    model = sqlrel.BoostedTreesClassifier(task, random_state=seed).fit(X, y)
    score = roc_auc_score(truth, model.predict_proba(held_out)[:, 1])
    return model, held_out, score, time.perf_counter() - start


def largest_difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Relative, for values over 1. It is infinite if only one of two values is missing."""
    if (np.isnan(ours) != np.isnan(theirs)).any():
        return np.inf
    return float(np.nanmax(np.abs(ours - theirs) / np.maximum(1, np.abs(theirs))))


def compare(name: str, spark: Spark, folder: Path) -> dict[str, str]:
    tables, schema = tables_and_schema(name, folder)
    spark.load(tables)
    local, _, local_score, local_seconds = learn(tables, schema)
    reseeded = [local_score, *(learn(tables, schema, seed)[2] for seed in range(1, SEEDS))]
    with watching_traffic() as traffic:
        model, X, score, seconds = learn(spark.place, schema)
    model.save(folder / "model.json")
    copy = sqlrel.load(folder / "model.json", local.task.db)
    difference = largest_difference(model.transform(X).to_numpy(), copy.transform(X).to_numpy())
    read = [tables[table.name] for table in model.task.db.schema.tables]
    largest = max(read, key=len)
    return {
        "Features of the model": f"{len(model.features_)}",
        "Largest difference in their values": f"{difference:.0e}",
        "AUC on Spark": f"{score:.3f}",
        "AUC on DuckDB": f"{local_score:.3f}",
        f"AUC on DuckDB over {SEEDS} seeds": f"{min(reseeded):.3f} to {max(reseeded):.3f}",
        "Best feature on Spark": f"{model.features_[0]}",
        "Queries": f"{traffic.n_queries:,}",
        "Rows in the base tables": f"{sum(map(len, read)):,}",
        "Rows in the largest of them": f"{len(largest):,}",
        "Rows brought to the driver": f"{traffic.n_rows:,}",
        "Rows in the largest result": f"{traffic.largest:,}",
        "Seconds on Spark": f"{seconds:.0f}",
        "Seconds on DuckDB": f"{local_seconds:.0f}",
    }


def main() -> None:
    warnings.simplefilter("ignore", sqlrel.SqlrelWarning)
    with tempfile.TemporaryDirectory() as folder, running_spark(Path(folder), CLUSTER) as session:
        for name in sys.argv[1:] or ("financial", "shop"):
            figures = compare(name, Spark(session), Path(folder))
            print(name, *(f"  {label:36}{value}" for label, value in figures.items()), sep="\n", flush=True)


if __name__ == "__main__":
    main()
