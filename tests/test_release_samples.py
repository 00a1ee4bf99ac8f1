"""Every sample model gives what the release 20d1b2d gave with it: in Python, and in its views.

That release wrote the record, and the models whose names have "clients". They are frozen: never change them.
Four of those have features that were given, so as to hold every shape: the terms, long history and earlier outcomes.
"""

import json

import pytest

from tests.release_outputs import SAMPLES, opened, python_outputs, view_outputs

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

RECORD = json.loads((SAMPLES / "outputs-20d1b2d.json").read_text())


@pytest.fixture(scope="module", params=RECORD)
def sample(request, tmp_path_factory):
    recorded = RECORD[request.param]
    with opened(request.param, recorded["setting"], tmp_path_factory.mktemp("sample")) as (model, connection):
        yield model, connection, recorded


def near(values):
    return [each if isinstance(each, str | None) else pytest.approx(each, rel=1e-9, abs=1e-9) for each in values]


def assert_same(found, recorded):
    assert found.keys() == recorded.keys()
    for name, expected in recorded.items():
        for exact in ("columns", "n_rows", "n_known"):
            assert found[name].get(exact) == expected.get(exact), name
        assert found[name]["totals"] == near(expected["totals"]), name
        assert found[name]["rows"] == [near(row) for row in expected["rows"]], name


def test_python_gives_the_same_features_and_predictions(sample):
    model, _, recorded = sample
    assert_same(python_outputs(model), recorded["python"])


def test_the_views_have_the_same_columns_and_rows(sample):
    model, connection, recorded = sample
    assert_same(view_outputs(model, connection, recorded["setting"].get("cutoff")), recorded["views"])


def test_the_features_are_named_in_python_as_in_their_view(sample):
    model, _, recorded = sample
    names, columns = list(model.get_feature_names_out()), recorded["views"]["sqlrel_features"]["columns"]
    assert names == columns[len(columns) - len(recorded["python"]["transform"]["totals"]) :]
