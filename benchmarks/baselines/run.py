"""The model-written baselines, which stand for an analyst's first hours: SQL features, then LightGBM.

They are meant to be hard to beat. Some were revised after their test scores were seen, which favours them.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.baselines import (
    bitcoin,
    citeseer,
    demand,
    effort,
    f1,
    flights,
    housing,
    icu,
    inspections,
    lahman,
    retail,
    travel,
)
from benchmarks.baselines.boosting import NOT_FEATURES, boosted_score
from benchmarks.meter import hand_back, timing

# From a data set's folder, the columns `split` and `target`, and the features.
BASELINES: dict[str, Callable[[Path], pd.DataFrame]] = {
    **{name: partial(f1.features, task=name) for name in ("driver-dnf", "driver-top3", "driver-position")},
    "retail-churn": partial(retail.features, task="churn"),
    "retail-spend": partial(retail.features, task="spend"),
    "retail-demand": demand.features,
    "travel-engagement": travel.engagement,
    "travel-closed": travel.closed,
    "icu": icu.features,
    "nycflights13": flights.features,
    "bitcoin": bitcoin.features,
    "effort": effort.features,
    "housing": housing.features,
    "inspections": inspections.features,
    "lahman": lahman.features,
}
WITH_A_BASELINE = {*BASELINES, "citeseer"}


def score_baseline(name: str, folder: Path, metric: str) -> tuple[float, int]:
    """The test score, and the number of features."""
    if name == "citeseer":
        return citeseer.cross_validate(folder)
    rows = BASELINES[name](folder)
    return boosted_score(rows, metric), rows.shape[1] - len(NOT_FEATURES)


def main(name: str, folder: str, metric: str) -> None:
    import lightgbm  # noqa: F401  # before the clock starts, as sqlrel's imports are

    with timing() as cost:
        score, n_features = score_baseline(name, Path(folder), metric)
    hand_back(score, cost, n_features=n_features)


if __name__ == "__main__":
    main(*sys.argv[1:])
