"""Examples as the frames that users hold."""

from typing import Any

import pandas as pd
import pyarrow as pa

from sqlrel.engines.duckdb import memory_engine
from sqlrel.errors import warn
from sqlrel.schema.problem import Problem
from sqlrel.sql import nodes
from sqlrel.sql.expressions import cutoff_inputs
from sqlrel.sql.statement import Statement
from sqlrel.task.inputs import as_table, column_names, read_x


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


def entity_columns(problem: Problem, X: pd.DataFrame) -> list[str]:
    """Those that say what an example stands for, by key or by link, if that appears with several cutoffs."""
    links = [link.columns for link in problem.schema.links_from(problem.table)]
    entities = [[name for name in names if name != problem.cutoff] for names in (problem.example_identity, *links)]
    present = [names for names in entities if names and {*names, problem.cutoff} <= set(X)]
    n_cutoffs = [X.groupby(names)[problem.cutoff].nunique() for names in present]
    recurring = [(len(n), names) for names, n in zip(present, n_cutoffs, strict=True) if (n > 1).mean() > 0.05]
    return max(recurring, key=lambda each: each[0], default=(0, []))[1]


def input_columns(problem: Problem) -> list[str]:
    """The columns of X that a search can read."""
    names = [*Statement(problem).used_columns(problem.examples), problem.computed_cutoff]
    return [name for name in names if name and name not in problem.outcome]


def warn_of_foreign_columns(problem: Problem, X: Any) -> None:
    """They cannot be features, as a model must be able to score from the database alone."""
    known = {name.casefold() for name in (*problem.examples.column_names, *problem.outcome)}
    if foreign := [repr(name) for name in column_names(X) if str(name).casefold() not in known]:
        warn(
            f"Refusing to learn from {', '.join(foreign[:5])}{', ...' * bool(foreign[5:])} of X, which table "
            f"{problem.entities.name!r} does not have. Add such a column to that table or to a view of it, and "
            "connect again; or drop it from X."
        )


def with_cutoff(problem: Problem, X: Any) -> pd.DataFrame | pa.Table:
    """X with its computed cutoff, if it brings only the columns that give it."""
    X, name, inputs = as_table(X), problem.computed_cutoff, cutoff_inputs(problem)
    if not name or name in column_names(X) or not inputs or not set(inputs) <= set(column_names(X)):
        return X

    def read(column: str) -> nodes.Node:
        return nodes.cast(nodes.column("t", column), nodes.SQL_TYPES[problem.examples.column(column).type])

    with memory_engine({}) as engine, engine.session() as session:
        source = nodes.relation(session.register(read_x(X, inputs)), "t")
        query = nodes.select({name: Statement(problem).computed_cutoff(read)}, source)
        cutoffs = session.fetch(query, "Cannot compute the cutoff from X")
    if isinstance(X, pa.Table):
        return X.append_column(name, cutoffs[name])
    return X.assign(**{name: to_pandas(cutoffs)[name].array})
