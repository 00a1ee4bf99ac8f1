"""Model-written features for icu: the first, latest, lowest, highest and mean value, and count, of each parameter."""

from pathlib import Path

import pandas as pd

from benchmarks.baselines.query import query

# The task is inclusive, and -1 stands for an unknown value.
_FEATURES = """
WITH known AS (
    SELECT m.* FROM measurement m JOIN stay s ON s.record_id = m.record_id AND m.minute <= s.minute WHERE value <> -1
), summary AS (
    SELECT record_id, parameter, arg_min(value, minute) AS earliest, arg_max(value, minute) AS latest,
        min(value) AS lowest, max(value) AS highest, avg(value) AS mean, count(*) AS n
    FROM known GROUP BY ALL
), wide AS (
    PIVOT summary ON parameter USING first(earliest) AS earliest, first(latest) AS latest, first(lowest) AS lowest,
        first(highest) AS highest, first(mean) AS mean, first(n) AS n
)
SELECT split, died AS target, age, gender, height, icu_type, wide.* EXCLUDE (record_id)
FROM stay LEFT JOIN wide USING (record_id)
ORDER BY record_id
"""


def features(folder: Path) -> pd.DataFrame:
    return query(folder, _FEATURES).astype({"icu_type": "category"})
