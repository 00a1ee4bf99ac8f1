"""Reads a task's examples from the engine, and counts the rows that it leaves out."""

from dataclasses import dataclass, field, replace

import pyarrow as pa

from sqlrel import progress
from sqlrel.engines.base import Count, Session
from sqlrel.errors import SqlrelError
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Column, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialect import DUCKDB, Dialect
from sqlrel.sql.labels.example_rows import CandidateExamples, LabelStatus, define_candidates
from sqlrel.sql.labels.target import parse_target
from sqlrel.sql.printing import printed
from sqlrel.sql.sampling import RandomDraw, sampled
from sqlrel.sql.statement import Statement
from sqlrel.sql.tables import table_rows
from sqlrel.task.database import Database
from sqlrel.task.schedule import Schedule, plan_schedule

MAX_COLLECTED = 1_000_000  # examples that leave a cluster, or are generated, without `sample`
LABEL = "\0label"


@dataclass(frozen=True)
class Census:
    counts: dict[LabelStatus, int] = field(default_factory=dict)  # none for a table that is read as it stands
    schedule: Schedule | None = None


@dataclass(frozen=True)
class _Source:
    table: Table
    names: list[str]  # the columns of X
    label: nodes.Node | None
    where: nodes.Node | None
    census: Census


def read_examples(
    db: Database, problem: Problem, is_labelled: bool, size: int | None = None, seed: int = 0
) -> tuple[pa.Table, Census]:
    """In a canonical order, without the outcome columns, and with any label last."""
    name = problem.entities.name
    context = f"Cannot read the examples in {name!r}" + f" with the target {problem.target!r}" * is_labelled
    with db.engine.session() as session:
        found = _open(session, db, problem, is_labelled, context)
        dialect, table, names, label, where = session.dialect, found.table, found.names, found.label, found.where
        if not size and problem.question.entity and found.census.counts[LabelStatus.EXAMPLE] > MAX_COLLECTED:
            size = MAX_COLLECTED
        columns = [read_column(table.column(name), dialect) for name in names] + ([] if label is None else [label])
        leading = [name for name in problem.examples.key if name in names]
        sortable = [name for name in sorted(names) if table.column(name).type is not Type.OTHER]
        order = [dialect.read(nodes.column("t", n), table.column(n)) for n in dict.fromkeys(leading + sortable)]
        order += columns[len(names) :]
        source: nodes.Node = table_rows(dialect, table)
        if size:
            identity = [table.column(name) for name in leading or sortable]
            source = nodes.subquery(sampled(dialect, table, where, identity, order, RandomDraw(size, seed)), "t")
        elif not session.is_local:
            first = nodes.select({"one": nodes.literal(1)}, source, where=where, limit=MAX_COLLECTED + 1)
            if session.counts([Count(first, context)])[0] > MAX_COLLECTED:
                raise _too_many(name, is_labelled)
        outputs = {f"c{i}": column for i, column in enumerate(columns)}
        query = nodes.select(outputs, source, where=where, order=[nodes.ordered(node) for node in order])
        return session.fetch(query, context).rename_columns(names + [LABEL] * is_labelled), found.census


def examples_sql(db: Database, problem: Problem) -> str:
    statement = Statement(problem, db.engine.dialect, readable=True)
    with db.engine.session() as session:
        found = _candidates(statement, _schedule(session, problem, True), True)
    names = [name for name in problem.examples.column_names if name not in problem.outcome]
    label = nodes.column("t", found.label)
    where = nodes.all_of([_counts(found), nodes.is_known(label)])
    query = nodes.select(
        {**nodes.columns_of("t", names), found.label: label}, nodes.relation(found.step, "t"), where=where
    )
    return printed(statement.dialect, statement.finish(query))


def _schedule(session: Session, problem: Problem, is_labelled: bool) -> Schedule | None:
    question = problem.question
    return plan_schedule(session, problem) if question.entity or (question.computes_label and is_labelled) else None


def _candidates(statement: Statement, schedule: Schedule | None, is_labelled: bool) -> CandidateExamples:
    cutoffs, end = (schedule.cutoffs, schedule.covered_until) if schedule else ((), None)
    return define_candidates(statement, cutoffs, end, is_labelled, schedule.spoiled if schedule else ())


def _counts(found: CandidateExamples) -> nodes.Node:
    return nodes.binary(nodes.column("t", found.standing), "=", nodes.literal(int(LabelStatus.EXAMPLE)))


def _open(session: Session, db: Database, problem: Problem, is_labelled: bool, context: str) -> _Source:
    question, dialect = problem.question, session.dialect
    if not (question.entity or question.where or question.cutoff_expression or question.computes_label):
        table = problem.as_scored(db.schema.table(problem.table))
        names = [name for name in table.column_names if name not in problem.outcome]
        label = parse_target(table, problem.target or "") if is_labelled else None
        return _Source(table, names, label, label and _is_usable(dialect, label), Census())
    progress.report("Generating examples")
    statement, schedule = Statement(problem, dialect), _schedule(session, problem, is_labelled)
    found = _candidates(statement, schedule, is_labelled)
    stored = session.materialise(statement.finish(nodes.everything(nodes.relation(found.step))), context)
    label, standing = nodes.column("t", found.label), nodes.column("t", found.standing)
    usable = nodes.all_of([_counts(found), _is_usable(dialect, label)])
    assert usable is not None
    unusable = nodes.when(_counts(found), nodes.literal(int(LabelStatus.UNLABELLED)), standing)
    why = nodes.when(usable, standing, unusable)
    counted = nodes.select({"why": why, "n": nodes.count_rows()}, nodes.relation(stored, "t"), group=[why])
    counts = dict.fromkeys(LabelStatus, 0) | {LabelStatus(why): n for why, n in session.rows(counted, context)}
    added = (Column(found.label, Type.OTHER), Column(found.standing, Type.INTEGER))
    table = Table(stored, (*(replace(each, computed=None) for each in problem.examples.columns), *added))
    names = [name for name in problem.examples.column_names if name not in problem.outcome]
    return _Source(table, names, label if is_labelled else None, usable, Census(counts, schedule))


def _too_many(table: str, is_labelled: bool) -> SqlrelError:
    way = "Draw a sample on the cluster: task.examples(sample=100_000)" if is_labelled else "Use a view of some of them"
    return SqlrelError(f"Table {table!r} has over {MAX_COLLECTED:,} examples, too many for the driver. {way}.")


def read_column(column: Column, dialect: Dialect = DUCKDB) -> nodes.Node:
    """A column of the table `t`. An infinite date is NULL, as a frame would turn it into a real one."""
    node = dialect.read(nodes.column("t", column.name), column)
    return dialect.finite_moment(node) if column.type.is_moment else node


def _is_usable(dialect: Dialect, label: nodes.Node) -> nodes.Node | None:
    """Known, and finite if it is a real number."""
    type_name = nodes.call("upper", nodes.call("typeof", label))
    is_real = nodes.any_of(nodes.binary(type_name, "=", nodes.literal(name)) for name in ("DOUBLE", "FLOAT"))
    is_finite = nodes.when(is_real, nodes.is_known(dialect.finite(dialect.try_double(label))), nodes.literal(True))
    return nodes.all_of([nodes.is_known(label), is_finite])
