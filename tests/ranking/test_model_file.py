"""A stored ranker gives the lists that it gave, and a damaged one is refused."""

import json

import duckdb
import pandas as pd
import pytest

import sqlrel
from tests.test_compatibility import SAMPLES

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

EXPECTED = json.loads((SAMPLES / "outputs-v4-lists.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_ranker_gives_the_lists_that_it_gave(name):
    with duckdb.connect() as connection:
        connection.execute((SAMPLES / "database-v4-lists.sql").read_text())
        model = sqlrel.load(SAMPLES / f"model-v4-{name}.json", sqlrel.connect(connection))
        found = model.list_predictions(cutoff="2024-04-01")[:24]
    pd.testing.assert_frame_equal(found, pd.DataFrame(EXPECTED[name]["lists"]), check_dtype=False, rtol=1e-9)
    assert list(model.get_feature_names_out()) == EXPECTED[name]["names"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda file: file.pop("ranking"), "is damaged"),
        (lambda file: file["ranking"]["sources"].pop(0), "no popular items to fall back on"),
        (lambda file: file["ranking"]["sources"][1].update(paths=[]), "is incomplete"),
        (lambda file: file["ranking"]["sources"][-1]["group"].update(column="gone"), "has no column 'gone'"),
        (lambda file: file["ranking"]["sources"][0].update(name="other"), "has no column 'popularity"),
        (lambda file: file["problem"].update(target="count(loan.*)"), "is for a target such as"),
        (lambda file: file["problem"]["question"].update(items="(SELECT 1) = 1"), "may hold no subquery"),
    ],
)
def test_a_damaged_ranker_is_refused(damage, message, tmp_path):
    damage(file := json.loads((SAMPLES / "model-v4-new-lists.json").read_text()))
    (path := tmp_path / "model.json").write_text(json.dumps(file))
    with pytest.raises(sqlrel.SqlrelError, match=message):
        sqlrel.load(path)
