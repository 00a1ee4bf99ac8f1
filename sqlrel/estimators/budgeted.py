"""Opens a session for some examples, within the budget of memory and time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa

from sqlrel import budget
from sqlrel.compilation import watching_compilation
from sqlrel.compute.examples import Examples, load_examples
from sqlrel.engines.base import Session
from sqlrel.errors import warn
from sqlrel.findings import Finding, Severity
from sqlrel.schema.problem import Problem
from sqlrel.search.config import LIMITS
from sqlrel.task.task import Task
from sqlrel.trees.labels import Labels

_BYTES_PER_EXAMPLE, _BYTES_PER_TARGET = 800, 64  # its bins, and the scores and gradients of each output


def affordable(labels: Labels, memory: int, random: np.random.Generator) -> np.ndarray:
    """The examples to learn from: all that fit in memory."""
    size = max(LIMITS.fewest_searched, memory // (_BYTES_PER_EXAMPLE + _BYTES_PER_TARGET * labels.targets.shape[1]))
    if len(labels) <= size:
        return np.arange(len(labels))
    evidence = f"Learning from a random {size:,} of the {len(labels):,} examples."
    warn(Finding("sampled_examples", Severity.WARNING, evidence, advice="Raise memory_limit to use them all."))
    return np.sort(random.choice(len(labels), size, replace=False))


@contextmanager
def budgeted(task: Task, time_limit: float | None, learns: bool = True) -> Iterator[tuple[Session, Problem]]:
    """A session of its own, and the task under its schema as the data now bears it out."""
    with task.db.engine.session() as session:
        allowed = replace(session.budget(), seconds=time_limit or math.inf)
        with watching_compilation(warm_up=learns and allowed.threads > 1), budget.spending(allowed) as spent:
            yield session, _with_keys_as_they_are(task)
        if spent.was_cut_short:
            warn(cut_short(f"time_limit={time_limit}"))


def cut_short(limit: str) -> Finding:
    evidence = f"{limit} cut the fit short. The model is the best so far, and may differ next time."
    return Finding("time_limit", Severity.WARNING, evidence)


def _with_keys_as_they_are(task: Task) -> Problem:
    schema = task.problem.schema
    for now in task.db.check_keys(task.problem.stored_schema).tables:
        schema = schema.with_table(replace(schema.table(now.name), key=now.key, null_keys=now.null_keys))
    return replace(task.problem, schema=schema)


def load_rows(session: Session, problem: Problem, rows: pa.Table) -> Examples:
    examples = load_examples(session, problem, rows)
    examples.require([problem.cutoff] if problem.cutoff else [])
    return examples


@contextmanager
def opened(task: Task, rows: pa.Table) -> Iterator[Examples]:
    with budgeted(task, None, learns=False) as (session, problem):
        yield load_rows(session, problem, rows)
