"""Model-written features for lahman: a player's earlier pay against the league's, years of service, and recent play."""

from pathlib import Path

import pandas as pd

from benchmarks.baselines.query import query

_COUNTED = {
    "Batting": ("G", "AB", "H", "HR", "RBI", "R", "BB"),
    "Pitching": ("G", "GS", "IPouts", "W", "SV", "SO", "ER"),
    "AllstarFull": ("1",),
    "AwardsPlayers": ("1",),
}
_SEASONS = {"last": 1, "last_3": 3, "career": 99}


def _totals(table: str) -> str:
    totals = ", ".join(
        f"sum({column}) FILTER (t.yearID >= e.yearID - {n}) AS total_{table}_{column}_{name}"
        for column in _COUNTED[table]
        for name, n in _SEASONS.items()
    )
    return f"""LEFT JOIN (
        SELECT salary_id, {totals}, count(DISTINCT t.yearID) AS total_{table}_seasons
        FROM example e JOIN {table} t ON t.playerID = e.playerID AND t.yearID < e.yearID GROUP BY ALL
    ) USING (salary_id)"""


# Pay rises over the years, and trees cannot follow a trend. So pay is taken against the last season's lowest tenth,
# which is about the minimum wage. A shift of both the target and its forecast leaves their distance as it is.
_FEATURES = f"""
WITH paid AS (SELECT playerID, yearID, teamID, ln(salary) AS pay FROM Salaries WHERE salary > 0),
league AS (SELECT yearID, quantile_cont(pay, 0.1) AS wage FROM paid GROUP BY ALL),
asked AS (SELECT e.*, wage FROM example e JOIN league l ON l.yearID = e.yearID - 1),
earlier AS (
    SELECT salary_id, arg_max(pay, (p.yearID, pay)) - wage AS last_pay, max(pay) - wage AS highest_pay,
        max(pay) FILTER (p.yearID = a.yearID - 1) - max(pay) FILTER (p.yearID = a.yearID - 2) AS last_raise,
        count(*) AS paid_seasons, min(a.yearID - p.yearID) AS seasons_since_pay,
        max((p.teamID = a.teamID AND p.yearID = a.yearID - 1)::INT) AS stays
    FROM asked a JOIN paid p ON p.playerID = a.playerID AND p.yearID < a.yearID GROUP BY salary_id, wage
)
SELECT split, log_salary - wage AS target, yearID - birthYear AS age, earlier.* EXCLUDE (salary_id), COLUMNS('^total_')
FROM asked LEFT JOIN People USING (playerID) LEFT JOIN earlier USING (salary_id) {" ".join(map(_totals, _COUNTED))}
ORDER BY salary_id
"""


def features(folder: Path) -> pd.DataFrame:
    """Without the first season, which has no pay before it."""
    return query(folder, _FEATURES, "salary")
