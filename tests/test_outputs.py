"""An output replaces only an earlier one of its own kind, never an input, and keeps who may read it."""

import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path, PureWindowsPath

import duckdb
import pyarrow.parquet as pq
import pytest

import sqlrel
from sqlrel import SqlrelError
from sqlrel.cli.options import check_output
from sqlrel.sources.drivers import sqlite_uri
from tests.deployment.club import club_tables, club_task, estimator_of, few_features
from tests.deployment.exporting import export

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

WRITERS = {
    "model.json": lambda model, path: model.save(path),
    "views.sql": lambda model, path: export(model, "--out", path),
    "scores.csv": lambda model, path: model.write_predictions(path),
    "scores.parquet": lambda model, path: model.write_predictions(path),
    "report.html": lambda model, path: sqlrel.write_report(model, path, refit=False),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    task = club_task(tmp_path_factory.mktemp("club"), club_tables())
    return estimator_of(task, few_features(task))


@pytest.fixture(scope="module")
def contents(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    for name, write in WRITERS.items():
        write(model, folder / name)
    duckdb.connect(folder / "shop.duckdb").close()
    with closing(sqlite3.connect(folder / "shop.sqlite")) as connection:
        connection.execute("CREATE TABLE t (n)")
    (folder / "rows.json").write_text('[{"id": 1}]')
    return {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_of_another_kind_is_kept_whatever_its_name(model, contents, tmp_path, name):
    for other in contents.keys() - {name, "scores.csv"}:  # only its name tells that a file is CSV
        (target := tmp_path / name).write_bytes(contents[other])
        with pytest.raises(SqlrelError, match=r"(?s)Cannot write .* it\sholds"):
            WRITERS[name](model, target)
        assert {file: file.read_bytes() for file in tmp_path.iterdir()} == {target: contents[other]}


@pytest.mark.parametrize("name", ["model.json", "views.sql", "report.html"])
@pytest.mark.parametrize("other", ["orders.csv", "shop.toml", "notes.txt", "Makefile"])
def test_text_of_another_kind_is_kept(model, tmp_path, name, other):
    (target := tmp_path / other).write_text("mine")
    with pytest.raises(SqlrelError, match=r"it\sholds"):
        WRITERS[name](model, target)
    assert target.read_text() == "mine"


@pytest.mark.parametrize("name", WRITERS)
def test_an_earlier_output_is_replaced_and_keeps_its_mode(model, contents, tmp_path, name):
    target = tmp_path / (name if name.startswith("scores") else "output")
    target.write_bytes(contents[name] + b"older")
    target.chmod(0o640)
    WRITERS[name](model, target)
    assert stat.S_IMODE(target.stat().st_mode) == 0o640 and not target.read_bytes().endswith(b"older")


def test_a_pipe_is_not_replaced(model, tmp_path):
    os.mkfifo(pipe := tmp_path / "model.json")
    with pytest.raises(SqlrelError, match="it holds"):
        model.save(pipe)
    assert pipe.is_fifo()


@pytest.mark.parametrize("name", ["member.parquet", "visit/part.parquet", "visit/year=2024/part.parquet"])
def test_a_table_of_the_source_is_not_replaced_by_scores(model, tmp_path, name):
    (target := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(club_tables()["member"], target)
    with pytest.raises(SqlrelError, match="inputs"):
        check_output(target, tmp_path)
    db = sqlrel.connect(tmp_path)
    with pytest.raises(SqlrelError, match="inputs"):
        model.write_predictions(target)
    for _ in range(2):
        assert model.write_predictions(tmp_path / "scores.csv") == 8
    assert db.schema.tables


def test_sqlite_takes_the_uri_of_a_file_on_a_windows_share(tmp_path):
    assert sqlite_uri(Path("/data/a b.db")) == "file:///data/a%20b.db"
    uri = sqlite_uri(PureWindowsPath(f"/{tmp_path}/shop.db"))  # its first folder stands for the host
    assert uri.startswith("file:////")
    sqlite3.connect(uri, uri=True).close()
    assert (tmp_path / "shop.db").exists()
