"""The views of a range and of a wait, which have no column `prediction` or more than that one."""

from dataclasses import replace

import numpy as np
import pytest

import sqlrel
from sqlrel.models.readouts import Deadline, Hazard, Quantile, QuantileRange
from tests.deployment.agreement import assert_close, by_key
from tests.deployment.club import club_on, few_features
from tests.deployment.exporting import DATABASES, SPARK_IN_FULL
from tests.deployment.starts import with_start
from tests.deployment.warehouses import BIGQUERY_IN_FULL, TRINO

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def as_range(model):
    trees = model.ensemble.trees
    quantiles = Quantile(0.1, -1.0, trees[:2]), Quantile(0.5), Quantile(0.9, 0.5, trees[2:])
    return replace(model, ensemble=replace(model.ensemble, range=QuantileRange(quantiles, 1.3, is_floored=True)))


def as_wait(model):
    hazard = Hazard((0.0, 10.0, 30.0), (0.0, 0.01, 0.03), (Deadline("14 days", 0.014),))
    return replace(model, estimator="BoostedTreesSurvival", ensemble=replace(model.ensemble, hazard=hazard))


@pytest.mark.parametrize("engine_name", [*DATABASES, SPARK_IN_FULL, "clickhouse", TRINO, BIGQUERY_IN_FULL])
@pytest.mark.parametrize(("kind", "changed"), [("sum", as_range), ("log factor", as_wait)])
def test_the_view_is_verified_and_equals_python(engine, tmp_path, kind, changed):
    task = club_on(engine, tmp_path, few_features).task
    fitted = changed(with_start(task, few_features(task), kind).fitted_model())
    model = getattr(sqlrel, fitted.estimator)(task)
    model.adopt(fitted)
    model.create_views(**engine.target, verify=True)
    names, rows = by_key(engine.query("SELECT * FROM sqlrel_predictions"))
    expected = fitted.ensemble.outputs(model.feature_values(task.all_rows())).T
    assert names[1:] == list(fitted.output_names) and all(len(np.unique(each)) > 1 for each in expected)
    assert_close(names, rows, expected)
