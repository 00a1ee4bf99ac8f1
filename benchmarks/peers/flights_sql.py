"""A model-written baseline for nycflights13, like an analyst's first hour: 25 SQL features, then LightGBM."""

import sys
from pathlib import Path

import duckdb
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.meter import hand_back, timing

TREES = {"n_estimators": 300, "learning_rate": 0.05}  # untuned
CATEGORIES = ["carrier", "origin", "dest"]

# A flight's delay is known a day after its scheduled departure, so each window ends just before that.
_LATE_SHARES = ", ".join(
    f"""avg((arr_delay >= 30)::INT) OVER (PARTITION BY {group} ORDER BY sched_dep RANGE BETWEEN
        INTERVAL {days + 1} DAY PRECEDING AND INTERVAL '1 day 1 second' PRECEDING) AS late_{group}_{days}d"""
    for group in CATEGORIES
    for days in (1, 7)
)
_FEATURES = f"""
WITH recent AS (SELECT *, {_LATE_SHARES} FROM flights)
SELECT e.split, e.late,
    f.carrier, f.origin, f.dest, f.distance, f.sched_dep_time, f.sched_arr_time, f.month,
    isodow(make_date(f.year, f.month, f.day)) AS weekday,
    f.year - p.year AS plane_age, p.seats,
    w.temp, w.dewp, w.humid, w.wind_dir, w.wind_speed, w.wind_gust, w.precip, w.pressure, w.visib,
    COLUMNS('^late_')
FROM late_arrival e
JOIN recent f USING (flight_id)
LEFT JOIN planes p USING (tailnum)
LEFT JOIN weather w USING (origin, time_hour)
WHERE e.split IN ('train', 'test')
ORDER BY flight_id
"""


def features(folder: Path) -> pd.DataFrame:
    with duckdb.connect(config={"threads": 1}) as connection:
        for name in ("tables/flights", "tables/planes", "tables/weather", "tasks/late_arrival"):
            connection.read_parquet(str(folder / f"{name}.parquet")).create_view(Path(name).name)
        return connection.sql(_FEATURES).df().astype(dict.fromkeys(CATEGORIES, "category"))


def main() -> None:
    from lightgbm import LGBMClassifier  # here, so that the features can be tested without it

    with timing() as cost:
        X = features(Path(sys.argv[1]))
        training, y = X.pop("split") == "train", X.pop("late")
        model = LGBMClassifier(**TREES, n_jobs=1, random_state=0, verbose=-1).fit(X[training], y[training])
        score = roc_auc_score(y[~training], model.predict_proba(X[~training])[:, 1])
    hand_back(score, cost)


if __name__ == "__main__":
    main()
