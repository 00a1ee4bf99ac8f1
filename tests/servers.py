"""Throw-away servers on loopback: PostgreSQL, MariaDB and Oracle's MySQL.

The fixtures `postgres`, `mariadb` and `mysql` give a test an empty database of its own; `server` gives each in turn.
Every pytest process starts its own servers, on first use.
"""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

import pyarrow as pa
import pytest

from sqlrel import SqlrelError
from sqlrel.sources.address import find_address
from sqlrel.sources.drivers import open_connection

_numbers = itertools.count()
_MYSQL_PROGRAMS = Path(__file__).parents[1] / "build" / "mysql" / "bin"  # where `make mysql` puts them

# MySQL is slow to start, so one process runs all its tests. What every engine is tested for, it gets in the full run.
on_mysql = pytest.mark.xdist_group("mysql")
MYSQL_IN_FULL = pytest.param("mysql", marks=[on_mysql, pytest.mark.full])


@dataclass(frozen=True)
class Server:
    dialect: str
    port: int
    database: str
    folder: Path | None = None  # of its data

    @property
    def url(self):
        return self.url_as("postgres" if self.dialect == "postgres" else "root")

    def url_as(self, credentials):
        return f"{self.dialect}://{credentials}@127.0.0.1:{self.port}/{self.database}"

    def connect(self):
        return open_connection(find_address(self.url))

    def run(self, *statements):
        """Runs the statements on one connection, and returns the rows of the last."""
        with self.connect() as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else []

    def quoted(self, *names):
        mark = '"' if self.dialect == "postgres" else "`"
        return ", ".join(mark + name.replace(mark, 2 * mark) + mark for name in names)

    def new_database(self):
        name = f"test_{next(_numbers)}"
        self.run(f"CREATE DATABASE {name}")
        return replace(self, database=name)

    def load(self, tables, schema=None):
        """Stores Arrow tables or DuckDB relations by name, and declares the keys and links of a sqlrel schema."""
        with self.connect() as connection, connection.cursor() as cursor:
            for name, rows in tables.items():
                self._store(cursor, name, pa.table(rows))
            for table in schema.tables if schema else ():
                if table.key:
                    cursor.execute(f"ALTER TABLE {self.quoted(table.name)} ADD PRIMARY KEY ({self.quoted(*table.key)})")
            for link in schema.links if schema else ():
                cursor.execute(
                    f"ALTER TABLE {self.quoted(link.table)} ADD FOREIGN KEY ({self.quoted(*link.columns)}) "
                    f"REFERENCES {self.quoted(link.to)} ({self.quoted(*link.to_columns)})"
                )

    def _store(self, cursor, name, rows):
        columns = ", ".join(f"{self.quoted(field.name)} {self._type(rows[field.name])}" for field in rows.schema)
        cursor.execute(f"CREATE TABLE {self.quoted(name)} ({columns})")
        in_utc = [c.cast(pa.timestamp("us")) if pa.types.is_timestamp(c.type) else c for c in rows.columns]
        values = list(zip(*(column.to_pylist() for column in in_utc), strict=True))
        if self.dialect == "postgres":
            with cursor.copy(f"COPY {self.quoted(name)} FROM STDIN") as copy:
                for row in values:
                    copy.write_row(row)
        else:
            marks = ", ".join(["%s"] * rows.num_columns)
            cursor.executemany(f"INSERT INTO {self.quoted(name).replace('%', '%%')} VALUES ({marks})", values)

    def _type(self, values):
        kind, is_postgres = values.type, self.dialect == "postgres"
        if pa.types.is_timestamp(kind):
            if kind.tz:
                return "timestamptz" if is_postgres else "timestamp(6) NULL"
            return "timestamp" if is_postgres else "datetime(6)"
        if pa.types.is_decimal(kind):
            return f"decimal({kind.precision}, {kind.scale})"
        if pa.types.is_float32(kind):
            return "real" if is_postgres else "float"
        simple = {
            pa.types.is_boolean: "boolean",
            pa.types.is_integer: "bigint",
            pa.types.is_floating: "double precision",
            pa.types.is_date: "date",
        }
        if found := [name for holds, name in simple.items() if holds(kind)]:
            return found[0]
        # MariaDB cannot use TEXT as a key.
        longest = max((len(value) for value in values.to_pylist() if value), default=1)
        return "text" if is_postgres or longest > 255 else f"varchar({longest})"


def unavailable(reason):
    """Skips the test, except in CI, where a skip would pass unnoticed."""
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def _require(what, driver, package, *programs):
    """The programs' paths."""
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda folder: float(folder.parent.name))
    search = os.pathsep.join([*map(str, versions[-1:]), os.environ.get("PATH", ""), "/usr/sbin"])
    found = [shutil.which(program, path=search) for program in programs]
    if None in found or not find_spec(driver):
        unavailable(f"{what} is not installed; it needs the Debian packages {package} and Python's {driver}")
    return found


def _require_mysql():
    """MariaDB installs a `mysqld` too."""
    for folder in (_MYSQL_PROGRAMS, *os.get_exec_path(), "/usr/sbin"):
        program = shutil.which("mysqld", path=folder)
        if program and find_spec("pymysql") and b"MariaDB" not in subprocess.check_output([program, "--version"]):
            return program
    return unavailable("Oracle's MySQL is not installed; it needs `make mysql` and Python's pymysql")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def _serving(server, setup, command, folder, stop, user=None):
    log = folder / "log"
    with log.open("w") as output:
        # Another port or socket in the environment must not reach these programs.
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "MYSQL"))}
        options = {"cwd": folder, "stdout": output, "stderr": output, "user": user, "env": environment}
        if subprocess.run(setup, check=False, **options).returncode:
            pytest.fail(log.read_text(), pytrace=False)
        process = subprocess.Popen(command, **options)
    try:
        deadline = time.monotonic() + 60
        while not _answers(server):
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.fail(log.read_text(), pytrace=False)
            time.sleep(0.1)
        yield server
    finally:
        process.send_signal(stop)
        process.wait()


def _answers(server):
    try:
        return bool(server.run("SELECT 1"))
    except SqlrelError:
        return False


@contextmanager
def running_postgres():
    initdb, program = _require("PostgreSQL", "psycopg", "postgresql", "initdb", "postgres")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    server = Server("postgres", free_port(), "postgres")
    with tempfile.TemporaryDirectory(prefix="postgres-") as name:
        folder = Path(name)
        # The owner needs no password; every other role does.
        (folder / "hba").write_text("host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n")
        for path in (folder, folder / "hba") if user else ():
            shutil.chown(path, user)
        setup = [initdb, "-D", "data", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--locale=C", "--no-sync"]
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": server.port,
            "unix_socket_directories": "",
            "hba_file": folder / "hba",
            "fsync": "off",
            "timezone": "UTC",
        }
        command = [program, "-D", "data", *(f"--{setting}={value}" for setting, value in settings.items())]
        with _serving(server, setup, command, folder, signal.SIGQUIT, user):
            yield server


@contextmanager
def running_pgbouncer(behind):
    """In transaction mode, with one connection to the server for all its clients."""
    [program] = _require("PgBouncer", "psycopg", "pgbouncer", "pgbouncer")
    server = replace(behind, port=free_port())
    with tempfile.TemporaryDirectory(prefix="pgbouncer-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        (folder / "pool.ini").write_text(
            f"[databases]\n{behind.database} = host=127.0.0.1 port={behind.port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {server.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        with _serving(server, [program, "--version"], [program, "pool.ini"], folder, signal.SIGKILL, user):
            yield server


@contextmanager
def running_mariadb():
    packages = "mariadb-server-core mariadb-client-core"
    install, program = _require("MariaDB", "pymysql", packages, "mariadb-install-db", "mariadbd")
    server = Server("mysql", free_port(), "mysql")
    with tempfile.TemporaryDirectory(prefix="mariadb-") as name:
        folder = Path(name)
        common = ["--no-defaults", f"--datadir={folder / 'data'}", f"--tmpdir={folder}", "--innodb-log-file-size=8M"]
        common += ["--user=root"] if os.geteuid() == 0 else []
        setup = [install, *common, "--auth-root-authentication-method=normal", "--skip-test-db"]
        command = [program, *common, "--bind-address=127.0.0.1", f"--port={server.port}", f"--socket={folder / 's'}"]
        command += ["--character-set-server=utf8mb4", "--default-time-zone=+00:00", "--skip-name-resolve"]
        command += ["--innodb-flush-log-at-trx-commit=0", "--debug-no-sync"]
        with _serving(server, setup, command, folder, signal.SIGKILL):
            yield server


@contextmanager
def running_mysql():
    """It makes its own authority and certificates, which are in the server's `folder`."""
    program = _require_mysql()
    with tempfile.TemporaryDirectory(prefix="mysql-") as name:
        folder = Path(name)
        server = Server("mysql", free_port(), "mysql", folder / "data")
        common = [program, "--no-defaults", f"--datadir={server.folder}", f"--tmpdir={folder}", "--skip-log-bin"]
        common += ["--user=root"] if os.geteuid() == 0 else []
        common += ["--innodb-flush-method=nosync", "--innodb-doublewrite=off", "--innodb-flush-log-at-trx-commit=0"]
        command = [*common, "--bind-address=127.0.0.1", f"--port={server.port}", f"--socket={folder / 's'}"]
        command += ["--mysqlx=off", "--performance-schema=off", "--default-time-zone=+00:00"]
        with _serving(server, [*common, "--initialize-insecure"], command, folder, signal.SIGKILL):
            yield server


@pytest.fixture(scope="session")
def postgres_server():
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def mariadb_server():
    with running_mariadb() as server:
        yield server


@pytest.fixture(scope="session")
def mysql_server():
    with running_mysql() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    return postgres_server.new_database()


@pytest.fixture
def mariadb(mariadb_server):
    return mariadb_server.new_database()


@pytest.fixture
def mysql(mysql_server):
    return mysql_server.new_database()


@pytest.fixture(params=["postgres", "mariadb", MYSQL_IN_FULL])
def server(request):
    return request.getfixturevalue(request.param)
