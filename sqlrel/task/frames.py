"""Examples as the frames that users hold."""

from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sqlrel.engines.duckdb import memory_engine
from sqlrel.errors import warn
from sqlrel.findings import Finding, Severity
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Column, Computation, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialect import DUCKDB
from sqlrel.sql.expressions import cutoff_inputs
from sqlrel.sql.statement import Statement
from sqlrel.sql.tables import compute
from sqlrel.task.inputs import as_table, column_names, read_x
from sqlrel.task.read_examples import LABEL


def to_pandas(rows: pa.Table) -> pd.DataFrame:
    """A frame that gives the same values back: integers with NULLs do not become floats."""
    columns = {}
    for name, values in zip(rows.column_names, rows.columns, strict=True):
        if pa.types.is_decimal(values.type) and values.type.scale > 0:
            values = values.cast(pa.string()).cast(pa.float64())
        elif pa.types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        if name == LABEL and (pa.types.is_list(values.type) or pa.types.is_large_list(values.type)):
            columns[name] = pd.Series(values.to_pylist(), dtype=object)
        elif pa.types.is_integer(values.type) and values.null_count:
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
        evidence = (
            f"Refusing to learn from {', '.join(foreign[:5])}{', ...' * bool(foreign[5:])} of X, which table "
            f"{problem.entities.name!r} does not have."
        )
        advice = (
            "Add such a column to that table, to a view of it or under derived in the schema file, and connect again; "
            "or drop it from X."
        )
        warn(Finding("foreign_columns", Severity.WARNING, evidence, advice=advice))


def with_cutoff(problem: Problem, X: Any) -> pd.DataFrame | pa.Table:
    """X with the computed columns whose inputs it brings, and likewise with a computed cutoff that it lacks."""
    X, table, cutoff = as_table(X), problem.examples, problem.computed_cutoff
    present = set(column_names(X))
    wanted = [c for c in table.columns if c.computed and {c.name, *c.inputs} - present <= {c.name}]
    wanted = [c for c in wanted if c.name not in problem.outcome and (c.inputs or c.name in present)]
    wanted = [c for c in wanted if _has_its_inputs(table, c)]
    inputs = set(cutoff_inputs(problem)) if cutoff not in present else set()
    lacks_cutoff = bool(inputs) and inputs <= present | {each.name for each in wanted}
    if not wanted and not lacks_cutoff:
        return X
    rows = read_x(X, {*inputs, *(name for each in wanted for name in (each.name, *each.inputs))})

    def read(column: Column) -> nodes.Node:
        if column.computed and not (column.name in rows.column_names and _is_given(column, rows, present)):
            return compute(DUCKDB, column, read, [])
        node, type = nodes.column("t", column.name), Type.REAL if _has_fractions(column, rows) else column.type
        if type.is_moment:  # a cast of text straight to a timestamp would drop "+02:00"
            node = nodes.cast(node, nodes.SQL_TYPES[Type.ZONED])
        return nodes.cast(node, nodes.SQL_TYPES[type]) if type in nodes.SQL_TYPES else node

    columns = {each.name: read(each) for each in wanted}
    if cutoff and lacks_cutoff:
        columns[cutoff] = Statement(problem).computed_cutoff(lambda name: read(table.column(name)))
    with memory_engine({}) as engine, engine.session() as session:
        query = nodes.select(columns, nodes.relation(session.register(rows), "t"))
        found = session.fetch(query, f"Cannot compute {', '.join(columns)} from X")
    if isinstance(X, pa.Table):
        return pa.table({name: (found if name in columns else X)[name] for name in [*X.column_names, *columns]})
    return X.assign(**{name: values.array for name, values in to_pandas(found).items()})


def _has_its_inputs(table: Table, column: Column) -> bool:
    """X lacks a number that the task has turned into a moment."""
    inputs = column.computed.inputs if column.computed else ()
    return all(
        each.name == column.name or each.type.is_moment == table.column(each.name).type.is_moment for each in inputs
    )


def _is_given(column: Column, rows: pa.Table, present: set[str]) -> bool:
    """Whether X holds the computed value itself. Otherwise it holds what the database does."""
    if column.computed and column.computed.rule is Computation.UNIT:
        type = rows[column.name].type
        spells_dates = not pa.types.is_floating(type) and not pa.types.is_integer(type)
        return pa.types.is_temporal(type) or (spells_dates and column.stored[0].type is not Type.TEXT)
    return not present.issuperset(column.inputs)


def _has_fractions(column: Column, rows: pa.Table) -> bool:
    """A cast to an integer would round them silently."""
    values = rows[column.name]
    is_suspect = column.type is Type.INTEGER and pa.types.is_floating(values.type)
    return is_suspect and bool(pc.any(pc.not_equal(values, pc.floor(values))).as_py())
