"""Brings the rows of X into a session, typed as the example table's columns are."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from sqlrel.engines.base import Session
from sqlrel.errors import SqlrelError, suggest
from sqlrel.language.bias import Bias
from sqlrel.language.refinement import example_values
from sqlrel.language.terms import Attribute, Path, Value, columns_in
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Column, Kind, Type
from sqlrel.sql import nodes
from sqlrel.sql.histories import OWNER, HistoryQuery, history_query, unshareable
from sqlrel.sql.scope import example_scope
from sqlrel.sql.statement import Statement
from sqlrel.task.schedule import label_times

_WHOLE_NUMBER = r"^\s*[-+]?\d+(\.0*)?\s*$"


@dataclass(frozen=True)
class Examples:
    """A temporary table with some of the example table's columns, and each row's place in X."""

    session: Session
    problem: Problem
    rows: pa.Table
    relation: str
    number: str
    local_relation: str  # the same rows in `session.local`
    oriented: dict[str, str] = field(default_factory=dict)  # symmetric tables, stored both ways once per session
    _owners: dict[Path, pa.Table] = field(default_factory=dict)
    _answers: dict[str, pa.Table] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.rows.num_rows

    def take(self, positions: np.ndarray) -> "Examples":
        if len(positions) == len(self):
            return self
        taken = load_examples(self.session, self.problem, take_rows(self.rows, positions))
        return replace(taken, oriented=self.oriented)

    def statement(self, long_histories: Collection[Path] = ()) -> Statement:
        statement = Statement(self.problem, self.session.dialect, long_histories)
        for table, relation in self.oriented.items():
            statement.read_oriented_from(table, relation)
        return statement

    def orient_once(self) -> None:
        """Stores the symmetric tables both ways, as many queries would each sort them again."""
        for table in (each for each in self.problem.schema.tables if each.symmetric and each.name not in self.oriented):
            once = Statement(self.problem, self.session.dialect)
            everything = nodes.everything(nodes.relation(once.oriented(table)))
            self.oriented[table.name] = self.session.materialise(once.finish(everything))

    def owners(self, path: Path) -> pa.Table:
        """Per example: its owner in the path's shared history, its cutoff and its marks."""
        if path not in self._owners:
            self._owners[path] = self.answer(self.history_query(path, (), shared=True).examples)
        return self._owners[path]

    def history_query(self, path: Path, attributes: Sequence[Attribute], shared: bool) -> HistoryQuery:
        used: set[str] = set()
        scope = example_scope(self.statement(), self.relation, used)
        query = history_query(scope, nodes.column(self.relation, self.number), path, attributes, shared)
        self.require(used)
        return query

    def unshareable(self, path: Path, attributes: Sequence[Attribute]) -> set[Attribute]:
        return unshareable(example_scope(self.statement(), self.relation), path, attributes)

    def answer(self, query: exp.Select) -> pa.Table:
        """For a query about the examples, which many paths ask alike."""
        text = self.session.dialect.text(query)
        if text not in self._answers:
            self._answers[text] = self.session.fetch(query)
        return self._answers[text]

    def sharing(self, path: Path, by_example: bool = False) -> float:
        """How many times the rows of a typical example's owner would be joined, if its history were not shared."""
        asked = self.owners(path)
        joined = asked if by_example else asked.group_by(asked.column_names, use_threads=False).aggregate([])
        return float(np.bincount(joined[OWNER].to_numpy())[asked[OWNER].to_numpy()].mean())

    def cutoff_order(self) -> np.ndarray | None:
        """Numbers that sort as the examples' cutoffs do."""
        if not self.problem.cutoff:
            return None
        rank = nodes.over(exp.DenseRank(), order=[nodes.ordered(nodes.column("t", self.problem.cutoff))])
        order = [nodes.ordered(nodes.column("t", self.number))]
        query = nodes.select({"rank": rank}, nodes.relation(self.local_relation, "t"), order=order)
        return self.session.local.fetch(query)[0].to_numpy()

    def label_times(self) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Numbers that compare as the cutoffs do and, if there is a horizon, as the moments when the labels settle."""
        if not (horizon := self.problem.question.horizon):
            return self.cutoff_order(), None
        order = [nodes.ordered(nodes.column("t", self.number))]
        cutoff = nodes.column("t", self.problem.cutoff or "")
        query = nodes.select({"cutoff": cutoff}, nodes.relation(self.local_relation, "t"), order=order)
        return label_times(self.session.local.fetch(query)[0].to_pandas(date_as_object=False), horizon)

    def own_values(self, bias: Bias) -> list[Value]:
        """Of the example and the rows that it references. A column that the user took out of X is no feature."""

        return list(filter(self.has_columns_of, example_values(self.problem, bias)))

    def has_columns_of(self, value: Value) -> bool:
        return all(each.via or each.column in self.rows.column_names for each in columns_in(value))

    def require(self, names: Collection[str]) -> None:
        require_columns(self.problem, names, self.rows.column_names)


def take_rows(rows: pa.Table, positions: np.ndarray) -> pa.Table:
    # Arrow forgets the length of a table without columns when it takes rows.
    return rows.take(positions) if rows.num_columns else rows.slice(0, len(positions))


def require_columns(problem: Problem, needed: Collection[str], present: Collection[str]) -> None:
    for name in sorted(set(needed) - set(present)):
        unknown = [str(other) for other in present if other not in problem.examples.column_names]
        fix = suggest(name, unknown) if unknown else ""
        raise SqlrelError(
            f"X needs the column {name!r} of table {problem.table!r}; "
            + (
                f"is it spelled otherwise in X: {fix}"
                if fix.startswith("did")
                else "add it, as task.examples() has it."
            )
        )


def load_examples(session: Session, problem: Problem, rows: pa.Table) -> Examples:
    """`rows` has only columns of the example table. They are checked and typed here, whichever engine gets them."""
    table, local = problem.examples, session.local
    number = Statement(problem).own_column(table, "example")
    numbered = pa.table({**dict(zip(rows.column_names, rows.columns, strict=True)), number: np.arange(rows.num_rows)})
    registered = local.register(numbered)
    source = nodes.relation(registered, "x")
    typed = {name: _typed(table.column(name), rows[name]) for name in rows.column_names}
    query = nodes.select({**typed, number: nodes.column("x", number)}, source)
    try:
        relation = local.materialise(query, "X does not fit the example table")
    except SqlrelError:
        for name, node in typed.items():  # finds the culprit
            context = f"Column {name!r} of X must be of type {table.column(name).type}"
            local.rows(nodes.select({"n": exp.Count(this=node)}, source), context)
        raise
    local.unregister(registered)
    if problem.cutoff and problem.cutoff in rows.column_names:
        _refuse_null_cutoffs(Examples(local, problem, rows, relation, number, relation), problem.cutoff)
    return Examples(session, problem, rows, session.adopt(relation), number, relation)


def _typed(column: Column, values: pa.ChunkedArray) -> nodes.Node:
    node, given = nodes.column("x", column.name), values.type
    if column.type is Type.OTHER:
        return node
    if values.null_count == len(values):  # a frame has to guess the type of a column with no values
        return nodes.cast(exp.Null(), nodes.SQL_TYPES[column.type])
    if fault := _misreading(column, values):
        raise SqlrelError(f"Column {column.name!r} of X must be of type {column.type}, but {fault}.")
    if column.type is Type.INTEGER:
        # Casting 2.5 to an integer would round it silently.
        may_have_fractions = pa.types.is_floating(given) or (pa.types.is_decimal(given) and given.scale > 0)
        if may_have_fractions or (_is_text(given) and column.kind is Kind.NUMBER):
            return nodes.when(nodes.call("isfinite", nodes.double(node)), nodes.double(node))
        return node if pa.types.is_integer(given) else nodes.cast(node, exp.DType.INT128)
    if column.type.is_moment and _is_text(given):
        node = nodes.cast(node, exp.DType.TIMESTAMPTZ)  # a cast straight to a timestamp would drop "+02:00"
    return nodes.cast(node, nodes.SQL_TYPES[column.type])


def _misreading(column: Column, values: pa.ChunkedArray) -> str | None:
    """Why a cast that succeeds would not give the values meant."""
    given = values.type
    is_number = pa.types.is_integer(given) or pa.types.is_floating(given) or pa.types.is_decimal(given)
    if column.type is Type.TEXT:
        if is_number or pa.types.is_boolean(given) or pa.types.is_timestamp(given) or pa.types.is_nested(given):
            return f"it holds {given} values, whose spelling is lost, as with 007 and 7. Read it as text"
    elif column.type is Type.BOOLEAN and is_number:
        if not set(pc.unique(values).to_pylist()) <= {0, 1, None}:
            return "it holds numbers other than 0 and 1. Compare it with a threshold first"
    elif column.type is Type.INTEGER and column.kind is not Kind.NUMBER:  # a key or a code, matched exactly
        if pa.types.is_floating(given):
            floats = values.to_numpy()
            if (np.abs(floats[np.isfinite(floats)]) >= 2 ** (np.finfo(floats.dtype).nmant + 1)).any():
                return "it holds floats too large to be exact. Read it as integers, such as pandas' Int64"
        elif _is_text(given) and not pc.all(pc.match_substring_regex(values, _WHOLE_NUMBER)).as_py():
            return "it holds text that is not a whole number"
    return None


def _is_text(given: pa.DataType) -> bool:
    return pa.types.is_string(given) or pa.types.is_large_string(given)


def _refuse_null_cutoffs(examples: Examples, cutoff: str) -> None:
    number = nodes.column("t", examples.number)
    query = nodes.select(
        {"n": nodes.count_rows(), "first": exp.Min(this=number)},
        nodes.relation(examples.relation, "t"),
        where=nodes.negate(nodes.coalesce(nodes.call("isfinite", nodes.column("t", cutoff)), False)),
    )
    [(n_missing, first)] = examples.session.rows(query)
    if n_missing:
        raise SqlrelError(
            f"The cutoff {examples.problem.table}.{cutoff} is NULL or infinite in {n_missing:,} of the examples, first "
            f"in row {first + 1}. Fill it in or leave those rows out: without a cutoff, the future cannot be hidden."
        )
