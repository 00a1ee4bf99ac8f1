"""Model-written features for nycflights13: the schedule, the plane, this hour's weather and recent late shares."""

from pathlib import Path

import pandas as pd

from benchmarks.baselines.query import query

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
SELECT e.split, e.late AS target,
    f.carrier, f.origin, f.dest, f.distance, f.sched_dep_time, f.sched_arr_time, f.month,
    isodow(make_date(f.year, f.month, f.day)) AS weekday,
    f.year - p.year AS plane_age, p.seats,
    w.temp, w.dewp, w.humid, w.wind_dir, w.wind_speed, w.wind_gust, w.precip, w.pressure, w.visib,
    COLUMNS('^late_')
FROM example e
JOIN recent f USING (flight_id)
LEFT JOIN planes p USING (tailnum)
LEFT JOIN weather w USING (origin, time_hour)
ORDER BY flight_id
"""


def features(folder: Path) -> pd.DataFrame:
    return query(folder, _FEATURES, "late_arrival").astype(dict.fromkeys(CATEGORIES, "category"))
