"""Runs SQL on DuckDB."""

import os
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import numpy as np
import pyarrow as pa
from sqlglot import ErrorLevel, exp

from sqlrel.budget import Budget
from sqlrel.engines import base
from sqlrel.engines.scratch import ScratchFolder
from sqlrel.errors import SqlrelError
from sqlrel.files.full_disk import lack_of_room, no_room_for_scratch
from sqlrel.sql import nodes
from sqlrel.sql.dialect import DUCKDB
from sqlrel.sql.self_joins import separate_readings

Connection = duckdb.DuckDBPyConnection
T = TypeVar("T")

# Errors that data, files or limits can cause. Any other is a fault of ours and keeps its traceback.
_USER_ERRORS = (
    duckdb.BinderException,
    duckdb.CatalogException,
    duckdb.ConnectionException,
    duckdb.ConversionException,
    duckdb.InvalidInputException,
    duckdb.IOException,
    duckdb.OutOfMemoryException,
    duckdb.OutOfRangeException,
    duckdb.PermissionException,
    duckdb.SerializationException,
)
_POLL_SECONDS = 0.1
_RESOURCES = "SELECT current_setting('threads'), parse_formatted_bytes(current_setting('memory_limit'))"
_IS_EMPTY = "SELECT sum(memory_usage_bytes) = 0 FROM duckdb_memory()"
_FILE = "__sqlrel_file"


def to_text(statement: nodes.Node) -> str:
    return statement.sql("duckdb", copy=False, unsupported_level=ErrorLevel.RAISE)


@contextmanager
def explaining(context: str) -> Iterator[None]:
    """Turns DuckDB's errors into short ones of ours."""
    try:
        yield
    except _USER_ERRORS as error:
        raise _explained(error, context) from None
    except (duckdb.TransactionException, duckdb.FatalException) as error:  # a commit or a checkpoint failed
        if reason := lack_of_room(error):
            raise no_room_for_scratch(reason) from None
        raise
    except (RuntimeError, duckdb.InterruptException) as error:
        if "interrupted" in str(error).lower():  # DuckDB swallows Ctrl-C during a query
            raise KeyboardInterrupt from None
        raise


def _explained(error: duckdb.Error, context: str) -> SqlrelError:
    said = str(error).strip().splitlines()[0]
    if isinstance(error, duckdb.IOException) and (reason := lack_of_room(error)):
        return no_room_for_scratch(reason)  # DuckDB writes nothing else for us
    if not isinstance(error, duckdb.OutOfMemoryException):
        return SqlrelError(f"{context}: {said}")
    if "max_temp_directory_size" in str(error):  # DuckDB stops just short of filling the disk
        return no_room_for_scratch("what DuckDB must spill does not fit")
    return SqlrelError(
        f"{context}: DuckDB ran out of memory: {said.removeprefix('Out of Memory Error: ').rstrip('.')}. "
        "Raise memory_limit (--memory-limit), of which DuckDB gets half, or use fewer threads."
    )


class Session(base.Session):
    dialect = DUCKDB
    is_local = True

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._worker = ThreadPoolExecutor(1, "sqlrel-query")  # its thread ends with this object

    def run(self, statement: nodes.Node, context: str = "A query failed") -> None:
        self._ask(statement, context, lambda text: self.connection.execute(text).fetchall())

    def fetch(self, query: exp.Query, context: str = "A query failed") -> pa.Table:
        return self._ask(query, context, lambda text: self.connection.sql(text).to_arrow_table())

    def rows(self, query: exp.Query, context: str = "A query failed") -> list[tuple[Any, ...]]:
        return self._ask(query, context, lambda text: self.connection.execute(text).fetchall())

    def numbers(self, query: exp.Query, context: str) -> dict[str, np.ndarray]:
        """Unlike `fetch`, this binds the query only once."""
        columns = self._ask(query, context, lambda text: self.connection.execute(text).fetchnumpy())
        return {name: np.ma.filled(column.astype(float), np.nan) for name, column in columns.items()}

    def materialise(self, query: exp.Query, context: str = "A query failed") -> str:
        name = self._temporary_name()
        temporary = exp.Properties(expressions=[exp.TemporaryProperty()])
        self.run(exp.Create(this=nodes.relation(name), kind="TABLE", expression=query, properties=temporary), context)
        return name

    def register(self, rows: pa.Table | pa.RecordBatchReader) -> str:
        name = self._temporary_name()
        with explaining("Cannot read the frame"):
            self.connection.register(name, rows)
        return name

    def unregister(self, name: str) -> None:
        self.connection.unregister(name)

    def drop(self, name: str) -> None:
        self.run(exp.Drop(kind="TABLE", tables=[nodes.relation(name)]))

    def budget(self) -> Budget:
        """Arrays may use as many threads and as much memory as the engine."""
        return Budget(*self.connection.execute(_RESOURCES).fetchall()[0])

    def _ask(self, statement: nodes.Node, context: str, ask: Callable[[str], T]) -> T:
        """DuckDB looks for signals only while the calling thread has a share of the work, so another one calls it."""
        separate_readings(statement)
        text, main = to_text(statement), threading.main_thread()
        with explaining(context):
            if threading.current_thread() is not main or not main.is_alive():  # no signal comes here, or Python exits
                return ask(text)
            try:
                running = [self._worker.submit(ask, text)]
                while wait(running, _POLL_SECONDS).not_done:
                    pass  # on Windows, Ctrl-C does not end a wait
                return running.pop().result()  # a future kept here would keep an error's traceback alive, and the data
            except BaseException:
                idle = self._worker.submit(lambda: None)
                while wait([idle], _POLL_SECONDS).not_done:
                    self.connection.interrupt()  # again and again, as one that comes before the query starts is lost
                raise


class Engine(base.Engine):
    """A DuckDB database, and the way to open a private connection to it."""

    dialect = DUCKDB

    def __init__(
        self, open_connection: Callable[[], AbstractContextManager[Connection]], version: Callable[[], object] | None
    ) -> None:
        self._open_connection = open_connection
        self._version = version
        self.is_borrowed = version is None  # its owner may change the data at any time

    @contextmanager
    def session(self) -> Iterator[Session]:
        with ExitStack() as stack:
            with explaining("Cannot open the database"):
                connection = stack.enter_context(self._open_connection())
            yield Session(connection)

    def version(self) -> object:
        return self._version() if self._version else object()


def _new_database(limits: Mapping[str, str], scratch: ScratchFolder) -> Connection:
    spill = str(scratch.path)  # by default DuckDB would spill into the working directory
    try:
        connection = duckdb.connect(config={"autoinstall_known_extensions": "false", "temp_directory": spill, **limits})
    except duckdb.Error as error:
        reason = str(error).splitlines()[0]
        raise SqlrelError(f'threads or memory_limit (such as "4GB") is not valid: {reason}') from None
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
    # The other half is for the arrays of a fit.
    connection.execute(f"SET memory_limit = '{Session(connection).budget().memory // 2}B'")
    return connection


_spare: dict[Hashable, tuple[Connection, int]] = {}  # at most one, with the number of threads that it had


@contextmanager
def _empty_database(limits: Mapping[str, str]) -> Iterator[Connection]:
    """To attach a file to. Starting one takes as long as dozens of small queries, so the last serves again."""
    settings = (os.getpid(), frozenset(limits.items()))
    with ScratchFolder() as scratch, ExitStack() as closing:
        database, threads = _spare.pop(settings, (None, 0))
        database = closing.enter_context(database or _new_database(limits, scratch))
        threads = threads or Session(database).budget().threads
        spill = to_text(nodes.literal(str(scratch.path)))
        database.execute(f"SET threads = {threads}; RESET async_threads; SET temp_directory = {spill}")
        yield database
        with suppress(duckdb.Error):  # one that has spilled cannot give up its folder, and is closed
            database.execute(f"USE memory; DETACH DATABASE IF EXISTS {_FILE}; SET temp_directory = ''")
            database.execute("SET threads = 1; SET async_threads = 0")  # a forked process would wait for its threads
            if database.execute(_IS_EMPTY).fetchall()[0][0]:  # it may have cached files that a view reads
                _spare.clear()
                _spare[settings] = database, threads
                closing.pop_all()


@contextmanager
def memory_engine(limits: Mapping[str, str]) -> Iterator[Engine]:
    """An empty database to copy a source into. It outlives the block, unless that fails: then nothing is left."""
    with ExitStack() as on_failure:
        scratch = on_failure.enter_context(ScratchFolder())
        database = on_failure.enter_context(_new_database(limits, scratch))
        # Through `version` the engine holds the folder, which so lasts as long as the data in it.
        yield Engine(database.cursor, version=lambda: scratch.path)
        on_failure.pop_all()


@dataclass
class _OpenFile:
    """The databases that have one file attached, by their limits.

    Closing any of them would drop the process's lock on the file, so all stay open until its last session ends.
    """

    databases: dict[frozenset[tuple[str, str]], Connection] = field(default_factory=dict)
    closing: ExitStack = field(default_factory=ExitStack)
    n_sessions: int = 0


_open_files: dict[Hashable, _OpenFile] = {}
_open_files_lock = threading.RLock()  # collecting garbage can end a session at any moment


@contextmanager
def _attached(path: Path, limits: Mapping[str, str]) -> Iterator[Connection]:
    """A private connection to the file, which no other process can write to meanwhile."""
    # A forked process inherits no locks, and a file that has been replaced is another file.
    identity, settings = (os.getpid(), path, path.exists() and path.stat().st_ino), frozenset(limits.items())
    with _open_files_lock:
        file = _open_files.setdefault(identity, _OpenFile())
        file.n_sessions += 1
    try:
        with _open_files_lock:
            if settings not in file.databases:
                file.databases[settings] = _attach(path, limits, file.closing)
            cursor = _cursor_of(file.databases[settings])
        with cursor:
            yield cursor
    finally:
        with _open_files_lock:
            file.n_sessions -= 1
            if not file.n_sessions:
                _open_files.pop(identity).closing.close()


def _attach(path: Path, limits: Mapping[str, str], closing: ExitStack) -> Connection:
    own = closing.enter_context(_empty_database(limits))
    try:
        own.execute(f"ATTACH {to_text(nodes.literal(str(path)))} AS {_FILE} (READ_ONLY, TYPE duckdb)")
    except duckdb.ResourceInUseException:
        # This process has the file open for writing: share that instance.
        return closing.enter_context(duckdb.connect(path))
    return own.execute(f"USE {_FILE}")


def _current_schema(connection: Connection) -> str:
    [(database, schema)] = connection.execute("SELECT current_database(), current_schema()").fetchall()
    return to_text(nodes.relation(schema, namespace=database))


def _cursor_of(owner: Connection, schema: str | None = None) -> Connection:
    """A cursor does not inherit its owner's schema or settings."""
    cursor = owner.cursor()
    cursor.execute(f"USE {schema or _current_schema(owner)}")
    cursor.execute("SET SESSION TimeZone = 'UTC'; SET enable_progress_bar = false")
    return cursor


def file_engine(path: Path, limits: Mapping[str, str]) -> Engine:
    """A file, attached read-only and only during a session, so that between calls others can write to it."""

    def version() -> object:
        files = (path, path.with_name(f"{path.name}.wal"))
        return [(file.stat().st_mtime_ns, file.stat().st_size) for file in files if file.exists()]

    return Engine(partial(_attached, path, limits), version)


def borrowed_engine(owner: Connection) -> Engine:
    """The user's own connection, read through cursors so that its settings and transaction stay untouched."""
    with explaining("Cannot read the connection"):
        schema = _current_schema(owner)
        listed = owner.execute("SELECT table_name FROM information_schema.tables WHERE table_catalog = 'temp'")
        # A cursor cannot see its owner's temporary tables and registered frames, so those are copied.
        private = {
            name: owner.sql(to_text(nodes.everything(nodes.relation(name)))).to_arrow_table()
            for (name,) in listed.fetchall()
        }

    def open_connection() -> Connection:
        cursor = _cursor_of(owner, schema)
        for name, rows in private.items():
            cursor.register(name, rows)
        return cursor

    return Engine(open_connection, version=None)
