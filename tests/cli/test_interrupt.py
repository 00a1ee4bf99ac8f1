"""Ctrl-C and SIGTERM, sent to a real process."""

import os
import signal
import subprocess
import sys

import pytest

from tests.estimators.support import run_sql


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.sampled
def test_a_signal_ends_a_command_quietly_and_leaves_only_the_source_and_the_older_model(run, tmp_path, number):
    run_sql("calls.duckdb", "INSERT INTO call VALUES (0, NULL)")  # its warning shows that the work has begun
    (tmp_path / "model.json").write_text("older")
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    line = "learn calls.duckdb --schema calls.toml --table visit --cutoff day --folds 100 --out model.json"
    with subprocess.Popen(
        [sys.executable, "-m", "sqlrel", *line.split()],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        # A shell makes its background jobs ignore the signal, and a child inherits that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline().startswith("warning:")
        process.send_signal(number)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 128 + number
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_signal_that_a_library_turns_into_its_own_error_still_ends_quietly():
    program = """
import signal
import sqlrel.cli.app
from sqlrel.cli.main import main

def query(*_, **__):
    try:
        signal.raise_signal(signal.SIGTERM)
    except SystemExit:
        raise RuntimeError("Query interrupted") from None

sqlrel.cli.app.app = query
main()
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert (ended.returncode, ended.stderr) == (128 + signal.SIGTERM, "")
