"""Find the public data sets, which are kept outside the repository."""

import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("SQLREL_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data").resolve()


def require(name: str) -> Path:
    """A data set's folder. Without it a test is skipped, except in CI, where a skip would pass unnoticed."""
    folder = DATA / name
    if not folder.is_dir():
        reason = f"the data set {name} is not in {DATA}; set SQLREL_DATA to the folder that holds it"
        if os.environ.get("CI"):
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
    return folder


def files_of(name: str) -> list[Path]:
    """The Parquet files that the schema file of this name describes."""
    folder, labels = require(name.split("-")[0]), "more" if name == "retail-demand" else "tasks"
    return [*folder.glob("tables/*.parquet"), *folder.glob(f"{labels}/*.parquet")]
