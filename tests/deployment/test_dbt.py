"""The dbt models build, and give the rows that Python gives."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

import sqlrel
from sqlrel.cli.main import main
from sqlrel.export.dbt import write_dbt
from sqlrel.export.queries import DIALECTS
from tests.deployment.agreement import assert_views_agree
from tests.deployment.club import club_on, club_tables, club_task, estimator_of, few_features

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

# dbt and mypy need different versions of pathspec, so dbt has an environment of its own.
# dbt-core 1.12 downloads its parser from outside the package index.
ENVIRONMENT = Path(sys.prefix, "dbt")
PACKAGES = ["dbt-core>=1.10,<1.12", "dbt-duckdb", "duckdb>=2.0.1,<3"]


@pytest.fixture(scope="session")
def dbt():
    program = ENVIRONMENT / "bin" / "dbt"
    if not program.exists():
        if not os.environ.get("CI"):
            pytest.skip(f"dbt is not in {ENVIRONMENT}; a run with CI=1 installs it there")
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
        subprocess.run([program.with_name("pip"), "install", "--quiet", "--no-compile", *PACKAGES], check=True)
    return program


def test_the_project_builds_and_gives_the_same_rows(dbt, new_database, tmp_path):
    engine, project = new_database("duckdb"), tmp_path / "project"
    model = club_on(engine, tmp_path)
    model.save(tmp_path / "model.json")
    for _ in range(2):
        with pytest.raises(SystemExit, match="0"):
            main(["export", str(tmp_path / "model.json"), "--dbt", str(project)])
    profile = {"target": "test", "outputs": {"test": {"type": "duckdb", "path": engine.place}}}
    (project / "profiles.yml").write_text(json.dumps({"sqlrel": profile}))
    quiet = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DBT_VERSION_CHECK": "false"}
    command = [dbt, "build", "--profiles-dir", "."]
    built = subprocess.run(
        command, cwd=project, env={**os.environ, **quiet}, capture_output=True, text=True, check=False
    )
    assert built.returncode == 0, built.stdout + built.stderr
    assert_views_agree(engine, model)

    node = json.loads((project / "target" / "manifest.json").read_text())["nodes"]["model.sqlrel.sqlrel_features"]
    assert {name for _, name in node["sources"]} == {"member", "visit"}
    descriptions = [node["columns"][name]["description"] for name in model.get_feature_names_out()]
    assert descriptions == [str(feature) for feature in model.features_]


def test_files_of_others_are_left_alone(tmp_path):
    task = club_task(tmp_path, club_tables())
    views = partial(estimator_of(task, few_features(task))._views, DIALECTS["duckdb"], "m_", None, None, None)
    (tmp_path / "dbt_project.yml").write_text("name: mine")
    files = write_dbt(tmp_path, views(), "m_")
    assert (tmp_path / "dbt_project.yml").read_text() == "name: mine"
    files[1].write_text("select 1")
    with pytest.raises(sqlrel.SqlrelError, match=r"m_predictions.sql exists, and sqlrel did not write it"):
        write_dbt(tmp_path, views(), "m_")
    assert files[1].read_text() == "select 1"
