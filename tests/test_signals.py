"""Ctrl-C, SIGTERM and SIGHUP, sent to real processes in the middle of work that would never end."""

import os
import signal
import subprocess
import sys
import time

import pytest

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

PRELUDE = """
import signal, sys
from sqlrel.files import replacing
from sqlrel.engines.scratch import ScratchFolder
def ready():
    print("ready", flush=True)
"""
# A single task, which a second thread can take while the first only waits.
QUERY = """
import sqlglot
from sqlrel.engines.duckdb import memory_engine
query = sqlglot.parse_one("SELECT sum(hash(a.i * b.i) % 7) FROM range(10000000) a(i), range(100000) b(i)", "duckdb")
with memory_engine({"threads": "2"}) as engine, engine.session() as session, replacing("scores.csv"):
    try:
        ready()
        session.rows(query)
    except KeyboardInterrupt:
        sys.exit(session.rows(sqlglot.select("42"))[0][0])
"""
AS_COMMAND = "from sqlrel.cli.main import exit_on_signals; exit_on_signals()\n"


def signalled(script, number, folder, ignored=()):
    """The exit status. The folder is both the working and the temporary one, and must end up empty."""

    def reset_signals():  # a shell makes its background jobs ignore some, and a child inherits that
        for each in SIGNALS:
            signal.signal(each, signal.SIG_IGN if each in ignored else signal.SIG_DFL)

    command, environment = [sys.executable, "-c", PRELUDE + script], os.environ | {"TMPDIR": str(folder)}
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True, preexec_fn=reset_signals
    ) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            assert any(folder.iterdir())
            time.sleep(0.3)
            process.send_signal(number)
            process.wait(timeout=60)
        finally:
            process.kill()
    assert not list(folder.iterdir())
    return process.returncode


def test_ctrl_c_cancels_a_query_and_leaves_the_session_usable(tmp_path):
    assert signalled(QUERY, signal.SIGINT, tmp_path) == 42


def test_a_program_that_exits_on_sigterm_cancels_its_query_and_leaves_nothing(tmp_path):
    script = f"signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))\n{QUERY}"
    assert signalled(script, signal.SIGTERM, tmp_path) == 7


@pytest.mark.parametrize("number", SIGNALS)
def test_a_signal_cancels_a_commands_query_and_leaves_nothing(tmp_path, number):
    assert signalled(AS_COMMAND + QUERY, number, tmp_path) == 128 + number


def test_a_command_under_nohup_outlives_its_terminal(tmp_path):
    script = "with ScratchFolder(): ready(); import time; time.sleep(2); sys.exit(5)"
    assert signalled(AS_COMMAND + script, signal.SIGHUP, tmp_path, ignored=[signal.SIGHUP]) == 5


def test_a_forked_worker_leaves_its_parents_folder(tmp_path):
    script = """
import os, time
folder = ScratchFolder()
if not os.fork():
    sys.exit()
os.wait()
ready()
time.sleep(60)
"""
    assert signalled(AS_COMMAND + script, signal.SIGTERM, tmp_path) == 143


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.sampled
def test_a_command_stops_on_a_signal_that_lands_in_a_callback_from_c(tmp_path, number):
    script = """
import ctypes, time
with ScratchFolder():
    ctypes.CFUNCTYPE(None)(lambda: ready() or time.sleep(30))()
    for _ in range(300):
        time.sleep(0.1)
"""
    assert signalled(AS_COMMAND + script, number, tmp_path) == 128 + number
