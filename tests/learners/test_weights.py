"""Weights per value: for many-valued categories, parents, lists and words. All data is synthetic."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import sqlrel
from sqlrel.language.terms import Weight, walk
from sqlrel.trees.labels import Labels
from tests.learners.planted import Planted, make_task

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def learn(task):
    X, y, X_test, y_test = Planted(task, ()).split()
    model = sqlrel.BoostedTreesClassifier(task, random_state=0).fit(X, y)
    return model, roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])


def tables_of(model):
    return [term.table for feature in model.features_ for term in walk(feature) if isinstance(term, Weight)]


def sales(place, shuffled=False):
    """Each of 500 shops has an effect of its own. Also gives the held-out AUC of a mean per shop."""
    rng, n = np.random.default_rng(0), 12_000
    shop = rng.integers(0, 500, n)
    label = rng.logistic(size=n) < rng.normal(0, 1.6, 500)[shop]
    label, held_out = rng.permutation(label) if shuffled else label, np.arange(n) % 4 == 0
    tables = {
        "category": {"sale": {"shop": np.char.add("s", shop.astype(str))}},
        "parent": {"shop": {"size": rng.integers(0, 3, 500)}, "sale": {"shop_id": shop}},
    }[place]
    means = pd.Series(label[~held_out]).groupby(shop[~held_out]).mean()
    return make_task(tables, label, None, "sale"), roc_auc_score(label[held_out], means[shop[held_out]])


@pytest.mark.parametrize("place", ["category", "parent"])
def test_500_values_that_each_have_an_effect(place):
    task, by_hand = sales(place)
    model, auc = learn(task)
    assert auc >= max(0.8, by_hand - 0.005)
    assert len(model.features_) <= 3 and len(tables_of(model)) == 1


@pytest.mark.parametrize("place", ["category", "parent"])
def test_with_shuffled_labels_they_score_at_chance(place):
    model, auc = learn(sales(place, shuffled=True)[0])
    assert auc == pytest.approx(0.5, abs=0.03)
    assert not tables_of(model)


def test_the_next_model_gets_weights_that_have_not_seen_the_rows_label():
    task, _ = sales("category")
    X, y, X_test, y_test = Planted(task, ()).split()
    learner = sqlrel.FeatureLearner(task, random_state=0)
    out_of_fold = roc_auc_score(y, learner.fit_transform(X, y).iloc[:, 0])
    assert out_of_fold <= roc_auc_score(y_test, learner.transform(X_test).iloc[:, 0]) + 0.01
    assert roc_auc_score(y, learner.transform(X).iloc[:, 0]) > out_of_fold + 0.03


def test_under_cutoffs_they_learn_only_from_labels_that_have_settled():
    times = np.repeat(np.arange(20.0), 5)
    splits = Labels.cross_fitting(Labels(np.zeros((100, 1)), np.ones(100), times, times + 3))
    assert len(splits) > 3
    assert all(times[past].max() + 3 <= times[period].min() for past, period in splits)


def test_an_item_of_a_list():
    rng, n = np.random.default_rng(0), 1500
    names = ["Art", "Blues", "Crime", "Dance", "Epic", "Folk", "Gore", "Horror", "Indie", "Jazz", "Kids", "Love"]
    genres = np.array(["|".join(rng.choice(names, rng.integers(1, 5), replace=False)) for _ in range(600)])
    film = rng.integers(0, 600, n)
    label = (rule := np.char.find(genres[film], "Horror") >= 0) != (rng.random(n) < 0.03)
    model, _ = learn(
        task := make_task({"film": {"genres": genres}, "viewing": {"film_id": film}}, label, None, "viewing")
    )
    assert np.mean(model.predict(task.examples()[0]) == rule) >= 0.99
    assert "horror" in str(model.features_[0]).lower()


@pytest.mark.parametrize("place", ["example", "child"])
def test_the_words_of_free_text(place):
    rng, n = np.random.default_rng(0), 2400
    vocabulary = np.array(["".join(each) for each in rng.choice(list("abcdefghijklmnop"), (300, 6))])
    drawn, effects = rng.integers(0, 300, (n, 12)), rng.normal(size=300)
    texts = [" ".join(each).capitalize() + "." for each in vocabulary[drawn]]
    tables = {
        "example": {"ticket": {"body": texts}},
        "child": {"ticket": {"size": rng.normal(size=n)}, "message": {"ticket_id": np.arange(n), "body": texts}},
    }[place]
    model, auc = learn(make_task(tables, effects[drawn].sum(axis=1) > 0))
    assert auc >= 0.93
    assert "words" in str(model.features_[0])
