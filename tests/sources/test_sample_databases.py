"""Chinook and Northwind give the same tables and predictions from SQLite, PostgreSQL and MariaDB."""

from dataclasses import replace

import pandas as pd
import pytest

from sqlrel.cli.main import main
from sqlrel.schema.file import SchemaFile
from sqlrel.sources.source import open_source
from tests.datasets import require
from tests.extent import IS_FULL
from tests.sources.copies import connect_quietly, copied

pytestmark = [pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning"), pytest.mark.external]

SAMPLES = {
    "chinook": ("Chinook_Sqlite.sqlite", "Track", ["--target", "GenreId = 1"], 3503),
    "northwind": ("northwind.sqlite", "Products", ["--target", "UnitPrice > 20"], 77),
}


@pytest.fixture(scope="module", params=SAMPLES)
def sample(request, postgres_server, mariadb_server):
    """The sample's name, and the file and two URLs that hold it."""
    file = require(request.param) / "raw" / SAMPLES[request.param][0]
    db = connect_quietly(file)
    servers = [postgres_server.new_database(), mariadb_server.new_database()]
    for server in servers:
        tables = {name: copied(db, name) for name in db.schema.table_names}
        server.load(tables, open_source(file, {}, SchemaFile(), []).declared)
    return request.param, [str(file), *(server.url for server in servers)]


def contents(db):
    return {
        table.name: (
            replace(table, columns=tuple(replace(column, storage=None) for column in table.columns)),
            copied(db, table.name).sort_by([(name, "ascending") for name in table.key]),
        )
        for table in db.schema.tables
    }


def test_the_three_copies_are_equal(sample):
    name, sources = sample
    first, *others = (connect_quietly(source, table=SAMPLES[name][1]) for source in sources)
    assert len(first.schema.links) == {"chinook": 11, "northwind": 13}[name]
    for other in others:
        assert other.schema.links == first.schema.links
        assert contents(other) == contents(first)


def run(*arguments):
    with pytest.raises(SystemExit) as ended:
        main([str(argument) for argument in arguments])
    assert ended.value.code == 0


@pytest.mark.parametrize("sample", list(SAMPLES) if IS_FULL else ["northwind"], indirect=True)
def test_one_command_learns_the_same_from_each(sample, tmp_path):
    name, sources = sample
    _, table, task, n_rows = SAMPLES[name]
    small = ["--no-score", "--set", "n_estimators=5", "--set", "max_depth=1", "--set", "n_features=10"]
    model, out, scores = tmp_path / "model.json", tmp_path / "scores.csv", []
    for source in sources:
        run("learn", source, "--table", table, *task, *small, "--out", model)
        run("predict", model, source, "--out", out)
        scores.append(pd.read_csv(out))
    assert len(scores[0]) == n_rows and scores[0].iloc[:, -1].nunique() > 1
    assert scores[1].equals(scores[0]) and scores[2].equals(scores[0])
