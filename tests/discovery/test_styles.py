"""Discovery on whole databases that declare nothing."""

import os
import pickle
import subprocess
import sys

import pytest

from benchmarks.discovery import measure, read_truth, recall_and_precision
from tests.datasets import require
from tests.discovery.styles import STYLES
from tests.discovery.support import database, discovered, keys, links, times

PUBLIC_SETS = "carcinogenesis chinook dsstox f1 financial mutagenesis mutagenesis42 northwind trains"


@pytest.mark.parametrize("name", STYLES)
def test_links_keys_and_times_are_found_in_each_style(name):
    style = STYLES[name]
    discovery = discovered(database(style.tables))
    assert links(discovery) == set(style.links.split())
    assert {table: keys(discovery)[table] for table in style.keys} == style.keys
    assert times(discovery) == style.times


@pytest.mark.external
def test_public_sets_reach_95_percent_recall_and_precision():
    results = [measure(require(name)) for name in PUBLIC_SETS.split()]
    assert sum(len(result.true_links) for result in results) == 75
    recall, precision = recall_and_precision(results)
    assert recall >= 0.95
    assert precision >= 0.95
    for result in results:
        assert {table.name: table.key for table in result.guessed.tables} == read_truth(require(result.name)).keys
        assert {table.name: table.time for table in result.guessed.tables} == read_truth(require(result.name)).times


def test_sampled_result_ignores_row_order_and_threads(monkeypatch):
    monkeypatch.setattr("sqlrel.discovery.profile.SAMPLE_ROWS", 400)
    style = STYLES["camel case with Id keys and roles"]
    connection = database(style.tables, "SET threads = 1")
    first = discovered(connection)
    assert links(first) == set(style.links.split())
    for table in style.tables:
        connection.execute(f"CREATE OR REPLACE TABLE {table} AS FROM {table} ORDER BY hash(Id + 1)")
    connection.execute("SET threads = 4")
    assert discovered(connection) == first


def test_result_ignores_the_hash_seed_and_survives_pickling():
    program = (
        "import pickle, sys; from tests.discovery.styles import STYLES; from tests.discovery.support import *; "
        "pickle.dump([discovered(database(style.tables)) for style in STYLES.values()], sys.stdout.buffer)"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "12345", "PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, check=True).stdout
    assert pickle.loads(output) == [discovered(database(style.tables)) for style in STYLES.values()]
