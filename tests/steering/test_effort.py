import pytest

from tests.steering.bank import bank_task, learn

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def test_more_effort_gives_a_larger_model_that_does_better_on_other_loans():
    task, other = bank_task(target="loss"), bank_task(1, target="loss")
    models = [learn(task, "BoostedTreesRegressor", effort=each, loss="tweedie") for each in ("quick", None, "thorough")]
    assert models[0].n_estimators_ < models[1].n_estimators_ < models[2].n_estimators_
    assert len(models[0].features_) <= 20
    X, y = other.examples()
    for model in models:
        model.task = other
    quick, normal, thorough = (model.score(X, y) for model in models)
    assert 0.2 < quick < min(normal, thorough)


def test_an_option_that_is_given_overrules_it():
    model = learn(bank_task(), effort="thorough", n_features=3, n_estimators=7)
    assert (len(model.features_), model.n_estimators_) == (3, 7)
