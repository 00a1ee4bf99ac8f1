"""Model-written features for effort: how far completed tickets like this one ran over their estimates."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.baselines.history import join_history, windowed
from benchmarks.baselines.query import query
from benchmarks.baselines.words import word_scores

_OVERRUNS = windowed({"n": "count(*)", "median": "median(overrun)", "on_the_dot": "avg((overrun = 1)::INT)"}, (120,))
_ALIKE_IN = {
    "developer": ("assigned_to",),
    "project": ("project_id",),
    "component": ("component_id",),
    "kind": ("subcategory",),
    "developer_kind": ("assigned_to", "subcategory"),
    "developer_estimate": ("assigned_to", "hours_estimate"),
    "wording": ("wording",),
}
_JOINS = [join_history(name, {each: each for each in columns}, _OVERRUNS) for name, columns in _ALIKE_IN.items()]
# Tickets that recur differ only in a date or a number, so `wording` keeps just the letters.
_FEATURES = f"""
WITH ticket AS (SELECT *, regexp_replace(lower(summary), '[^a-z]', '', 'g') AS wording FROM tickets),
asked AS (SELECT * EXCLUDE (hours_actual, completed_on) FROM example JOIN ticket USING (ticket_id)),
event AS (SELECT *, completed_on AS moment, hours_actual / hours_estimate AS overrun FROM ticket)
SELECT split, target, hours_estimate AS unit, summary, priority, category, subcategory,
    (raised_by = assigned_to)::INT AS is_own, length(summary) AS summary_length, COLUMNS('^past_')
FROM asked {" ".join(_JOINS)}
ORDER BY date, ticket_id
"""


def features(folder: Path) -> pd.DataFrame:
    rows = query(folder, _FEATURES, "examples").astype({"category": "category", "subcategory": "category"})
    training = (rows.split == "train").to_numpy()
    rows["summary_score"] = word_scores(rows.pop("summary"), np.log(rows.target / rows.unit), training)
    return rows
