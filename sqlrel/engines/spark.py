"""Runs SQL on the user's Spark cluster. pyspark is optional, and needed only once there is a session."""

import re
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, TypeVar

import pyarrow as pa
from sqlglot import exp
from sqlglot.errors import UnsupportedError

from sqlrel.budget import Budget
from sqlrel.engines import base
from sqlrel.engines.duckdb import memory_engine
from sqlrel.errors import SqlrelError
from sqlrel.sql import nodes
from sqlrel.sql.dialects.spark import Spark

T = TypeVar("T")

# These hold in a private copy of the user's session. All others, such as the number of partitions, stay theirs.
_SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",  # an overflow is an error, as in DuckDB
    "spark.sql.variable.substitute": "false",
    "spark.sql.parser.quotedRegexColumnNames": "false",
    "spark.sql.execution.arrow.useLargeVarTypes": "false",
    "spark.sql.execution.arrow.localRelationThreshold": "0",  # or the examples become a part of every plan
    "spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true",  # a small table gets few partitions
    "spark.sql.constraintPropagation.enabled": "false",  # it takes exponential time on wide queries
}
_RAW_STRINGS = "spark.sql.parser.escapedStringLiterals"
_COUNTS_PER_QUERY = 24
_SECONDS_TO_STOP = 1.5
_MAX_REASON = 300
_DEFAULTS_LOCK = threading.Lock()


def is_spark(place: object) -> bool:
    return any(kind.__name__ == "SparkSession" for kind in type(place).__mro__)


@contextmanager
def explaining(context: str) -> Iterator[None]:
    """Turns Spark's errors, which come with hundreds of lines from the JVM, into short ones of ours."""
    try:
        yield
    except (sys.modules["pyspark.errors"].PySparkException, sys.modules["py4j.protocol"].Py4JError) as error:
        raise SqlrelError(f"{context}: {_reason(str(error))}") from None


def _reason(message: str) -> str:
    """The first line that names one of Spark's error classes, or else the deepest cause."""
    if named := re.search(r"\[[A-Z][A-Z_.]{4,}\] .*", message):
        return named[0].partition(" SQLSTATE")[0][:_MAX_REASON]
    causes = re.findall(r"^(?:Caused by)?: (.+)", message, re.MULTILINE)
    return (causes[-1] if causes else message.strip().partition("\n")[0])[:_MAX_REASON]


class Session(base.Session):
    """A copy of the user's session, which sees their temporary views, and keeps its own views and settings to itself.

    Spark is called from a thread of the session's own, so that Ctrl-C never lands in the middle of a call to the JVM.
    """

    dialect = Spark()
    is_local = False

    def __init__(self, owner: Any, local: base.Session) -> None:
        self._local = local
        self._context = owner.sparkContext
        self._job_group = f"sqlrel-{uuid.uuid4().hex}"
        self._cached: dict[str, Any] = {}
        self._last_steps: list[Callable[[Any], object]] = []
        self._n_temporary = 0
        self._is_interrupted = False
        with explaining("Cannot use the Spark session"):
            with _keeping_defaults():
                self._spark = type(owner)(self._context, owner._jsparkSession.cloneSession())
            for name, value in _SETTINGS.items():
                self._spark.conf.set(name, value)
            if self._spark.conf.get(_RAW_STRINGS, None) == "true":  # merely setting it logs that it is deprecated
                self._spark.conf.set(_RAW_STRINGS, "false")
            # The caller's scheduler pool and job tags carry over to the thread.
            inherited = self._context._jsc.sc().getLocalProperties().clone()
        self._worker = ThreadPoolExecutor(1, "sqlrel-spark")
        self._worker.submit(self._start_thread, inherited)

    def _start_thread(self, inherited: Any) -> None:
        self._context._jsc.sc().setLocalProperties(inherited)
        self._context.setJobGroup(self._job_group, "sqlrel")

    @property
    def local(self) -> base.Session:
        return self._local

    def call(self, work: Callable[[Any], T], context: str) -> T:
        """What `work` returns when it is given the pyspark session."""

        def explained() -> T:
            with explaining(context):
                return work(self._spark)

        running = self._worker.submit(explained)
        try:
            return running.result()
        except KeyboardInterrupt:
            self._is_interrupted = True
            # A query that is still being planned has no job yet.
            self._context._jsc.sc().cancelJobGroupAndFutureJobs(self._job_group)
            raise

    def fetch(self, query: exp.Query, context: str = "A query failed") -> pa.Table:
        text = self._text(query, context)
        return self.call(lambda spark: spark.sql(text).toArrow(), context)

    def rows(self, query: exp.Query, context: str = "A query failed") -> list[tuple[Any, ...]]:
        return list(zip(*(column.to_pylist() for column in self.fetch(query, context).columns), strict=True))

    def counts(self, questions: Sequence[base.Count]) -> list[int]:
        found: list[int] = []
        for start in range(0, len(questions), _COUNTS_PER_QUERY):
            batch = questions[start : start + _COUNTS_PER_QUERY]
            counting = [nodes.select({"n": nodes.count_rows()}, nodes.subquery(each.query, "t")) for each in batch]
            try:
                found += [result["n"][0].as_py() for result in self.fetch_alike(counting)]
            except SqlrelError:
                found += super().counts(batch)  # finds the culprit
        return found

    def materialise(self, query: exp.Query, context: str = "A query failed") -> str:
        text = self._text(query, context)
        return self.call(lambda spark: self._cache(spark.sql(text)), context)

    def register(self, rows: pa.Table) -> str:
        def upload(spark: Any) -> str:
            types = import_module("pyspark.sql.pandas.types")
            schema = types.from_arrow_schema(pa.schema(map(_signed, rows.schema)), prefer_timestamp_ntz=True)
            with _keeping_defaults():
                frame = spark.createDataFrame(rows, schema)
            return self._cache(frame)

        return self.call(upload, "Cannot send X to Spark")

    def adopt(self, name: str) -> str:
        return self.register(self._local.fetch(nodes.everything(nodes.relation(name))))

    def drop(self, name: str) -> None:
        # The view goes with the session. Dropping it now would also uncache the tables that were made from it.
        if name in self._cached:
            self.call(lambda _: self._cached.pop(name).unpersist(), "Cannot drop a temporary table")

    def budget(self) -> Budget:
        return self._local.budget()

    def at_close(self, work: Callable[[Any], object]) -> None:
        self._last_steps.append(work)

    def close(self) -> None:
        """After Ctrl-C it does not wait long; the thread then cleans up as soon as Spark lets it."""
        cleaning = self._worker.submit(self._clean_up)
        self._worker.shutdown(wait=False)
        wait([cleaning], _SECONDS_TO_STOP if self._is_interrupted else None)

    def _clean_up(self) -> None:
        # A failure here means that the cluster is gone, and must not hide the error that said so.
        for frame in reversed(self._cached.values()):
            with suppress(SqlrelError), explaining(""):
                frame.unpersist(blocking=True)
        for work in self._last_steps:
            with suppress(SqlrelError), explaining(""):
                work(self._spark)

    def _cache(self, frame: Any) -> str:
        """Unlike a checkpoint, a cached table survives the loss of an executor."""
        self._n_temporary += 1
        name = f"__sqlrel_{self._n_temporary}"
        frame.createOrReplaceTempView(name)
        if not frame.storageLevel.useDisk and not frame.storageLevel.useMemory:  # or it is someone else's to uncache
            self._cached[name] = frame.persist()
            frame.count()  # Spark plans its joins by the size
        return name

    def _text(self, query: exp.Query, context: str) -> str:
        try:
            return self.dialect.text(query)
        except UnsupportedError as error:
            raise SqlrelError(f"{context}: it cannot be written in Spark SQL. {error}") from None


def _signed(field: pa.Field) -> pa.Field:
    if not pa.types.is_unsigned_integer(field.type):
        return field
    return field.with_type(pa.decimal128(20) if pa.types.is_uint64(field.type) else pa.int64())


@contextmanager
def _keeping_defaults() -> Iterator[None]:
    """pyspark makes the session last made or used the one behind `getActiveSession` and `RDD.toDF`.

    This undoes that, so that the user's session stays the default. pyspark has no public way to do it.
    """
    pyspark = import_module("pyspark")
    with _DEFAULTS_LOCK:
        before = pyspark.sql.SparkSession._activeSession, pyspark.RDD.toDF
        try:
            yield
        finally:
            pyspark.sql.SparkSession._activeSession, pyspark.RDD.toDF = before


class Engine(base.Engine):
    """`limits` bound the work on the driver."""

    dialect = Session.dialect

    def __init__(self, owner: Any, limits: Mapping[str, str]) -> None:
        if not hasattr(owner, "_jsparkSession"):
            raise SqlrelError(
                "sqlrel cannot learn through Spark Connect. Run it on the driver, with a session made by "
                'SparkSession.builder.master(...) and "spark.api.mode" left at "classic".'
            )
        self.owner = owner
        with memory_engine(limits) as local:
            self._local = local

    @contextmanager
    def session(self) -> Iterator[Session]:
        if self.owner.sparkContext._jsc is None:
            raise SqlrelError("The Spark session has been stopped. Start another, and connect to that.")
        with self._local.session() as local:
            session = Session(self.owner, local)
            try:
                yield session
            finally:
                session.close()

    def version(self) -> object:
        return object()
