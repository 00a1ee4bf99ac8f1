"""A throw-away Trino on loopback, with tables in Iceberg on the local disk."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.servers import free_port, unavailable

# `make trino` installs it here.
HOME = Path(os.environ.get("SQLREL_TRINO", Path(__file__).parents[2] / "build" / "trino"))


def _configure(folder, installed, port):
    (folder / "plugin").mkdir()
    for plugin in ("iceberg", "memory"):
        (folder / "plugin" / plugin).symlink_to(installed / "plugin" / plugin)
    files = {
        "node.properties": ["node.environment=test", "node.bind-ip=127.0.0.1", "node.internal-address=127.0.0.1"],
        "jvm.config": [
            "-Xmx3G",
            "-XX:TieredStopAtLevel=1",
            "-XX:ReservedCodeCacheSize=512M",
            "-XX:+UseSerialGC",
            "-Djdk.attach.allowAttachSelf=true",
        ],
        "config.properties": [
            f"http-server.http.port={port}",
            f"discovery.uri=http://127.0.0.1:{port}",
            f"plugin.dir={folder / 'plugin'}",
            "task.concurrency=1",
            "query.max-stage-count=1000",  # as docs/deployment.md advises for a model over many paths
        ],
        "catalog/memory.properties": ["connector.name=memory"],
        "catalog/iceberg.properties": [
            "connector.name=iceberg",
            "iceberg.catalog.type=TESTING_FILE_METASTORE",
            f"hive.metastore.catalog.dir={(folder / 'tables').as_uri()}",
        ],
    }
    (folder / "etc" / "catalog").mkdir(parents=True)
    for name, lines in files.items():
        (folder / "etc" / name).write_text("\n".join(lines) + "\n")


def _answers(port):
    import trino

    try:
        connection = trino.dbapi.connect("127.0.0.1", port, user="test", max_attempts=1)
        return bool(connection.cursor().execute("SHOW SCHEMAS FROM memory").fetchall())
    except trino.exceptions.Error:
        return False


@contextmanager
def running_trino(folder):
    """Gives its port."""
    installed, port, log = HOME / "opt" / "trino-server", free_port(), folder / "log"
    if not installed.is_dir() or not find_spec("trino"):
        unavailable("Trino is not installed; it needs `make trino` and Python's trino")
    _configure(folder, installed, port)
    command = [sys.executable, installed / "bin" / "launcher.py", "run", "--etc-dir", folder / "etc"]
    environment = {**os.environ, "PATH": os.pathsep.join([str(HOME / "bin"), os.environ["PATH"]])}
    with log.open("w") as output:
        process = subprocess.Popen(
            [*command, "--data-dir", folder / "data"], stdout=output, stderr=output, env=environment
        )
    try:
        deadline = time.monotonic() + 600
        while not _answers(port):
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(log.read_text()[-5000:], pytrace=False)
            time.sleep(1)
        yield port
    finally:
        process.kill()
        process.wait()
