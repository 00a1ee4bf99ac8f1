"""What to predict, for which rows, as of when."""

from typing import Any

import pandas as pd
import pyarrow as pa

from sqlrel.engines.base import Count
from sqlrel.errors import SqlrelError, suggest
from sqlrel.schema.file import TaskSettings
from sqlrel.schema.merge import time_column
from sqlrel.schema.problem import Problem, define_problem, warn_of_missing_cutoff
from sqlrel.schema.tables import Column, Kind, Table, Type
from sqlrel.sources.integrity import warn_of_rows_at_cutoff, warn_of_unmatched_rows
from sqlrel.sql import nodes
from sqlrel.sql.dialect import DUCKDB, Dialect
from sqlrel.sql.sampling import Sample, sampled
from sqlrel.sql.target import columns_read, parse_target
from sqlrel.task.database import Database
from sqlrel.task.inputs import as_table, check_flag, check_whole

MAX_COLLECTED = 1_000_000  # examples that leave a cluster without `sample`


class Task:
    """A table with a row per example, the target to predict, and the column that holds each example's cutoff.

    What is None comes from the schema file's `[task]`; `cutoff=False` turns the cutoff off.
    """

    def __init__(
        self,
        db: Database,
        table: str | None = None,
        target: str | None = None,
        cutoff: str | bool | None = None,
        inclusive: bool | None = None,
    ) -> None:
        if not isinstance(db, Database):
            raise SqlrelError(f"A Task needs a database from sqlrel.connect(), not a {type(db).__name__}.")
        self._db = db
        self._problem = _define(db, TaskSettings(table, target, cutoff, inclusive))

    @classmethod
    def _of(cls, db: Database, problem: Problem) -> "Task":
        task = cls.__new__(cls)
        task._db, task._problem = db, problem
        return task

    @property
    def db(self) -> Database:
        return self._db

    @property
    def table(self) -> str:
        return self._problem.table

    @property
    def target(self) -> str | None:
        return self._problem.target

    @property
    def cutoff(self) -> str | None:
        return self._problem.cutoff

    @property
    def inclusive(self) -> bool:
        return self._problem.inclusive

    def examples(self, sample: int | None = None, *, random_state: int = 0) -> tuple[pd.DataFrame, pd.Series]:
        """The labelled rows without their outcome columns, in a canonical order, and their labels.

        With `sample`, at most that many: the engine draws them at random, and the same ones for one `random_state`.
        """
        if self.target is None:
            raise SqlrelError("The task has no target. Pass target= (--target), or set it in the schema file's [task].")
        if sample is not None:
            check_whole("sample", sample, 1)
        check_whole("random_state", random_state, 0)
        table = self._db.schema.table(self.table)
        label = parse_target(table, self.target)
        labelled = nodes.all_of([nodes.is_known(label), _is_finite_if_real(self._db._engine.dialect, label)])
        rows = self._read(table, label, labelled, None if sample is None else Sample(int(sample), int(random_state)))
        if not rows.num_rows:
            raise SqlrelError(f"Table {self.table!r} has no row where the target {self.target!r} is known.")
        frame = to_pandas(rows)
        return frame.iloc[:, :-1], frame.iloc[:, -1].rename(self.target)

    def _rows(self) -> pa.Table:
        """All rows of the example table, labelled or not."""
        return self._read(self._db.schema.table(self.table), None, None, None)

    def _has_categorical_target(self) -> bool:
        columns = self._db.schema.table(self.table).columns
        return any(
            column.kind is Kind.CATEGORY and column.name.casefold() == str(self.target).casefold() for column in columns
        )

    def _read(
        self, table: Table, label: nodes.Node | None, where: nodes.Node | None, sample: Sample | None
    ) -> pa.Table:
        dialect = self._db._engine.dialect
        names = [name for name in table.column_names if name not in self._problem.outcome]
        columns = [read_column(table.column(name), dialect) for name in names] + ([] if label is None else [label])
        leading = [name for name in self._problem.examples.key if name in names]
        sortable = [name for name in sorted(names) if table.column(name).type is not Type.OTHER]
        order = [
            dialect.read(nodes.column("t", name), table.column(name)) for name in dict.fromkeys(leading + sortable)
        ]
        order += columns[len(names) :]
        source: nodes.Node = nodes.stored(table, "t")
        if sample:
            identity = [table.column(name) for name in leading or sortable]
            source = nodes.subquery(sampled(dialect, table, where, identity, order, sample), "t")
        outputs = {f"c{i}": column for i, column in enumerate(columns)}
        query = nodes.select(outputs, source, where=where, order=[nodes.ordered(node) for node in order])
        with_target = "" if label is None else f" with the target {self.target!r}"
        context = f"Cannot read the examples in {table.name!r}{with_target}"
        with self._db._engine.session() as session:
            if not sample and not session.is_local:
                first = nodes.select({"one": nodes.literal(1)}, source, where=where, limit=MAX_COLLECTED + 1)
                if session.counts([Count(first, context)])[0] > MAX_COLLECTED:
                    raise _too_many(table, is_labelled=label is not None)
            rows = session.fetch(query, context)
        return rows.rename_columns(names + ["\0label"] * (label is not None))

    def __deepcopy__(self, memo: dict[int, Any]) -> "Task":
        return self

    def __repr__(self) -> str:
        return f"Task(table={self.table!r}, target={self.target!r}, cutoff={self.cutoff!r})"


def _too_many(table: Table, is_labelled: bool) -> SqlrelError:
    way = "Draw a sample on the cluster: task.examples(sample=100_000)" if is_labelled else "Use a view of some of them"
    return SqlrelError(f"Table {table.name!r} has over {MAX_COLLECTED:,} examples, too many for the driver. {way}.")


def read_column(column: Column, dialect: Dialect = DUCKDB) -> nodes.Node:
    """A column of the table `t`. An infinite date is NULL, as a frame would turn it into a real one."""
    node = dialect.read(nodes.column("t", column.name), column)
    return dialect.finite_moment(node) if column.type.is_moment else node


def _is_finite_if_real(dialect: Dialect, label: nodes.Node) -> nodes.Node:
    type_name = nodes.call("upper", nodes.call("typeof", label))
    is_real = nodes.any_of(nodes.binary(type_name, "=", nodes.literal(name)) for name in ("DOUBLE", "FLOAT"))
    return nodes.when(is_real, nodes.is_known(dialect.finite(dialect.try_double(label))), nodes.literal(True))


def to_pandas(rows: pa.Table) -> pd.DataFrame:
    """A frame that gives the same values back: integers with NULLs do not become floats."""
    columns = {}
    for name, values in zip(rows.column_names, rows.columns, strict=True):
        if pa.types.is_decimal(values.type) and values.type.scale > 0:
            values = values.cast(pa.string()).cast(pa.float64())
        elif pa.types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        if pa.types.is_integer(values.type) and values.null_count:
            nullable = pd.UInt64Dtype() if pa.types.is_uint64(values.type) else pd.Int64Dtype()
            columns[name] = values.to_pandas(types_mapper=lambda _, dtype=nullable: dtype)
        else:
            columns[name] = values.to_pandas(date_as_object=False)
    return pd.DataFrame(columns, index=pd.RangeIndex(rows.num_rows))


def as_frame(X: Any) -> pd.DataFrame:
    return X if isinstance(X := as_table(X), pd.DataFrame) else to_pandas(X)


def _define(db: Database, given: TaskSettings) -> Problem:
    for option, wanted, value in (
        ("table", "the name of a table or view", given.table),
        ("target", "a column name or a SQL expression", given.target),
    ):
        if value is not None and not (isinstance(value, str) and value.strip()):
            raise SqlrelError(f"{option} must be {wanted}, not {value!r}.")
    if given.inclusive is not None:
        check_flag("inclusive", given.inclusive)
    defaults = db._settings.task
    name = given.table or defaults.table
    if name is None:
        raise SqlrelError(f"Name the table with a row per example (--table); {suggest('', db.schema.table_names)}")
    db._include([name])
    table = db.schema.table(name)
    target = given.target or defaults.target
    cutoff = defaults.cutoff if given.cutoff is None else given.cutoff
    if not isinstance(cutoff, str | None) and cutoff is not False:
        raise SqlrelError(f"cutoff must name a column of {table.name!r}, or be False; not {cutoff!r}.")
    is_cutoff_forgotten = cutoff is None and target is not None
    cutoff = time_column(table, cutoff, "cutoff") if isinstance(cutoff, str) else None
    inclusive = bool(defaults.inclusive if given.inclusive is None else given.inclusive)

    read = columns_read(parse_target(table, target)) if target else set()
    whole = db._discovery.schema_for(table.name, cutoff, read)
    table = whole.table(table.name)
    outcome = {name for name in read - {*table.key, cutoff} if not table.column(name).planned}
    if defaults.outcome is not None and (defaults.table or name).casefold() == table.name.casefold():
        # The list describes the file's own target; the columns of any other target stay hidden too.
        is_files_target = defaults.target in (None, target)
        outcome = set(table.spelled(defaults.outcome)) | (set() if is_files_target else outcome)
        if cutoff in outcome:
            raise SqlrelError(f"[task] outcome lists {cutoff!r}, but every example needs its cutoff. Take it out.")

    schema = db._check_keys(whole.keeping(whole.connected_to(table.name)))
    problem = define_problem(schema, table.name, target, cutoff, inclusive, tuple(sorted(outcome)))
    if is_cutoff_forgotten:
        warn_of_missing_cutoff(problem)
    warn_of_doubtful_rows(db, problem)
    return problem


def warn_of_doubtful_rows(db: Database, problem: Problem) -> None:
    with db._engine.session() as session:
        warn_of_unmatched_rows(session, problem.schema, (problem.table, problem.cutoff) if problem.cutoff else None)
        if problem.cutoff and not problem.inclusive:
            warn_of_rows_at_cutoff(session, problem.schema, problem.table, problem.cutoff)
