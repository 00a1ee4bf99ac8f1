"""Compares what an engine returns with Python's values."""

import itertools

import numpy as np


def assert_close(names, rows, expected, context=""):
    """`expected` has a row for each of the last columns of `rows`."""
    assert len(rows) == expected.shape[1]
    first = len(names) - len(expected)
    assert first >= 0
    for name, column, wanted in zip(names[first:], list(zip(*rows, strict=True))[first:], expected, strict=True):
        assert all(value is None or type(value) is float for value in column), f"{name} is not a double: {column}"
        np.testing.assert_allclose(np.array(column, float), wanted, rtol=1e-9, atol=1e-9, err_msg=f"{name} {context}")


def assert_predictions(names, rows, model, values):
    if not model.classes:
        return assert_close(names, rows, model.ensemble.numbers(values).T)
    shares = model.ensemble.probabilities(values)
    assert_close(names, rows, shares.T)
    assert [row[names.index("prediction")] for row in rows] == [model.classes[i] for i in shares.argmax(axis=1)]
    return None


def by_key(result, n_keys=1):
    names, rows = result
    return names, sorted(rows, key=lambda row: row[:n_keys])


def assert_views_agree(engine, estimator, rows=None, prefix="sqlrel_"):
    """`rows` are the scored rows, in the order of their key."""
    model = estimator.fitted_model()
    values = estimator.feature_values(estimator.task.all_rows() if rows is None else rows)
    n_keys = len(model.problem.examples.key)
    n_seen = 0
    for part in itertools.count(1):  # features that do not fit in one view continue in the next
        suffix = f"_{part}" if part > 1 else ""
        names, found = by_key(engine.query(f"SELECT * FROM {prefix}features{suffix}"), n_keys)
        held = slice(n_seen, n_seen := n_seen + len(names) - n_keys)
        assert names[n_keys:] == list(estimator.get_feature_names_out()[held])
        assert_close(names, found, values[held])
        if n_seen == len(values):
            break
    assert_predictions(*by_key(engine.query(f"SELECT * FROM {prefix}predictions"), n_keys), model, values)


def assert_features_agree(engine, estimator, rows=None, **scored):
    values = estimator.feature_values(estimator.task.all_rows() if rows is None else rows)
    assert_close(*by_key(engine.query(estimator.to_sql(engine.dialect, "features", **scored))), values)
