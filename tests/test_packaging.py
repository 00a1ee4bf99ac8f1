"""The built wheel, away from the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import sqlrel

ROOT = Path(__file__).parents[1]


@pytest.mark.external
def test_the_wheel_holds_all_of_sqlrel_and_nothing_else_and_runs(small_shop, tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True)
    [path] = tmp_path.glob("*.whl")
    metadata = f"sqlrel-{sqlrel.__version__}.dist-info/"
    with zipfile.ZipFile(path) as wheel:
        packed = {name for name in wheel.namelist() if not name.startswith(metadata)}
        assert b"sqlrel = sqlrel.cli.main:main" in wheel.read(f"{metadata}entry_points.txt")
        wheel.extractall(tmp_path / "installed")
    assert {name.partition("/")[0] for name in packed} == {"sqlrel"}
    assert packed >= {"sqlrel/py.typed", *(file.relative_to(ROOT).as_posix() for file in ROOT.glob("sqlrel/**/*.py"))}

    script = "import sqlrel.cli.main as cli; print(cli.__file__); cli.main()"
    printed = subprocess.check_output(
        [sys.executable, "-c", script, "inspect", small_shop[0]],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(tmp_path / "installed")},
        text=True,
    )
    assert printed.startswith(str(tmp_path / "installed")) and "purchase(customer_id)" in printed
