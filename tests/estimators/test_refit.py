"""A model's features, fitted again on more rows with no new search. All data is synthetic."""

import numpy as np
import pytest
import sqlglot
from sklearn.base import clone, is_classifier

import sqlrel
from sqlrel.estimators import boosted_trees
from sqlrel.language.terms import Weight, Words, walk
from sqlrel.search import weighing
from tests.learners.planted import make_task

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

N, N_SEEN = 3000, 2000


def shops(rng):
    """The last ten have only rows that the first fit does not see."""
    shop = np.append(rng.integers(0, 60, N_SEEN), rng.integers(0, 70, N - N_SEEN))
    return shop, np.char.add("s", shop.astype(str))


def own_category(rng):
    shop, names = shops(rng)
    return {"sale": {"shop": names}}, rng.logistic(size=N) < rng.normal(0, 2, 70)[shop]


def amount(rng):
    shop, names = shops(rng)
    return {"sale": {"shop": names}}, rng.normal(size=N) + rng.normal(0, 2, 70)[shop]


def words(rng):
    vocabulary = np.array(["".join(each) for each in rng.choice(list("abcdefghijklmnop"), (100, 6))])
    drawn = rng.integers(0, 100, (N, 8))
    # Only the later rows have this punctuation.
    texts = [" ".join(each) + "!" * (i >= N_SEEN) for i, each in enumerate(vocabulary[drawn])]
    return {"sale": {"note": texts}}, rng.normal(size=100)[drawn].sum(axis=1) > 0


def path_average(rng):
    item = rng.integers(0, 100, (N, 3))
    line = {"sale_id": np.repeat(np.arange(N), 3), "item": np.char.add("i", item.ravel().astype(str))}
    return {"sale": {"size": rng.normal(size=N)}, "line": line}, rng.normal(size=100)[item].sum(axis=1) > 0


def classes(n_classes, is_on_path=False):
    def tables(rng):
        shop, names = shops(rng)
        label = np.char.add("c", np.where(rng.random(N) < 0.9, shop % n_classes, 0).astype(str))
        if is_on_path:
            return {"sale": {"size": rng.normal(size=N)}, "line": {"sale_id": np.arange(N), "shop": names}}, label
        return {"sale": {"shop": names}}, label

    return tables


def scored_model(tables):
    data, label = tables(np.random.default_rng(0))
    task = make_task(data, label, None, "sale")
    X, y = task.examples()
    kind = sqlrel.BoostedTreesRegressor if label.dtype.kind == "f" else sqlrel.BoostedTreesClassifier
    return kind(task, n_estimators=30, random_state=0).fit(X[:N_SEEN], y[:N_SEEN]), X, y


def weights_of(model):
    named = zip(model.get_feature_names_out(), model.features_, strict=True)
    return {name: term for name, feature in named for term in walk(feature) if isinstance(term, Weight)}


@pytest.mark.parametrize(
    ("tables", "is_expected"),
    [
        pytest.param(own_category, lambda weight: weight.label is None, id="own category"),
        pytest.param(amount, lambda weight: weight.label is None, id="amount"),
        pytest.param(words, lambda weight: isinstance(weight.of, Words), id="words"),
        pytest.param(path_average, lambda weight: weight.of.column == "item", id="path average"),
        pytest.param(classes(3), lambda weight: weight.label is not None, id="per class"),
        pytest.param(classes(15), lambda weight: weight.names_class, id="likeliest class"),
        pytest.param(classes(15, True), lambda weight: weight.names_class, id="likeliest class on a path"),
    ],
)
@pytest.mark.sampled
def test_the_same_features_with_new_weights_and_trees(tables, is_expected, monkeypatch, tmp_path):
    scored, X, y = scored_model(tables)
    monkeypatch.setattr(boosted_trees, "fit_boosted", lambda *_: pytest.fail("It searched again."))
    model = clone(scored)
    model.refit_from(scored, X, y)

    assert sorted(model.get_feature_names_out()) == sorted(scored.get_feature_names_out())
    old, new = weights_of(scored), weights_of(model)
    assert any(map(is_expected, new.values()))
    assert all(new[name].table != old[name].table for name in old)
    assert model.score(X[N_SEEN:], y[N_SEEN:]) > scored.score(X[N_SEEN:], y[N_SEEN:])

    model.save(tmp_path / "model.json")
    query = sqlglot.parse_one(sqlrel.load(tmp_path / "model.json").to_sql(), "duckdb")
    with model.task.db.engine.session() as session:
        in_sql = session.fetch(query).to_pandas().sort_values("id")
    if is_classifier(model):
        np.testing.assert_allclose(in_sql[f"p_{model.classes_[-1]}"], model.predict_proba(X)[:, -1], atol=1e-9)
    else:
        np.testing.assert_allclose(in_sql["prediction"], model.predict(X), atol=1e-9)


def test_the_trees_learn_from_the_new_rows():
    def tables(rng):
        size = np.append(rng.random(N_SEEN), 2 * rng.random(N - N_SEEN))
        return {"sale": {"size": size}}, (size > 0.5) & (size < 1.2)

    scored, X, y = scored_model(tables)
    model = clone(scored).set_params(n_estimators=None)
    model.refit_from(scored, X, y)
    assert model.features_ == scored.features_
    assert model.score(X, y) > 0.98 > 0.9 > scored.score(X, y)


def test_weights_that_cannot_be_fitted_again_take_a_new_search(monkeypatch):
    scored, X, y = scored_model(path_average)
    monkeypatch.setattr(weighing, "path_bags", lambda *_: [])
    model = clone(scored)
    model.refit_from(scored, X, y)
    assert weights_of(scored) and not weights_of(model)
