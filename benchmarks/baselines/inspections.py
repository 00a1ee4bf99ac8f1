"""Model-written features for inspections: what was found at a business before, and lately at those around it."""

from pathlib import Path

import pandas as pd

from benchmarks.baselines.history import join_history, windowed
from benchmarks.baselines.query import query

_FINDINGS = {"n": "count(*)", "critical": "avg((n_critical > 0)::INT)", "serious": "avg(n_serious)"}
_OWN = _FINDINGS | {
    "minor": "avg(n_minor)",
    "too_warm": "avg(n_too_warm)",
    "failed": "avg((result = 'Fail')::INT)",
    "days_since": "min(age)",
    "last_critical": "arg_max(n_critical, (moment, inspection_id))",
    "last_minor": "arg_max(n_minor, (moment, inspection_id))",
}
_JOINS = [
    join_history("own", {"license_id": "license_id"}, _OWN),
    join_history("zip", {"zip": "zip"}, windowed(_FINDINGS, (14, 60, 365))),
    join_history("block", {"north": "north", "east": "east"}, windowed(_FINDINGS, (90, 365))),
    join_history("trade", {"facility_type": "facility_type"}, windowed({"critical": _FINDINGS["critical"]}, (30,))),
]
_COUNTS = ", ".join(f"count(*) FILTER (severity = '{each}') AS n_{each}" for each in ("critical", "serious", "minor"))
# A block is about a kilometre square.
_FEATURES = f"""
WITH place AS (SELECT *, floor(latitude * 110) AS north, floor(longitude * 83) AS east FROM establishments),
asked AS (FROM example JOIN place USING (license_id)),
found AS (
    SELECT inspection_id, license_id, result, inspected_on AS moment, {_COUNTS},
        count(*) FILTER (code = 3) AS n_too_warm
    FROM inspections LEFT JOIN violations USING (inspection_id) GROUP BY ALL
),
event AS (FROM found JOIN place USING (license_id))
SELECT split, target, risk, latitude, longitude, month(date) AS month, COLUMNS('^past_')
FROM asked {" ".join(_JOINS)}
ORDER BY date, license_id
"""


def features(folder: Path) -> pd.DataFrame:
    return query(folder, _FEATURES, "examples").astype({"risk": "category"})
