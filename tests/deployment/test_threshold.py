from dataclasses import replace

import numpy as np
import pytest

from tests.deployment.agreement import by_key
from tests.deployment.club import club_on, few_features

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def test_sql_predicts_the_second_class_from_the_threshold_on(engine, tmp_path):
    estimator = club_on(engine, tmp_path, few_features)
    model, values = estimator.fitted_model(), estimator.feature_values(estimator.task.all_rows())
    shares = model.ensemble.probabilities(values)
    threshold = float(np.unique(shares[:, 1].round(6))[-2:].mean())
    estimator.adopt(replace(model, threshold=threshold))
    names, rows = by_key(engine.query(estimator.to_sql(engine.dialect)))
    expected = (shares[:, 1] >= threshold).astype(int)
    assert expected.any() and (expected != shares.argmax(axis=1)).any()
    assert [row[names.index("prediction")] for row in rows] == [model.classes[i] for i in expected]
