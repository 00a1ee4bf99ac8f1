"""The database rows behind one example's value of a feature."""

from dataclasses import dataclass, field

import pandas as pd
import pyarrow as pa

from sqlrel.compute.examples import load_examples
from sqlrel.engines.base import Session
from sqlrel.explain.evidence_query import evidence_query
from sqlrel.export.dialects import dialect_named
from sqlrel.language.terms import Value
from sqlrel.schema.problem import Problem
from sqlrel.sql import nodes
from sqlrel.sql.printing import comment, printed
from sqlrel.task.frames import to_pandas


@dataclass(frozen=True, eq=False)
class Evidence:
    """The rows of `table` that a feature took in, as they were known at the example's cutoff."""

    feature: Value
    table: str
    rows: pd.DataFrame
    measure: str | None  # the column that the feature aggregates or reads; None where it just counts the rows
    part: str | None  # for a share, the column that is 1 in the rows of the numerator
    age: str | None  # for a rate, the column with each row's time to the cutoff
    _problem: Problem = field(repr=False)
    _example: dict[str, object] = field(repr=False)

    def to_sql(self, dialect: str = "duckdb") -> str:
        """A SELECT over the source's own tables that returns `rows`."""
        engine = dialect_named(dialect)
        query = evidence_query(self._problem, engine, self._example, self.feature)
        return f"{comment(f'The rows behind: {self.feature}')}\n{printed(engine, query.select)}"


def find_evidence(session: Session, problem: Problem, example: pa.Table, feature: Value) -> Evidence:
    """`example` is one row, with the columns that the feature reads."""
    loaded = load_examples(session.local, problem, example)
    typed = session.local.fetch(nodes.everything(nodes.relation(loaded.relation)))
    own = {name: typed[name][0].as_py() for name in example.column_names}
    query = evidence_query(problem, session.dialect, own, feature)
    rows = session.fetch(query.select, f"Cannot read the rows behind '{feature}'")
    return Evidence(feature, query.table, to_pandas(rows), query.measure, query.part, query.age, problem, own)
