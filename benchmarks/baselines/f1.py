"""Model-written features for the F1 tasks: a driver's form, qualifying and standing, and the form of the team."""

from pathlib import Path

import pandas as pd

from benchmarks.baselines.query import query

_FORM = ", ".join(
    f"avg({measure}) FILTER ({recent}) AS {name}_{window}"
    for name, measure in {"place": "positionOrder", "dnf": "dnf", "grid": "nullif(grid, 0)", "points": "points"}.items()
    for window, recent in {"last_3": "back <= 3", "last_10": "back <= 10", "year": "age <= 365", "ever": "true"}.items()
)
# These tasks are inclusive: a row dated at the cutoff is known.
_FEATURES = f"""
WITH raced AS (
    SELECT e.driverId, e.date, r.constructorId, r.positionOrder, r.grid, r.points, (r.statusId <> 1)::INT AS dnf,
        days_between(r.date, e.date) AS age,
        row_number() OVER (PARTITION BY e.driverId, e.date ORDER BY r.date DESC, r.resultId) AS back
    FROM example e JOIN results r ON r.driverId = e.driverId AND r.date <= e.date
), form AS (
    SELECT driverId, date, arg_min(constructorId, back) AS constructorId, count(*) AS races,
        count(*) FILTER (age <= 90) AS races_90d, count(*) FILTER (age <= 365) AS races_year,
        min(age) AS days_since_race, max(age) AS career_days, arg_min(positionOrder, back) AS last_place,
        min(positionOrder) FILTER (age <= 365) AS best_place_year, {_FORM}
    FROM raced GROUP BY ALL
), qualified AS (
    SELECT e.driverId, e.date, arg_max(q.position, q.date) AS last_qualifying,
        avg(q.position) FILTER (q.date > e.date - INTERVAL 90 DAY) AS qualifying_90d,
        avg(q.position) AS qualifying_year, avg((q.position <= 3)::INT) AS top3_year
    FROM example e JOIN qualifying q
        ON q.driverId = e.driverId AND q.date <= e.date AND q.date > e.date - INTERVAL 365 DAY
    GROUP BY ALL
), team AS (
    SELECT t.constructorId, t.date, avg(r.positionOrder) AS team_place, avg(nullif(r.grid, 0)) AS team_grid,
        avg((r.statusId <> 1)::INT) AS team_dnf
    FROM (SELECT DISTINCT constructorId, date FROM form) t JOIN results r
        ON r.constructorId = t.constructorId AND r.date <= t.date AND r.date > t.date - INTERVAL 365 DAY
    GROUP BY ALL
)
SELECT e.split, e.target, year(e.date) AS year, month(e.date) AS month, days_between(d.dob, e.date) / 365 AS age,
    f.* EXCLUDE (driverId, date, constructorId), q.* EXCLUDE (driverId, date), t.* EXCLUDE (constructorId, date),
    s.position AS standing, s.points AS season_points, s.wins AS season_wins, c.position AS team_standing
FROM example e
JOIN drivers d ON d.driverId = e.driverId
LEFT JOIN form f ON (f.driverId, f.date) = (e.driverId, e.date)
LEFT JOIN qualified q ON (q.driverId, q.date) = (e.driverId, e.date)
LEFT JOIN team t ON (t.constructorId, t.date) = (f.constructorId, e.date)
ASOF LEFT JOIN driver_standings s ON s.driverId = e.driverId AND s.date <= e.date
ASOF LEFT JOIN constructor_standings c ON c.constructorId = f.constructorId AND c.date <= e.date
ORDER BY e.date, e.driverId
"""


def features(folder: Path, task: str) -> pd.DataFrame:
    return query(folder, _FEATURES, task)
