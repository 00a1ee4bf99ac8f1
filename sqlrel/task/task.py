"""What to predict, for which rows, as of when."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from sqlrel.checks.audit import audit_task
from sqlrel.checks.gaps import unused_files, unused_tables
from sqlrel.discovery.survey import is_view
from sqlrel.discovery.unused import unused_columns
from sqlrel.errors import SqlrelError, warn
from sqlrel.findings import Finding, collecting
from sqlrel.schema.file import TaskSettings
from sqlrel.schema.problem import Problem
from sqlrel.schema.question import Length
from sqlrel.schema.tables import Kind
from sqlrel.sql.labels.lists import is_ranking
from sqlrel.sql.labels.questions import is_quantity
from sqlrel.surface import Surface
from sqlrel.task.database import Database
from sqlrel.task.definition import define
from sqlrel.task.description import account, left_out
from sqlrel.task.families import find_families, missing_horizon
from sqlrel.task.frames import to_pandas
from sqlrel.task.inputs import check_whole, looks_like_classes, read_names
from sqlrel.task.read_examples import Census, examples_sql, read_examples
from sqlrel.task.splitter import Splitter
from sqlrel.task.user_features import check_user_features


class Task(Surface, internal="problem findings of_problem labelled account is_regression all_rows"):
    """What to predict for the rows of a table, and as of when.

    With a `horizon` and no `cutoff`, the rows are entities, and the examples are generated: each entity that passes
    `where`, at several cutoffs, with a `target` such as "count(invoice.*) = 0" over the horizon that follows.
    A target such as "list(line.item)" asks for items: with `new_only` just those that the entity has never had, and
    with `items` just those that pass that filter.
    `features` are the user's own, as names with SQL that is written like `where`. `ignore` lists columns to make no
    features of, as "table.column", and `skip` tables to leave out.
    What is None comes from the schema file's `[task]`; `cutoff=False` turns the cutoff off.
    """

    def __init__(
        self,
        db: Database,
        table: str | None = None,
        target: str | None = None,
        cutoff: str | bool | None = None,
        inclusive: bool | None = None,
        *,
        horizon: str | float | None = None,
        where: str | None = None,
        lookback: str | float | None = None,
        every: str | float | None = None,
        cutoffs: Iterable[Any] | None = None,
        new_only: bool | None = None,
        items: str | None = None,
        features: Mapping[str, str] | None = None,
        ignore: Iterable[str] | str | None = None,
        skip: Iterable[str] | str | None = None,
    ) -> None:
        if not isinstance(db, Database):
            raise SqlrelError(f"A Task needs a database from sqlrel.connect(), not a {type(db).__name__}.")
        if ignore is not None or skip is not None:
            db.include([table] if isinstance(table, str) else [])
            db = db.without(table, read_names("ignore", ignore), read_names("skip", skip))
        self._db = db
        given = TaskSettings(table, target, cutoff, inclusive, None, horizon, where, lookback, every, cutoffs)
        given = replace(given, new_only=new_only, items=items, features=features)
        with collecting() as found:
            problem = define(db, given)
            with db.engine.session() as session:
                self.problem, audited = audit_task(session, problem, db.settings)
            for finding in (*audited, *unused_tables(self._unreached(), self.table), *unused_files(db.unread)):
                warn(finding)
        check_user_features(db, self.problem, found)
        read = {source.name for each in self.problem.schema.tables for source in each.sources}
        self.findings = (*(finding for name, finding in db.findings.items() if name in read), *found)

    @classmethod
    def of_problem(cls, db: Database, problem: Problem, findings: Iterable[Finding] = ()) -> "Task":
        task = cls.__new__(cls)
        task._db, task.problem, task.findings = db, problem, tuple(findings)  # noqa: SLF001
        return task

    def _unreached(self) -> list[str]:
        """Views repeat other tables, and so are no loss."""
        starts = [each.name for each in self.problem.entities.sources]
        schema = self._db.discovery.schema_for(starts[0])
        stored = {table.name for table in schema.tables if not is_view(table) and not table.implied_by}
        shown = {origin for column in schema.table(starts[0]).columns for origin, _ in column.origins}
        reached = (schema.within_reach(name, bool(self.horizon)) for name in starts)
        return sorted({*stored, *schema.left_out}.difference(shown, *reached))

    @property
    def db(self) -> Database:
        return self._db

    @property
    def table(self) -> str:
        return self.problem.entities.name

    @property
    def target(self) -> str | None:
        return self.problem.target

    @property
    def cutoff(self) -> str | None:
        return self.problem.cutoff

    @property
    def inclusive(self) -> bool:
        return self.problem.inclusive

    @property
    def horizon(self) -> str | float | None:
        return _as_given(self.problem.question.horizon)

    @property
    def where(self) -> str | None:
        return self.problem.question.where

    @property
    def lookback(self) -> str | float | None:
        return _as_given(self.problem.question.lookback)

    @property
    def every(self) -> str | float | None:
        return _as_given(self.problem.question.every)

    @property
    def cutoffs(self) -> list[Any] | None:
        return [pd.Timestamp(each) if isinstance(each, str) else each for each in self.problem.question.cutoffs] or None

    @property
    def new_only(self) -> bool:
        return self.problem.question.new_only

    @property
    def items(self) -> str | None:
        return self.problem.question.items

    @property
    def features(self) -> dict[str, str]:
        return dict(self.problem.question.features)

    def examples(self, sample: int | None = None, *, random_state: int = 0) -> tuple[pd.DataFrame, pd.Series]:
        """The labelled rows without their outcome columns, in a canonical order, and their labels.

        With `sample`, at most that many: the engine draws them at random, and the same ones for one `random_state`.
        """
        return self.labelled(sample, random_state)[:2]

    def splitter(self, n_splits: int = 5, *, random_state: int = 0) -> Splitter:
        """Honest splits of the examples, for scikit-learn's `cv=`. A single split holds out about a fifth.

        They go by time where the cutoffs differ, and keep together the rows that give away each other's labels.
        """
        check_whole("n_splits", n_splits, 1)
        check_whole("random_state", random_state, 0)
        return Splitter(self._db, self.problem, int(n_splits), int(random_state))

    def describe(self) -> str:
        """The task in English, with its cutoffs, its examples and who was left out. It reads the examples."""
        return "\n".join(self.account(*self.labelled(None, 0)))

    def unused_columns(self) -> pd.DataFrame:
        """Each column that no feature can read: its `table`, the `column` and the `reason`."""
        with self._db.engine.session() as session:
            unused = unused_columns(session, self._db.discovery, self.problem, self.findings)
        return pd.DataFrame(unused, columns=["table", "column", "reason"]).astype(str)

    def to_sql(self) -> str:
        """The SELECT that gives all the labelled examples, in the SQL of DuckDB or, on Spark, of Spark."""
        self._require_target()
        return examples_sql(self._db, self.problem)

    def _require_target(self) -> None:
        if self.target is None:
            raise SqlrelError("The task has no target. Pass target= (--target), or set it in the schema file's [task].")

    def labelled(self, sample: int | None, seed: int) -> tuple[pd.DataFrame, pd.Series, Census]:
        self._require_target()
        if sample is not None:
            check_whole("sample", sample, 1)
        check_whole("random_state", seed, 0)
        problem = self.problem
        rows, census = read_examples(self._db, problem, True, sample and int(sample), int(seed))
        if not rows.num_rows and (dropped := left_out(problem, census)):
            raise SqlrelError(f"The task has no example. Left out: {dropped}. Check the target and the filter.")
        if not rows.num_rows:
            raise SqlrelError(f"Table {self.table!r} has no row where the target {self.target!r} is known.")
        frame = to_pandas(rows)
        X, y = frame.iloc[:, :-1], frame.iloc[:, -1].rename(self.target)
        if finding := self._overlap(X, y):
            warn(finding)
        return X, y, census

    def _overlap(self, X: pd.DataFrame, y: pd.Series) -> Finding | None:
        if self.horizon or not self.cutoff:
            return None
        families = find_families(self._db, self.problem, X, pd.factorize(y, sort=True)[0])
        return missing_horizon(self.problem, X, families)

    def account(self, X: pd.DataFrame, y: pd.Series, census: Census) -> list[str]:
        return account(self.problem, X, y, census, self.is_regression(y))

    def all_rows(self) -> pa.Table:
        """All examples, labelled or not."""
        return read_examples(self._db, self.problem, is_labelled=False)[0]

    def is_regression(self, y: pd.Series) -> bool:
        """Whether the labels are quantities. A link's values name rows, such as a genre's, whatever their size."""
        problem, schema, target = self.problem, self._db.schema, str(self.target).casefold()
        if is_ranking(problem):
            return False
        if problem.question.computes_label:
            return is_quantity(problem) or not looks_like_classes(y, len(y))
        named = [link.columns[0] for link in schema.links_from(self.table) if len(link.columns) == 1]
        named += [column.name for column in schema.table(self.table).columns if column.kind is Kind.CATEGORY]
        return not looks_like_classes(y, len(y)) and target not in map(str.casefold, named)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Task":
        return self

    def __repr__(self) -> str:
        asked = {
            name: value
            for name in ("horizon", "where", "lookback", "new_only", "items", "features")
            if (value := getattr(self, name))
        }
        options = "".join(f", {name}={value!r}" for name, value in asked.items())
        return f"Task(table={self.table!r}, target={self.target!r}, cutoff={self.cutoff!r}{options})"


def _as_given(length: Length | None) -> str | float | None:
    return None if length is None else str(length) if length.unit else length.amount
