"""The model-written baselines, each one untuned attempt like an analyst's first hour: SQL features, then LightGBM."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.baselines import f1, flights, icu, retail, travel
from benchmarks.meter import hand_back, timing
from benchmarks.peers.boosters import lightgbm_score

# From a data set's folder, the columns `split` and `target`, and the features.
BASELINES: dict[str, Callable[[Path], pd.DataFrame]] = {
    **{name: partial(f1.features, task=name) for name in ("driver-dnf", "driver-top3", "driver-position")},
    "retail-churn": partial(retail.features, task="churn"),
    "retail-spend": partial(retail.features, task="spend"),
    "travel-engagement": travel.engagement,
    "travel-closed": travel.closed,
    "icu": icu.features,
    "nycflights13": flights.features,
}


def main(name: str, folder: str, metric: str) -> None:
    import lightgbm  # noqa: F401  # before the clock starts, as sqlrel's imports are

    with timing() as cost:
        rows = BASELINES[name](Path(folder))
        score = lightgbm_score(rows, metric, stop_early=False)
    hand_back(score, cost, n_features=rows.shape[1] - 2)


if __name__ == "__main__":
    main(*sys.argv[1:])
