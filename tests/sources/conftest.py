import tempfile

import pytest

from tests.servers import mariadb, mariadb_server, mysql, mysql_server, postgres, postgres_server, server  # noqa: F401


@pytest.fixture
def no_leftovers(tmp_path, monkeypatch):
    """A temporary folder that must be empty again when the test ends."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not list(folder.glob("sqlrel-*"))
