"""A frozen model that reads computed columns, a versioned table and an implied entity."""

from pathlib import Path

import duckdb
import numpy as np
import pandas as pd

import sqlrel

SAMPLES = Path(__file__).parents[1] / "samples"
EXPECTED = [[55, 31, 14], [51, 33, 14 - 40_000 / 86_400]]


def test_it_gives_what_it_gave_in_python_and_in_sql():
    with duckdb.connect() as connection:
        connection.execute((SAMPLES / "database-v3-stored.sql").read_text())
        model = sqlrel.load(SAMPLES / "model-v3-stored.json", sqlrel.connect(connection))
        X = pd.DataFrame({"device_id": [0, 1], "cutoff": pd.Timestamp("2024-01-15")})
        np.testing.assert_allclose(model.transform(X), EXPECTED)
        rows = sorted(connection.sql(model.to_sql(cutoff="2024-01-15")).fetchall())
    np.testing.assert_allclose([row[2:] for row in rows[:2]], EXPECTED)
