"""Fits a task's default model and saves it, with its SQL for each engine. The release runs this file too."""

import json
import sys
from pathlib import Path

from benchmarks.contestant import make_model
from benchmarks.tasks import open_task

DIALECTS = ("duckdb", "sqlite", "postgres", "mysql")


def save(name: str, folder: Path) -> None:
    public = open_task(name, threads=1)
    [(training, _)] = public.splits
    model = make_model("boosting", public.task, public.metric == "MAE").fit(public.X[training], public.y[training])
    folder.mkdir(parents=True)
    model.save(folder / "model.json")
    for dialect in DIALECTS:
        (folder / f"{dialect}.sql").write_text(model.to_sql(dialect), encoding="utf-8")
    print(json.dumps({"n_features": len(model.features_)}))


if __name__ == "__main__":
    save(sys.argv[1], Path(sys.argv[2]))
