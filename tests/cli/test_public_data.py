"""The main job on real databases: learn, export, and run the views on a fresh connection."""

from pathlib import Path

import duckdb
import pytest

import sqlrel
from tests.datasets import require
from tests.estimators.support import assert_sql_agrees, run_sql

pytestmark = pytest.mark.external

SCHEMAS = Path(__file__).parents[2] / "schemas"


@pytest.mark.parametrize(
    ("name", "key", "options", "subject"),
    [
        ("mutagenesis", "molecule_id", "--learner forest --set n_estimators=2", "atom"),
        ("financial", "loan_id", "--set n_estimators=10 --set n_features=20 --set max_depth=1", "balance"),
    ],
)
@pytest.mark.sampled
def test_the_exported_views_give_what_python_gives(run, name, key, options, subject):
    with duckdb.connect("real.duckdb") as connection:
        for file in (require(name) / "tables").glob("*.parquet"):
            connection.read_parquet(str(file)).create(f'"{file.stem}"')
    schema = SCHEMAS / f"{name}.toml"
    learned = run(f"learn real.duckdb {options} --no-score --out model.json --schema", str(schema))
    assert learned.code == 0 and subject in learned.out.partition("Top features")[2]

    db = sqlrel.connect("real.duckdb", schema)
    model, (X, _) = sqlrel.load("model.json", db), sqlrel.Task(db).examples()
    assert_sql_agrees(model, "real.duckdb", X, [key])
    scores = run_sql("real.duckdb", run("export model.json").out, f"FROM sqlrel_predictions ORDER BY {key}")
    assert scores.iloc[:, 2:].to_numpy() == pytest.approx(model.predict_proba(X), abs=1e-9)
