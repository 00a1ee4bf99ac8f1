"""A model's examples in today's database: those whose outcomes have settled, and those that it scores now."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sqlrel.monitoring.distributions import MAX_EXAMPLES
from sqlrel.monitoring.times import as_stored, cutoffs_of, from_stored
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Table
from sqlrel.sql import nodes
from sqlrel.sql.labels.example_rows import LabelStatus, define_candidates
from sqlrel.sql.sampling import RandomDraw, sampled
from sqlrel.sql.statement import Statement
from sqlrel.task.coverage import Span, Time, measure_span
from sqlrel.task.frames import entity_columns, to_pandas
from sqlrel.task.read_examples import read_examples
from sqlrel.task.schedule import FEWEST_CUTOFFS, MOST_CUTOFFS, covered_until, shifted
from sqlrel.task.task import Task

_EARLIER_CUTOFFS = 6  # that baselines learn from
YEAR = pd.Timedelta(weeks=52)


@dataclass(frozen=True)
class Settled:
    X: pd.DataFrame
    y: pd.Series
    times: pd.Series | None  # None with no cutoff
    has_unlabelled: bool = False  # some that would be scored have no outcome


def owners_of(problem: Problem, X: pd.DataFrame) -> np.ndarray:
    """A number for each example, which those of one entity share."""
    entity = entity_columns(problem, X) if problem.cutoff else []
    return X.groupby(entity, dropna=False).ngroup().to_numpy() if entity else np.arange(len(X))


def span_of(task: Task) -> Span:
    with task.db.engine.session() as session:
        return measure_span(session, task.problem)


def cutoffs_from(problem: Problem, start: Time, end: Time) -> list[Time]:
    """They step on from `start`, so that a period stays the same from one run to the next, and settle by `end`."""
    horizon = problem.question.horizon
    assert horizon
    every, found = problem.question.every or horizon, list[Time]()
    while shifted(cutoff := shifted(start, every * len(found)), horizon) <= end:
        found.append(cutoff)
    return found[-MOST_CUTOFFS:]


def with_cutoffs(problem: Problem, cutoffs: list[Time]) -> Problem:
    return replace(problem, question=replace(problem.question, cutoffs=tuple(map(as_stored, sorted(set(cutoffs))))))


def settled_examples(
    task: Task, trained: list[Time], start: Time | None, end: Time | None, sample: int | None
) -> Settled | None:
    """Those that settle by `end`. Of generated ones, those from `start` on and a few cutoffs' from before.

    `trained` has the first and last cutoff of the training, which shows how many cutoffs can be afforded.
    """
    problem, horizon = task.problem, task.problem.question.horizon
    if problem.question.entity and horizon and start is not None and end is not None:
        span = span_of(task)
        end = min(end, covered_until(problem, span))
        last, every = shifted(min(start, end), horizon * -1), problem.question.every or horizon
        listed = [each for each in map(from_stored, problem.question.cutoffs) if each <= last]
        earlier = listed[-_EARLIER_CUTOFFS:] or [shifted(last, every * -k) for k in range(_EARLIER_CUTOFFS)]
        most = max(FEWEST_CUTOFFS, len(cutoffs_from(problem, *trained)) if trained else MOST_CUTOFFS)
        new = cutoffs_from(problem, start, end)[-most:]
        if new and problem.has_calendar and span.first < (year_ago := new[-1] - YEAR) < earlier[0]:
            earlier.append(year_ago)  # it shows what the season does to the outcome
        if not (whole := [each for each in earlier + new if not span.gap_within(each, shifted(each, horizon))]):
            return None
        problem = with_cutoffs(problem, whole)
    rows, census = read_examples(task.db, problem, True, sample)
    frame = to_pandas(rows)
    X, y = frame.iloc[:, :-1], frame.iloc[:, -1]
    if not problem.cutoff:
        return Settled(X, y, None)
    times = cutoffs_of(problem, X)
    is_settled = times.notna() if end is None else (shifted(times, horizon) if horizon else times) <= end
    X, y, times = (each[is_settled].reset_index(drop=True) for each in (X, y, times))
    return Settled(X, y, times, bool(census.counts.get(LabelStatus.UNLABELLED)))


def entities_at(task: Task, cutoff: Time) -> pd.DataFrame:
    """A sample of a question's examples at one moment."""
    problem = task.problem
    with task.db.engine.session() as session:
        statement = Statement(problem, session.dialect)
        found = define_candidates(statement, [cutoff], None, is_labelled=False)
        counts = nodes.binary(nodes.column("t", found.standing), "=", nodes.literal(int(LabelStatus.EXAMPLE)))
        names = nodes.columns_of("t", problem.examples.column_names)
        query = statement.finish(nodes.select(names, nodes.relation(found.step, "t"), where=counts))
        context = f"Cannot read the examples in {problem.entities.name!r}"
        table = Table(session.materialise(query, context), problem.examples.columns)
        some = sampled(session.dialect, table, None, table.columns, [], RandomDraw(MAX_EXAMPLES, 0))
        return to_pandas(session.fetch(some, context))


def latest(times: pd.Series, fewest: int) -> np.ndarray:
    """A mask of the latest whole cutoffs that have so many examples between them, or of all."""
    return (times >= times.nlargest(fewest).min()).to_numpy()
