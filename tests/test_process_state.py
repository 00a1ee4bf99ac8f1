"""sqlrel as a guest in a fresh process."""

import pickle
import subprocess
import sys
from pathlib import Path

import sqlrel

SAMPLES = Path(__file__).parent / "samples"

WATCHED_PROGRAM = """
import gc, logging, os, signal, sys, threading

def state():
    return {
        "signals": {number: signal.getsignal(number) for number in signal.valid_signals()},
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "hooks": (sys.unraisablehook, sys.excepthook, threading.excepthook),
        "limits": (sys.getrecursionlimit(), sys.getswitchinterval()),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "folder": os.getcwd(),
    }

def check(when):
    changed = [name for name, value in state().items() if value != before[name]]
    assert not changed, f"{changed} changed {when}"
    print(when)

before = state()
import sqlrel
from sqlrel import *
from sqlrel import progress
check("by importing")

import pandas as pd
people = pd.DataFrame({"id": range(60), "y": [i % 2 for i in range(60)]})
calls = pd.DataFrame({"id": range(30), "person_id": range(1, 60, 2)})
db = connect({"person": people, "call": calls})
check("while a copy is kept")
task = Task(db, "person", "y")
X, y = task.examples()
with progress.listening(lambda *_: check("during a fit")):
    model = ForestClassifier(task, n_estimators=2, max_depth=1, random_state=0).fit(X, y)
with progress.listening(lambda *_: check("while a file is written")):
    model.write_predictions("scores.csv")
check("at the end")
"""


def test_importing_fitting_and_scoring_change_no_process_wide_state(tmp_path):
    ended = subprocess.run([sys.executable, "-c", WATCHED_PROGRAM], cwd=tmp_path, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert {"during a fit", "while a file is written", "at the end"} <= set(ended.stdout.splitlines())


def test_unpickled_features_and_conditions_are_in_english_with_nothing_else_imported():
    vote = sqlrel.load(SAMPLES / "model-v1-rules.json").rules_[0]
    rule = sqlrel.load(SAMPLES / "model-v1-summary-classifier.json").rules_[0]
    terms = [vote.test.value, vote.test, rule.conditions[0]]
    script = "import pickle, sys; terms = pickle.load(sys.stdin.buffer); print(repr(terms[0]), *terms, sep='\\n')"
    printed = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(terms))
    assert printed.decode().splitlines() == [f"<{terms[0]}>", *map(str, terms)]
