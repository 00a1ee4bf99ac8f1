"""Opens DB-API connections to SQLite, PostgreSQL and MySQL. A driver's errors become short ones with no password."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path, PurePath
from types import ModuleType
from typing import Any

from sqlrel.errors import SqlrelError
from sqlrel.sources.address import Address
from sqlrel.sources.mysql_options import mysql_arguments

_DRIVERS = {"sqlite": "sqlite3", "postgres": "psycopg", "mysql": "pymysql"}
_CONNECT_SECONDS = 10
_BUSY_SECONDS = 5.0

_REMEDIES = {
    "mismatch, certificate": "Use the host's name that its certificate has, or ssl_mode=VERIFY_CA.",
    "certificate verify failed": "Check that the URL names the authority that signed the server's certificate.",
    "package is required": "Install it with pip.",
    "password authentication|no password|access denied": "Check the user, the password and their rights.",
    "connection refused|resolve host|can't connect|timeout expired": "Check the host and port, and that it is running.",
    "is locked|lock timeout|lock wait": "Another program is writing to it; try again when that is done.",
    "image is malformed|not a database": "The file is damaged, cut short or encrypted; copy it again.",
    "(lost|terminating|closed the) connection|gone away|connection is": "The connection dropped; try again.",
}


@contextmanager
def open_connection(address: Address, *, writable: bool = False) -> Iterator[Any]:
    """A connection in autocommit mode, closed after the block. Errors inside the block are translated too.

    `writable` matters to SQLite alone: on a server, it is a transaction that is read-only.
    """
    with explaining(address, f"Cannot connect to {address}"):
        if address.dialect == "sqlite":
            connection = _open_sqlite(Path(address.database), writable)
        else:
            connection = _open_postgres(address) if address.dialect == "postgres" else _open_mysql(address)
    with explaining(address, f"Cannot use {address}"), closing(connection):
        yield connection


@contextmanager
def explaining(address: Address, context: str, remedy: str = "") -> Iterator[None]:
    """Turns the driver's errors into ours."""
    driver = _driver(address.dialect)
    try:
        yield
    except (driver.Error, OSError, UnicodeError) as error:
        # PyMySQL's errors are a number and a text.
        said = str(error.args[-1] if len(error.args) == 2 else error).strip() or type(error).__name__
        reason = address.scrub(said).splitlines()[0][:300].rstrip(".")
        fitting = (each for signs, each in _REMEDIES.items() if re.search(signs, reason, re.IGNORECASE))
        failure = SqlrelError(f"{context}: {reason}. {next(fitting, remedy)}".strip())
        try:
            raise failure from None
        finally:
            failure.__context__ = None  # the driver's error holds its connection, and so the password


def _driver(dialect: str) -> ModuleType:
    try:
        return import_module(_DRIVERS[dialect])
    except ImportError:
        raise SqlrelError(
            f"A {dialect} database needs the {_DRIVERS[dialect]} driver. "
            f'In your clone of sqlrel, run: pip install ".[{dialect}]"'
        ) from None


def _open_sqlite(path: Path, writable: bool) -> sqlite3.Connection:
    if not path.is_file():
        raise SqlrelError(f"There is no file {path}; check the path.")
    uri = f"{sqlite_uri(path)}?mode={'rw' if writable else 'ro'}"
    return sqlite3.connect(uri, uri=True, timeout=_BUSY_SECONDS, isolation_level=None)


def sqlite_uri(path: PurePath) -> str:
    """SQLite refuses a host, so that of a Windows share goes in the path."""
    return re.sub("^file://(?!/)", "file:////", path.as_uri())


def _open_postgres(address: Address) -> Any:
    hosts, ports = (",".join(str(part or "") for part in parts) for parts in zip(*address.servers, strict=True))
    given = {"host": hosts, "port": ports, "dbname": address.database, "user": address.user}
    settings = {
        "connect_timeout": _CONNECT_SECONDS,
        "application_name": "sqlrel",
        **{name: value for name, value in {**given, "password": address.password}.items() if value},
        **address.options,
        "client_encoding": "UTF8",
    }
    psycopg = _driver("postgres")
    return psycopg.connect(psycopg.conninfo.make_conninfo(**settings), autocommit=True, prepare_threshold=None)


def _open_mysql(address: Address) -> Any:
    if not address.database:
        raise SqlrelError(f"The URL names no database. Add one: {address}DATABASE")
    settings = {"connect_timeout": _CONNECT_SECONDS, "charset": "utf8mb4", **mysql_arguments(address.options)}
    try:
        return _driver("mysql").connect(
            host=address.host or None,
            port=address.port or 0,
            database=address.database,
            user=address.user or None,
            password=address.password.encode(),  # PyMySQL would encode text as Latin-1
            autocommit=True,
            **settings,
        )
    except RuntimeError as error:  # the server's way to log in needs a package that is not installed
        raise OSError(str(error)) from None
