"""The audit on real databases: it finds their known leaks, and none where their schema files have dealt with them."""

from pathlib import Path

import duckdb
import pytest

import sqlrel
from sqlrel.findings import Severity
from tests.checks.support import found
from tests.datasets import files_of

pytestmark = [pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning"), pytest.mark.external]

SCHEMAS = Path(__file__).parents[2] / "schemas"
WITH_A_CUTOFF = "bitcoin effort f1 financial housing icu inspections lahman nycflights13 retail retail-demand travel"


def opened(name, *tables):
    connection = duckdb.connect()
    for file in files_of(name):
        if not tables or file.stem in tables:
            connection.read_parquet(str(file)).create(f'"{file.stem}"')
    return connection


def test_travels_counters_are_caught_with_no_schema_file():
    db = sqlrel.connect(opened("travel", "engagement", "users", "posts", "comments"))
    totals = dict.fromkeys(["posts.AnswerCount", "posts.CommentCount"], "all_time_total")
    expected = {**totals, "users.LastAccessDate": "last_change"}
    assert expected.items() <= found(sqlrel.Task(db, "engagement", "target", "date")).items()


def test_the_flights_departure_delay_is_questioned_with_no_schema_file():
    task = sqlrel.Task(sqlrel.connect(opened("nycflights13", "flights")), "flights", "arr_delay >= 15")
    model = sqlrel.BoostedTreesClassifier(task, random_state=0).fit(*task.examples(sample=2000))
    [finding] = (each for each in model.findings_ if each.kind == "dominant_column")
    assert "flights.dep_delay" in finding.columns


@pytest.mark.parametrize("name", WITH_A_CUTOFF.split())
def test_a_data_set_with_its_schema_file_draws_no_leak_finding(name):
    task = sqlrel.Task(sqlrel.connect(opened(name), SCHEMAS / f"{name}.toml"))
    assert [str(each) for each in task.findings if each.severity is not Severity.WARNING] == []
