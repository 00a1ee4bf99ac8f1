"""Model files of every released format open whole. The samples are frozen: add new ones, and never change these."""

import json
from pathlib import Path

import duckdb
import numpy as np
import pytest

import sqlrel

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

SAMPLES = Path(__file__).parent / "samples"
SUMMARIES = json.loads((SAMPLES / "outputs-v1-summaries.json").read_text())
EXPECTED = json.loads((SAMPLES / "outputs-v1.json").read_text()) | SUMMARIES


def open_sample_database():
    connection = duckdb.connect()
    connection.execute((SAMPLES / "database-v1.sql").read_text())
    return connection


@pytest.mark.parametrize("name", EXPECTED)
def test_a_version_1_model_gives_what_it_gave(name, tmp_path):
    connection = open_sample_database()
    db = sqlrel.connect(connection)
    X = connection.sql("FROM customer ORDER BY id LIMIT 8").df()
    method, expected = EXPECTED[name]["method"], np.array(EXPECTED[name]["output"], dtype=float)
    model = sqlrel.load(SAMPLES / f"model-v1-{name}.json", db)
    model.save(tmp_path / "again.json")
    for each in (model, sqlrel.load(tmp_path / "again.json", db)):
        np.testing.assert_allclose(getattr(each, method)(X), expected, rtol=1e-9, atol=1e-12)
    exported = connection.sql(model.to_sql()).order("id").limit(8).df().to_numpy()
    outputs = expected.reshape(8, -1)
    np.testing.assert_allclose(exported[:, -outputs.shape[1] :].astype(float), outputs, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", SUMMARIES)
def test_a_version_1_summary_keeps_its_rules_and_figures(name):
    summary, expected = sqlrel.load(SAMPLES / f"model-v1-{name}.json"), SUMMARIES[name]
    assert (summary.held_out_score_, summary.agreement_) == (expected["held_out_score"], expected["agreement"])
    for rule, figures in zip(summary.rules_, expected["rules"], strict=True):
        assert {figure: getattr(rule, figure) for figure in figures} == pytest.approx(figures)
