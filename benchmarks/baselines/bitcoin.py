"""Model-written features for bitcoin: the ratings that each trader gave and got, and what links the two traders."""

from pathlib import Path

import pandas as pd

from benchmarks.baselines.history import join_history, windowed
from benchmarks.baselines.query import query

_RATINGS = windowed({"n": "count(*)", "mean": "avg(rating)", "distrust": "avg((rating < 0)::INT)"}, (3, 14, 90)) | {
    "lowest": "min(rating)",
    "latest": "arg_max(rating, moment)",
    "days_since": "min(age)",
    "days_since_first": "max(age)",
    "days_since_distrust": "min(age) FILTER (rating < 0)",
}
_JOINS = [
    *(
        join_history(f"{trader}_as_{role}", {f"{trader}_id": f"{role}_id"}, _RATINGS)
        for trader in ("rater", "ratee")
        for role in ("rater", "ratee")
    ),
    join_history(
        "reverse", {"rater_id": "ratee_id", "ratee_id": "rater_id"}, {"rating": "min(rating)", "days_since": "min(age)"}
    ),
]
_FEATURES = f"""
WITH asked AS (FROM example), event AS (SELECT *, rated_at AS moment FROM ratings), hearsay AS (
    SELECT a.rater_id, a.ratee_id, count(*) AS go_betweens,
        avg(onward.rating) FILTER (own.rating > 0) AS trusted_opinion,
        min(onward.rating) FILTER (own.rating > 0) AS lowest_trusted_opinion,
        avg(sign(own.rating * onward.rating)) AS balance
    FROM asked a
    JOIN event onward ON onward.ratee_id = a.ratee_id AND onward.moment < a.date
    JOIN event own ON (own.rater_id, own.ratee_id) = (a.rater_id, onward.rater_id) AND own.moment < a.date
    GROUP BY ALL
)
SELECT split, target, hearsay.* EXCLUDE (rater_id, ratee_id), COLUMNS('^past_')
FROM asked LEFT JOIN hearsay USING (rater_id, ratee_id) {" ".join(_JOINS)}
ORDER BY date, rater_id, ratee_id
"""


def features(folder: Path) -> pd.DataFrame:
    return query(folder, _FEATURES, "examples")
