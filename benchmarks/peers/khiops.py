"""Khiops' classifier with its defaults, on rows that are already filtered to each example's cutoff."""

import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from khiops import core
from khiops.sklearn import KhiopsClassifier
from sklearn.metrics import roc_auc_score

from benchmarks.meter import children_cpu, hand_back, timing
from benchmarks.peers.star import StarFiles

# One process, and no network transport. Several would need Open MPI's launcher, which refuses to keep to loopback.
_LOCAL_MPI = {"KHIOPS_PROC_NUMBER": "1", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self"}


def dataset(star: StarFiles, examples: list[int]) -> dict[str, Any]:
    children = {name: (rows[rows.example.isin(examples)], ["example"]) for name, rows in star.children.items()}
    return {"main_table": (star.examples.iloc[examples], ["example"]), "additional_data_tables": children}


def main(folder: Path) -> None:
    os.environ.update(_LOCAL_MPI, KHIOPS_LAST_RUN_DIR=tempfile.gettempdir())
    core.get_khiops_version()  # starts its runner
    star = StarFiles(folder, visible_only=True)
    splits = [[(dataset(star, rows), star.labels.iloc[rows]) for rows in split] for split in star.splits]
    scores, before = [], children_cpu()
    with timing() as cost:
        for (X_train, y_train), (X_test, y_test) in splits:
            model = KhiopsClassifier().fit(X_train, y_train)
            scores.append(roc_auc_score(y_test, model.predict_proba(X_test)[:, list(model.classes_).index(1)]))
    engine = children_cpu() - before
    cost.parts = {"its own programs": engine, "its Python interface": cost.cpu - engine}
    hand_back(statistics.fmean(scores), cost)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
