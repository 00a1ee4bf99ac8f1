import tempfile

import pytest


@pytest.fixture
def no_leftovers(tmp_path, monkeypatch):
    """A temporary folder that must be empty again when the test ends."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not list(folder.glob("sqlrel-*"))
