from dataclasses import replace

import numpy as np
import pytest

from sqlrel.models.model import Output
from tests.deployment.agreement import assert_close, by_key
from tests.deployment.club import club_on, few_features

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def test_sql_predicts_the_exponential_of_the_score_and_never_overflows(engine, tmp_path):
    estimator = club_on(engine, tmp_path, few_features)
    model, values = estimator.fitted_model(), estimator.feature_values(estimator.task.all_rows())
    for base in (0.5, 1000.0):
        ensemble = replace(model.ensemble, base=(base,), output=Output.EXP)
        estimator.adopt(replace(model, estimator="BoostedTreesRegressor", ensemble=ensemble, classes=()))
        expected = np.exp(ensemble.scores(values).clip(max=700))
        assert_close(*by_key(engine.query(estimator.to_sql(engine.dialect))), expected.T)
