"""Synthetic tasks with long histories, whose label comes from the latest purchase before the cutoff."""

from typing import Any

import duckdb
import numpy as np
import pandas as pd

import sqlrel
from benchmarks.tasks import PublicTask

_START = np.datetime64("2020-01-06", "s")
_WEEK = 7 * 24 * 3600
_TABLES = """
CREATE TABLE {owner} ({owner}_id BIGINT PRIMARY KEY, region VARCHAR);
CREATE TABLE purchase (
    purchase_id BIGINT PRIMARY KEY, {owner}_id BIGINT REFERENCES {owner}, created_at TIMESTAMP, amount DOUBLE,
    channel VARCHAR);
CREATE TABLE checkup (checkup_id BIGINT PRIMARY KEY, {owner}_id BIGINT REFERENCES {owner}, as_of TIMESTAMP, label BOOL);
"""


def customers(purchases: int, cutoffs: int, n: int = 200, noise: float = 0.05) -> PublicTask:
    """Each customer has that many purchases, and weekly cutoffs over the later half of them."""
    moments = np.tile(_WEEK * np.arange(cutoffs, 2 * cutoffs), (n, 1))
    return _task("customer", purchases, moments, 2 * cutoffs * _WEEK, noise, np.random.default_rng(0))


def stores(purchases: int, examples: int, n: int = 5, noise: float = 0.05) -> PublicTask:
    """Each store has that many purchases in a year, which that many examples share, each at a moment of its own."""
    rng, year = np.random.default_rng(0), 52 * _WEEK
    return _task("store", purchases, rng.integers(year // 10, year, (n, examples)), year, noise, rng)


def _task(
    owner: str, purchases: int, cutoffs: np.ndarray, span: int, noise: float, rng: np.random.Generator
) -> PublicTask:
    """`cutoffs` has a row per owner, in seconds. The latest fifth of them is held out."""
    n = len(cutoffs)
    times = np.sort(rng.integers(0, span, (n, purchases)))
    amounts = rng.uniform(0, 100, times.shape).round(2)
    seen = np.array([np.searchsorted(*pair) for pair in zip(times, cutoffs, strict=True)])
    labels = (seen > 0) & (np.take_along_axis(amounts, seen - 1, axis=1) > 50)
    labels ^= rng.random(labels.shape) < noise
    connection = duckdb.connect(config={"threads": 1})
    connection.execute(_TABLES.format(owner=owner))
    _insert(connection, owner, rng.choice(["north", "south", "east", "west"], n))
    channels = rng.choice(["web", "shop", "phone"], times.shape)
    _insert(connection, "purchase", np.arange(n).repeat(purchases), _START + times, amounts, channels)
    _insert(connection, "checkup", np.arange(n).repeat(cutoffs.shape[1]), _START + cutoffs, labels)
    task = sqlrel.Task(sqlrel.connect(connection), "checkup", "label", "as_of")
    X, y = task.examples()
    held_out = (X.as_of >= X.as_of.quantile(0.8)).to_numpy()
    return PublicTask(task, X, y, "AUC", [(~held_out, held_out)])


def _insert(connection: Any, table: str, *columns: np.ndarray) -> None:
    """Rows are numbered for their key."""
    values = (np.arange(columns[0].size), *(column.ravel() for column in columns))
    connection.from_df(pd.DataFrame({f"c{i}": column for i, column in enumerate(values)})).insert_into(table)
