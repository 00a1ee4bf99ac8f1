"""featuretools' deep feature synthesis, computed once for all examples, then LightGBM on each split."""

import math
import statistics
import sys
import time
from pathlib import Path

import featuretools as ft
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.metrics import roc_auc_score

from benchmarks.meter import hand_back, timing
from benchmarks.peers.star import StarFiles

# Its defaults but for mode and skew, which are slow. The conditions are each column's five commonest categories.
AGGREGATES = ["count", "sum", "mean", "min", "max", "std", "num_unique"]
CONDITIONAL_AGGREGATES = ["count", "mean"]
# Filtered rows carry their age, so conditions can be time windows too.
AGE_BANDS = {"last quarter": 90, "rest of the year": 365, "older": math.inf}
TREES = {"n_estimators": 300, "learning_rate": 0.03, "num_leaves": 8, "colsample_bytree": 0.3, "extra_trees": True}


def entity_set(star: StarFiles, key: str) -> ft.EntitySet:
    keys = star.examples.example if key == "example" else star.entities.unique()
    tables = ft.EntitySet().add_dataframe(pd.DataFrame({key: keys}), "target", index=key)
    for name, all_rows in star.children.items():
        rows = all_rows.dropna(subset=key)  # featuretools refuses rows that belong to nobody
        if "age_days" in rows:
            rows["age"] = pd.cut(rows.age_days, [-1, *AGE_BANDS.values()], labels=list(AGE_BANDS))
        column, known = star.late.get(name, (None, None))
        kinds = dict.fromkeys(rows.select_dtypes(["object", "string"]), "Categorical")
        kinds |= dict.fromkeys(rows.select_dtypes("number").columns.drop(key), "Double")
        tables.add_dataframe(
            rows,
            name,
            index="row",
            make_index=True,
            time_index="time" if "time" in rows else None,
            secondary_time_index={known: [column]} if known in rows else None,
            logical_types=kinds,
        )
        tables.add_relationship("target", key, name, key)
        categories = rows.select_dtypes(["object", "string", "category"])
        common = {column: categories[column].value_counts().index[:5].tolist() for column in categories}
        tables.add_interesting_values(dataframe_name=name, values=common)
    return tables


def synthesise(star: StarFiles, tables: ft.EntitySet, real_cutoffs: bool) -> pd.DataFrame:
    cutoffs = pd.DataFrame({"entity": star.entities, "time": star.cutoffs, "example": star.examples.example})
    matrix, _ = ft.dfs(
        entityset=tables,
        target_dataframe_name="target",
        cutoff_time=cutoffs if real_cutoffs else None,
        training_window=f"{star.window_days} days" if real_cutoffs and star.window_days else None,
        include_cutoff_time=star.inclusive,
        agg_primitives=AGGREGATES + ["time_since_last"] * real_cutoffs,
        where_primitives=CONDITIONAL_AGGREGATES,
        trans_primitives=[],
    )
    matrix = matrix.set_index("example") if real_cutoffs else matrix
    own = star.examples.set_index("example")
    own = own.astype(dict.fromkeys(own.select_dtypes(["object", "string"]), "category"))
    joined = own.join(matrix.astype(float))
    return joined.set_axis([f"f{i}" for i in range(joined.shape[1])], axis=1)  # LightGBM refuses some names


def main(folder: Path, threads: int, real_cutoffs: bool) -> None:
    star = StarFiles(folder, visible_only=not real_cutoffs)
    tables = entity_set(star, "entity" if real_cutoffs else "example")
    scores, start = [], time.process_time()
    with timing() as cost:
        X, y = synthesise(star, tables, real_cutoffs), star.labels
        synthesis = time.process_time() - start
        for train, test in star.splits:
            model = LGBMClassifier(**TREES, n_jobs=threads, random_state=0, verbose=-1)
            model.fit(X.iloc[train], y.iloc[train])
            scores.append(roc_auc_score(y.iloc[test], model.predict_proba(X.iloc[test])[:, 1]))
    cost.parts = {"features": synthesis, "LightGBM": cost.cpu - synthesis}
    hand_back(statistics.fmean(scores), cost)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), real_cutoffs=sys.argv[3] == "real-cutoffs")
