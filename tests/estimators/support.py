"""Small synthetic databases, quick learners, and comparisons between Python and SQL."""

import warnings
from contextlib import contextmanager
from unittest.mock import patch

import duckdb
import numpy as np
import pandas as pd

import sqlrel
from examples.shop import SCHEMA, generate_shop, write_shop
from sqlrel.language.terms import Attribute, Condition, Field, Step, over
from sqlrel.models.model import Ensemble, Model
from sqlrel.search import fit
from sqlrel.search.plain import plain_features
from tests.extent import IS_FULL

CLASSES, THREE_CLASSES, NUMBER = "churned", "mood", "spend"
SHOP_SCHEMA = SCHEMA.replace('cutoff = "as_of"', 'cutoff = "as_of"\noutcome = ["churned", "mood", "spend"]')

_SMALL = {
    "ForestClassifier": {"n_estimators": 3, "max_tree_depth": 3},
    "ForestRegressor": {"n_estimators": 3, "max_tree_depth": 3},
    "BoostedTreesClassifier": {"n_estimators": 4, "n_features": 8},
    "BoostedTreesRegressor": {"n_estimators": 4, "n_features": 8},
    "RuleBoostClassifier": {"n_rounds": 6, "max_rules": 300, "max_conditions": 2},
    "FeatureLearner": {"n_features": 10},
}
LEARNERS = [
    ("ForestClassifier", CLASSES),
    ("ForestClassifier", THREE_CLASSES),
    ("ForestRegressor", NUMBER),
    ("BoostedTreesClassifier", CLASSES),
    ("BoostedTreesClassifier", THREE_CLASSES),
    ("BoostedTreesRegressor", NUMBER),
    ("RuleBoostClassifier", CLASSES),
    ("RuleBoostClassifier", THREE_CLASSES),
    ("FeatureLearner", CLASSES),
]


def small(name, task, **options):
    """Outside the full run, on the quicker back end. `test_backends.py` shows that both give the same model."""
    shared = {"max_depth": 1, "random_state": 0, **({} if IS_FULL else {"backend": "auto"})}
    return getattr(sqlrel, name)(task, **{**shared, **_SMALL[name], **options})


def fitted(task, name="ForestClassifier", **options):
    return small(name, task, **options).fit(*task.examples())


def stump(task):
    """One tree that tries every test, so that a rule which decides the target is found whatever the seed."""
    return fitted(task, n_estimators=1, max_features=1.0, bootstrap=False)


def offered(task, X, y, **options):
    """The plain features that a search ranks, and those that it ends with."""
    plain = []

    def noted(space):
        for block in plain_features(space):
            plain.extend(map(block.feature, range(len(block))))
            yield block

    with patch.object(fit, "plain_features", noted):
        return [*small("FeatureLearner", task, n_features=200, **options).fit(X, y).features_, *plain]


def all_features(task, **options):
    """The wording of many features that the search can reach, for checking what it cannot."""
    return "\n".join(map(str, offered(task, *task.examples(), **options)))


def write_small_shop(folder, *changes, n_cutoffs=2):
    """The shop, with a target of three classes and a numeric one, after the SQL statements `changes`."""
    tables = generate_shop(n_customers=60, purchases_per_customer=30, n_stores=3, n_cutoffs=n_cutoffs)
    database, schema = write_shop(folder, tables)
    schema.write_text(SHOP_SCHEMA)
    targets = """
        CREATE OR REPLACE TABLE checkup AS SELECT *,
            CASE WHEN churned THEN 'gone' WHEN spend > 200 THEN 'keen' ELSE 'calm' END AS mood
        FROM (
            SELECT *, (
                SELECT round(coalesce(sum(amount), 0)) + c.customer_id * 37 % 100 FROM purchase p
                WHERE p.customer_id = c.customer_id AND bought_on BETWEEN as_of - 90 AND as_of - 1
            ) AS spend FROM checkup c)"""
    run_sql(database, targets, *changes)
    return database, schema


def run_sql(database, *statements):
    """Runs the statements on a fresh connection, and returns the rows of the last."""
    with duckdb.connect(database) as connection:
        for statement in statements:
            connection.execute(statement)
        return connection.df()


def open_task(database, schema, target=None, **options):
    return sqlrel.Task(sqlrel.connect(database, schema=schema, **options), target=target)


def outputs(model, X):
    """Example by column: the features, then the probabilities or the prediction."""
    predict = getattr(model, "predict_proba", getattr(model, "predict", None))
    return np.column_stack([model.transform(X), *([predict(X)] if predict else [])])


def saved(model, folder):
    model.save(folder / "saved.json")
    return (folder / "saved.json").read_text()


def assert_sql_agrees(model, database, X, keys, *settings, **scored):
    """The exported queries, run on a fresh connection, give what Python gives for X, which holds all scored rows."""

    def exported(what):
        rows = run_sql(database, *settings, model.to_sql(what=what, **scored))
        assert list(rows.columns[: len(keys)]) == keys and len(rows) == len(X)
        return rows.sort_values(keys).iloc[:, len(keys) :]

    X = X.sort_values(keys)
    features, in_sql = model.transform(X), exported("features")
    assert list(in_sql.columns) == list(features.columns)
    np.testing.assert_allclose(in_sql.to_numpy(float), features.to_numpy(), rtol=1e-9, atol=1e-9)
    if hasattr(model, "predict_proba"):
        in_sql = exported("predictions")
        np.testing.assert_allclose(in_sql.iloc[:, 1:].to_numpy(float), model.predict_proba(X), rtol=0, atol=1e-9)
        assert in_sql.iloc[:, 0].tolist() == model.predict(X).tolist()
    elif hasattr(model, "predict"):
        np.testing.assert_allclose(exported("predictions").iloc[:, 0].to_numpy(float), model.predict(X), rtol=1e-9)


@contextmanager
def warnings_given():
    """Yields a list that holds the text of sqlrel's warnings once the block ends."""
    texts = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield texts
    texts += [str(each.message) for each in caught if each.category is sqlrel.SqlrelWarning]


def days(*offsets):
    return [pd.Timestamp("2024-01-01") + pd.Timedelta(days=offset) for offset in offsets]


def count_of(task, *steps, where=(), function="count", of=None):
    """An aggregate along links, each given as (referencing table, column, whether it is followed up)."""
    links = {(link.table, link.columns[0]): link for link in task.db.schema.links}
    path, last = tuple(Step(links[table, column], up) for table, column, up in steps), len(steps) - 1
    feature = over(path, function, of and Attribute(last, Field(of)))
    for test in where:
        feature = feature.where(Condition(last, test))
    return feature


def given(task, *features, long_histories=()):
    """A transformer whose features are given and not learned, so that none can drop out of a test."""
    model = sqlrel.FeatureLearner(task)
    model.adopt(
        Model("FeatureLearner", task.problem, Ensemble(features, (0.0,) * len(features)), long_histories=long_histories)
    )
    return model
