"""The rows of X in a session, and the queries about them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from sqlglot import exp

from sqlrel.compute.costs import COSTS
from sqlrel.compute.example_types import as_typed
from sqlrel.compute.joined import KeptJoins, asked_by_part
from sqlrel.engines.base import Session
from sqlrel.errors import SqlrelError, suggest
from sqlrel.language.bias import Bias
from sqlrel.language.refinement import example_values
from sqlrel.language.terms import Attribute, Path, Value, columns_in
from sqlrel.language.visibility import visibility_of
from sqlrel.schema.problem import Problem
from sqlrel.sql import nodes
from sqlrel.sql.compile.histories import OWNER
from sqlrel.sql.compile.scope import example_scope
from sqlrel.sql.search.history_query import HistoryQuery, history_query
from sqlrel.sql.statement import Statement
from sqlrel.task.samples import refuse_outsiders
from sqlrel.task.schedule import label_times


class PartOf(NamedTuple):
    whole: "Examples"
    positions: np.ndarray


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
    origin: PartOf | None = None  # the examples that these are some of
    kept: KeptJoins | None = None  # if these are all the examples of several fits
    histories: list[Any] | None = None  # if they are kept, the `ArrayHistory`s that features were computed from
    _owners: dict[Path, pa.Table] = field(default_factory=dict)
    answers: dict[str, pa.Table] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.rows.num_rows

    def take(self, positions: np.ndarray) -> "Examples":
        if len(positions) == len(self):
            return self
        taken = load_examples(self.session, self.problem, take_rows(self.rows, positions))
        return replace(taken, oriented=self.oriented, origin=PartOf(self, positions))

    def origins(self) -> Iterator[PartOf]:
        """Ever larger sets that these examples are among."""
        if self.origin:
            yield self.origin
            yield from (PartOf(whole, places[self.origin.positions]) for whole, places in self.origin.whole.origins())

    def sharers(self) -> PartOf | None:
        """The examples of several fits, if these are so many of them that one query had better serve all."""
        shared = (each for each in self.origins() if each.whole.kept)
        return next((each for each in shared if len(self) >= COSTS.shared_part * len(each.whole)), None)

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
        known = self.known_owners
        if path not in known:
            if origin := next((each for each in self.origins() if path in each.whole.known_owners), self.sharers()):
                known[path] = asked_by_part(origin.whole.owners(path), origin.positions)
            else:
                known[path] = self.answer(self.history_query(path, (), shared=True).examples)
        return known[path]

    @property
    def known_owners(self) -> dict[Path, pa.Table]:
        return self.kept.owners if self.kept else self._owners

    def history_query(self, path: Path, attributes: Sequence[Attribute], shared: bool) -> HistoryQuery:
        used: set[str] = set()
        scope = example_scope(self.statement(), self.relation, used)
        query = history_query(scope, nodes.column(self.relation, self.number), path, attributes, shared)
        self.require(used)
        return query

    def unshareable(self, path: Path, attributes: Sequence[Attribute]) -> set[Attribute]:
        """Those that a shared history cannot hold."""
        seen = visibility_of(self.problem, path)
        return {each for each in attributes if not seen.can_hold(each)}

    def answer(self, query: exp.Select) -> pa.Table:
        """For the `examples` query of a history, which many paths ask alike."""
        dialect = self.session.dialect
        text = dialect.text(query).replace(dialect.text(nodes.name(self.relation)), "")
        if text not in self.answers:
            origin = next((each for each in self.origins() if text in each.whole.answers), None)
            self.answers[text] = (
                asked_by_part(origin.whole.answers[text], origin.positions) if origin else self.session.fetch(query)
            )
        return self.answers[text]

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
    typed = {name: as_typed(nodes.column("x", name), table.column(name), rows[name]) for name in rows.column_names}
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
    refuse_outsiders(local, problem, relation, rows.column_names)
    return Examples(session, problem, rows, session.adopt(relation), number, relation)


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
