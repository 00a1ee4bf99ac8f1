"""Runs the query of candidates, and computes their features."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from sqlrel.compute.examples import Examples, load_examples
from sqlrel.compute.values import compute_numbers
from sqlrel.engines.base import Session
from sqlrel.language.terms import Field, Value
from sqlrel.models.ranking import CandidateSource
from sqlrel.schema.problem import Problem
from sqlrel.sql import nodes
from sqlrel.sql.ranking.candidates import select_candidates
from sqlrel.sql.ranking.problems import PairProblem, item_name, keys_read
from sqlrel.sql.ranking.sources import leading_seeds
from sqlrel.sql.ranking.steps import Kept, Steps


@dataclass(frozen=True)
class Pairs:
    """Candidates, in the order of their examples and then of their items."""

    rows: pa.Table  # with the columns of a `PairProblem`'s examples
    examples: np.ndarray  # the position of each one's example

    def __len__(self) -> int:
        return len(self.examples)

    def take(self, chosen: np.ndarray) -> "Pairs":
        return Pairs(self.rows.take(chosen), self.examples[chosen])

    def numbers(self, name: str) -> np.ndarray:
        return self.rows[name].to_numpy()

    @staticmethod
    def joined(parts: Sequence["Pairs"]) -> "Pairs":
        return Pairs(pa.concat_tables(each.rows for each in parts), np.concatenate([each.examples for each in parts]))


def by_cutoff(examples: Examples) -> list[np.ndarray]:
    """The positions of each cutoff's examples, the earliest cutoff first."""
    times = examples.cutoff_order()
    assert times is not None
    order = np.argsort(times, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(times[order])) + 1)


class Finder:
    """Finds the candidates of examples that have one cutoff. What they all share is computed once."""

    def __init__(self, session: Session, problem: Problem, kept: Kept) -> None:
        self._session, self._problem, self._kept = session, problem, kept

    def candidates(self, rows: pa.Table, positions: np.ndarray, sources: Sequence[CandidateSource], top: int) -> Pairs:
        """For the rows at these positions."""
        with loaded(self._session, self._problem, rows.take(positions)) as examples:
            statement, keys = examples.statement(), self._problem.examples.key
            query = select_candidates(Steps(statement, examples.relation, self._kept), sources, top)
            step, names = statement.add("items", "candidates", query), query.named_selects
            selected = [nodes.column(examples.relation, examples.number), *nodes.columns_of(step, names).values()]
            order = [nodes.ordered(selected[0]), nodes.ordered(nodes.column(step, item_name(self._problem)))]
            joins = [nodes.join_by(step, examples.relation, keys)]
            columns = {f"c{i}": node for i, node in enumerate(selected)}
            query = nodes.select(columns, nodes.relation(step), joins=joins, order=order)
            found = self._session.fetch(statement.finish(query), "Cannot find the candidates")
        return Pairs(pa.table(found.columns[1:], names), positions[found[0].to_numpy()])

    def seeds(self, pairs: Pairs, problem: PairProblem) -> list[object]:
        """For each pair, the entity's own item that its item goes with most, or None."""
        with loaded(self._session, problem, pairs.rows.select(problem.examples.key)) as examples:
            statement = examples.statement()
            statement.problem = self._problem
            query = leading_seeds(Steps(statement, examples.relation, self._kept), problem.item, examples.number)
            found = dict(self._session.rows(statement.finish(query)))
        return [found.get(i) for i in range(len(pairs))]


@contextmanager
def finding(session: Session, problem: Problem) -> Iterator[Finder]:
    def store(query: exp.Query) -> str:
        return session.materialise(query, "Cannot find the candidates")

    yield Finder(session, problem, kept := Kept(store))
    for table in kept.tables.values():
        session.drop(table)


@contextmanager
def loaded(session: Session, problem: Problem, rows: pa.Table) -> Iterator[Examples]:
    yield (examples := load_examples(session, problem, rows))
    session.drop(examples.relation)


def pair_values(session: Session, problem: PairProblem, pairs: Pairs, features: Sequence[Value]) -> np.ndarray:
    """Feature by pair. A feature of the entity or the item alone is computed once for each."""
    values, by_keys = np.empty((len(features), len(pairs))), defaultdict[frozenset[str], list[int]](list)
    for i, feature in enumerate(features):
        if isinstance(feature, Field) and not feature.via:
            values[i] = pairs.numbers(feature.column)
        else:
            by_keys[keys_read(problem, feature) | {problem.cutoff or ""}].append(i)
    for keys, places in by_keys.items() if len(pairs) else ():
        rows, codes = pairs.rows.select(sorted(keys)), np.zeros(len(pairs), np.int64)
        for column in rows.columns:
            codes = np.unique(codes * len(pairs) + codes_of(column), return_inverse=True)[1]
        first = np.unique(codes, return_index=True)[1]
        with loaded(session, problem, rows.take(first)) as examples:
            values[places] = compute_numbers(examples, (), [features[i] for i in places])[:, codes]
    return values


def codes_of(values: pa.ChunkedArray) -> np.ndarray:
    return pc.index_in(values, pc.unique(values)).to_numpy().astype(np.int64)
