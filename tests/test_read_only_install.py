"""sqlrel where neither its own folders nor a home can be written to, as in many containers."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sqlrel

MODEL = Path(__file__).parent / "samples" / "model-v1-boosting-classifier.json"


@pytest.fixture
def run(tmp_path):
    """Files stand where the folders would have to be made, which stops even root."""
    package = tmp_path / "sqlrel"
    shutil.copytree(Path(sqlrel.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for marker in (tmp_path / "home", *(each.with_name("__pycache__") for each in package.rglob("__init__.py"))):
        marker.touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "XDG_", "MPL"))}
    environment["HOME"] = str(tmp_path / "home")

    def command(*arguments):
        program = [sys.executable, "-m", "sqlrel", *map(str, arguments)]  # -m takes the package in the working folder
        ended = subprocess.run(program, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    return command


def test_export(run):
    assert "CREATE OR REPLACE VIEW" in run("export", MODEL)


@pytest.mark.full
def test_learning_compiles_without_a_cache(run, small_shop, tmp_path):
    database, schema = small_shop
    run("learn", database, "--schema", schema, "--out", tmp_path / "model.json")
    assert sqlrel.load(tmp_path / "model.json").features_
