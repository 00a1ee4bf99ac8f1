"""No feature, filter or fit reads the label's window."""

import random

import numpy as np
import pytest

import sqlrel
from tests.estimators.support import given, outputs, saved, small
from tests.questions.market import TARGETS, Twin, as_given, make_market, moment, random_question, task_of
from tests.questions.test_labels import earlier_outcomes
from tests.searches import configure
from tests.worlds import Features, numeric

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def with_another_future(twin, cutoff, seed):
    """The sales that the cutoff hides go to other customers with other values, and some vanish with their lines."""
    rng, market = random.Random(seed), twin.market
    sales = [
        sale
        if sale["sold"] < cutoff or (twin.inclusive and sale["sold"] == cutoff)
        else {**sale, "customer_id": rng.randrange(12), "amount": -99.0, "channel": "web", "refund": 7}
        for sale in market["sale"]
    ]
    gone = {sale["id"] for sale in sales[1:] if sale["refund"] == 7 and rng.random() < 0.3}
    changed = {
        "sale": [sale for sale in sales if sale["id"] not in gone],
        "line": [line for line in market["line"] if line["sale_id"] not in gone],
    }
    return Twin(**{**vars(twin), "market": market | changed})


@pytest.mark.parametrize("seed", range(len(TARGETS)))
@pytest.mark.sampled
def test_another_future_changes_the_labels_and_no_feature(seed):
    twin, cutoffs = random_question(seed)
    cutoff = sorted(cutoffs)[3]
    tasks = [task_of(each, cutoffs=[cutoff]) for each in (twin, with_another_future(twin, cutoff, seed))]
    problem = tasks[0].problem
    features = [numeric(problem, each) for each in Features(problem, seed).draw(25)] + earlier_outcomes(tasks[0])
    X, same = (task.all_rows().to_pandas() for task in tasks)
    assert X.equals(same)
    assert not tasks[0].examples()[1].equals(tasks[1].examples()[1])
    np.testing.assert_allclose(*(given(task, *features).transform(X) for task in tasks), rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("BoostedTreesClassifier", "count(sale.*) = 0"),
        pytest.param("BoostedTreesClassifier", list(TARGETS)[-1], marks=pytest.mark.full),
        ("BoostedTreesRegressor", "sum(sale.refund)"),
        ("ForestClassifier", "count(sale.*) = 0"),
        pytest.param("ForestRegressor", "sum(line.n * product.price)", marks=pytest.mark.full),
        ("RuleBoostClassifier", "count(sale.*) = 0"),
        pytest.param("FeatureLearner", "count(sale.*) = 0", marks=pytest.mark.full),
    ],
)
@pytest.mark.sampled
def test_given_the_labels_another_future_gives_the_same_model(name, target, tmp_path, monkeypatch):
    configure(monkeypatch, signal=-1e9)  # the market is random, and an empty model would prove nothing
    twin = Twin(make_market(0, n_customers=40, n_sales=600), target, "7 days", where="count(sale.*) > 1")
    cutoffs = [moment("date", day) for day in range(60, 151, 15)]
    task, other = (task_of(each, cutoffs=cutoffs) for each in (twin, with_another_future(twin, cutoffs[-1], 0)))
    X, y = task.examples()
    assert as_given(twin, X.cutoff.max()) == cutoffs[-1]
    model, same = (small(name, each).fit(X, y) for each in (task, other))
    assert model.features_ and saved(model, tmp_path) == saved(same, tmp_path)
    np.testing.assert_array_equal(outputs(model, X), outputs(sqlrel.load(tmp_path / "saved.json", other.db), X))
