"""No other process can write to a DuckDB file while sqlrel reads it, and any can between calls."""

import sys
from subprocess import PIPE, Popen

import duckdb
import pytest

import sqlrel
from sqlrel import progress
from tests.estimators.support import run_sql, small

WRITER = """
import sys, duckdb
for path in sys.stdin:
    try:
        with duckdb.connect(path.strip()) as connection:
            connection.execute("UPDATE item SET x = x")
        print("written", flush=True)
    except duckdb.IOException as error:
        print("refused" if "lock" in str(error) else repr(error), flush=True)
"""


@pytest.fixture(scope="module")
def try_writing():
    with Popen([sys.executable, "-c", WRITER], stdin=PIPE, stdout=PIPE, text=True) as writer:

        def attempt(path):
            print(path, file=writer.stdin, flush=True)
            return writer.stdout.readline().strip()

        yield attempt


@pytest.fixture
def path(tmp_path):
    """With this suffix, only the file's first bytes tell it from SQLite's."""
    run_sql(tmp_path / "shop.db", "CREATE TABLE item AS SELECT range AS id, range % 7 AS x, x > 3 AS y FROM range(60)")
    return tmp_path / "shop.db"


@pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")
def test_a_write_during_a_fit_is_refused(path, try_writing):
    task, attempts = sqlrel.Task(sqlrel.connect(path), "item", "y"), {}
    X, y = task.examples()
    assert try_writing(path) == "written"  # so the fit checks the keys again, in a session inside its own
    with progress.listening(lambda stage, *_: attempts.update({stage: attempts.get(stage) or try_writing(path)})):
        small("ForestClassifier", task).fit(X, y)
    assert len(attempts) > 1 and set(attempts.values()) == {"refused"}
    assert try_writing(path) == "written"


@pytest.mark.parametrize("threads", [None, 1])
def test_another_connect_keeps_the_lock(path, try_writing, threads, no_leftovers):
    with sqlrel.connect(path).engine.session():
        sqlrel.connect(path, threads=threads)
        assert try_writing(path) == "refused"
    assert try_writing(path) == "written"


def test_the_lock_of_the_users_own_connection_is_kept(path, try_writing):
    with duckdb.connect(path):
        sqlrel.connect(path)
        assert try_writing(path) == "refused"


def test_a_session_starts_afresh_after_one_that_spilled_or_did_not(path, no_leftovers):
    engine, budgets = sqlrel.connect(path, threads=2, memory_limit="60MB").engine, set()
    for n_rows in (10, 6_000_000, 6_000_000, 10):
        with engine.session() as session:
            budgets.add(session.budget())
            session.connection.execute(f"CREATE TEMPORARY TABLE made AS SELECT hash(range) FROM range({n_rows})")
            assert bool(list(no_leftovers.glob("sqlrel-*/*"))) == (n_rows > 10)
        assert not list(no_leftovers.iterdir())
    assert [each.threads for each in budgets] == [2]


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_no_thread_of_duckdb_outlasts_a_call(path):
    script = """
import os, sys, time
from pathlib import Path
from sqlrel.engines.duckdb import file_engine
before = len(os.listdir("/proc/self/task"))
engine = file_engine(Path(sys.argv[1]), {"threads": "4"})
with engine.session():
    assert len(os.listdir("/proc/self/task")) > before
time.sleep(0.2)
assert len(os.listdir("/proc/self/task")) <= before
"""
    assert not Popen([sys.executable, "-c", script, path]).wait()
