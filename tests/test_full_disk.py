"""A full disk, imitated by a limit on the size of files, and memory that runs out."""

import gc
import os
import pickle
import re
import resource
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sqlglot

from sqlrel import SqlrelError, connect
from sqlrel.engines.duckdb import memory_engine
from sqlrel.engines.scratch import ScratchFolder
from sqlrel.files import replacing

LIMITS = {"memory_limit": "60MB", "threads": "1"}
SPILLING = sqlglot.parse_one("SELECT hash(i) AS a, hash(i + 1) AS b FROM range(6000000) AS t(i)", "duckdb")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The temporary folder, which must end up empty."""
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    gc.collect()
    assert not list(folder.iterdir())


@contextmanager
def full_disk(room=10_000):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def naming(scratch):
    return pytest.raises(SqlrelError, match=f"temporary files in {re.escape(str(scratch))}: .*TMPDIR")


def test_a_spill_that_cannot_be_written_names_the_folder_and_the_way_out(scratch):
    with naming(scratch), full_disk(), memory_engine(LIMITS) as engine, engine.session() as session:
        session.materialise(SPILLING)


def test_a_spill_that_duckdb_knows_would_not_fit_names_the_folder(scratch):
    limits = LIMITS | {"max_temp_directory_size": "1MB"}  # by default, most of the disk's free space
    with naming(scratch), memory_engine(limits) as engine, engine.session() as session:
        session.materialise(SPILLING)


def test_a_csv_files_clean_copy_that_does_not_fit_names_the_folder(scratch, tmp_path):
    (file := tmp_path / "t.csv").write_text("a,b\n" + "1,2\n" * 10_000)
    with naming(scratch), full_disk():
        connect(file)


@pytest.mark.parametrize("room", [10_000, 30_000, 500_000])
def test_a_snapshot_that_does_not_fit_names_the_folder(scratch, room):
    db = connect({"t": pa.table({"n": range(50_000)})})
    with naming(scratch), full_disk(room):
        pickle.dumps(db)


def test_running_out_of_memory_names_the_limit(scratch):
    query = sqlglot.parse_one("SELECT list(i) FROM range(50000000) AS t(i)", "duckdb")
    failing = pytest.raises(SqlrelError, match=r"ran out of memory.*memory_limit")
    with failing, memory_engine(LIMITS) as engine, engine.session() as session:
        session.rows(query)


def test_a_temporary_folder_that_cannot_be_made_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(SqlrelError, match=r"temporary folder in .*gone: .*TMPDIR"):
        ScratchFolder()


@pytest.mark.parametrize(
    "write",
    [lambda file: file.write_text("x" * 20_000), lambda file: pq.write_table(pa.table({"n": range(20_000)}), file)],
    ids=["text", "parquet"],
)
def test_an_output_file_that_does_not_fit_leaves_the_older_one(tmp_path, write):
    (target := tmp_path / "result").write_text("older")
    failing = pytest.raises(SqlrelError, match=r"Cannot write .*result: .*Free some space")
    with failing, full_disk(), replacing(target) as draft:
        write(draft)
    assert {file: file.read_text() for file in tmp_path.iterdir()} == {target: "older"}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs the device that is always full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_standard_output_on_a_full_disk_is_an_error(unbuffered):
    command, environment = [sys.executable, "-m", "sqlrel", "--version"], os.environ | {"PYTHONUNBUFFERED": unbuffered}
    with Path("/dev/full").open("w") as full:
        ended = subprocess.run(command, env=environment, stdout=full, stderr=subprocess.PIPE, text=True)
    assert ended.returncode == 2
    assert re.fullmatch("error: Cannot write the output: .*Free some space.*\n", ended.stderr)
