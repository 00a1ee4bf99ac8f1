"""Model-written features for housing: a city's recent level of sales, the season, and how the whole state is doing."""

from pathlib import Path

import pandas as pd

from benchmarks.baselines.query import query

_LAGS = ", ".join(f"sum(sales) FILTER (back = {n}) / unit AS sales_{n}_back" for n in (1, 2, 3, 11, 12, 13))
_GROWTH = ", ".join(
    f"avg({column}) FILTER (back <= 2) / avg({column}) FILTER (back IN (13, 14)) AS {column}_growth"
    for column in ("sales", "listings", "median_price")
)
# A month's `season` is its sales against the three months before it, averaged over the earlier years. That times the
# last three months is a plain forecast, and the unit of the target.
_FEATURES = f"""
WITH seen AS (
    SELECT e.*, m.* EXCLUDE (city), date_diff('month', month_end, date) AS back
    FROM example e JOIN market m ON m.city = e.city AND m.month_end < e.date
), usual AS (
    SELECT city, date, avg(sales) FILTER (back <= 3) AS level,
        avg(sales) FILTER (back % 12 = 0 AND back <= 72)
            / avg(sales) FILTER (back % 12 IN (1, 2, 3) AND back BETWEEN 13 AND 75) AS season
    FROM seen GROUP BY ALL
), own AS (
    SELECT split, target, city, date, greatest(level * coalesce(season, 1), 1) AS unit, season, {_LAGS}, {_GROWTH},
        avg(sales) FILTER (back <= 12) / unit AS sales_of_year, min(inventory) FILTER (back = 1) AS inventory
    FROM seen JOIN usual USING (city, date) GROUP BY split, target, city, date, level, season
)
SELECT * EXCLUDE (city, date), month(date) AS month, median(season) OVER state AS state_season,
    median(sales_1_back) OVER state AS state_1_back, median(sales_12_back) OVER state AS state_12_back,
    median(sales_growth) OVER state AS state_growth,
    len([day FOR day IN range(date, date + INTERVAL 1 MONTH, INTERVAL 1 DAY) IF isodow(day) <= 5]) AS weekdays
FROM own WINDOW state AS (PARTITION BY date)
ORDER BY date, city
"""


def features(folder: Path) -> pd.DataFrame:
    return query(folder, _FEATURES, "examples")
