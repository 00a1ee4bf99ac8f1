"""Prepared labels that take longer to settle than the step between an entity's cutoffs."""

import numpy as np
import pandas as pd

from sqlrel.checks.context import rank_correlation
from sqlrel.findings import Finding, Severity
from sqlrel.schema.problem import Problem

_ALIKE = 0.8  # as when a label spans five steps or more
_FEWEST_PAIRS = 30
_MOST_CLASSES = 20


def overlapping_labels(problem: Problem, X: pd.DataFrame, y: pd.Series, entity: list[str]) -> Finding | None:
    """`entity` lists the columns that recur with several cutoffs. Only a horizon says how long a label takes."""
    if problem.question.horizon or not entity or not problem.outcome:
        return None
    is_alike = _likeness(X.reset_index(drop=True), y, entity, problem.cutoff) >= _ALIKE
    if not (is_alike or problem.has_label_table):
        return None
    evidence = f"Entities recur in {problem.table!r} with several cutoffs"
    if is_alike:
        evidence += ", and nearly always keep their label from one to the next, so a label may leak into later ones"
    return Finding(
        "no_horizon",
        Severity.LEAK if is_alike else Severity.WARNING,
        f"{evidence}. If a label takes time to settle, held-out scores are too good unless that is known.",
        tuple(f"{problem.table}.{name}" for name in problem.outcome),
        'Say how long, as with --horizon "30 days" (horizon=), or',
        '[task]\nhorizon = "30 days"',
    )


def _likeness(X: pd.DataFrame, y: pd.Series, entity: list[str], cutoff: str | None) -> float:
    """Of an entity's label to its next: 0 as by chance, and 1 if they are always the same."""
    labels = pd.Series(pd.factorize(y, sort=True)[0], dtype=float)[X.sort_values(cutoff, kind="stable").index]
    following = labels.groupby([X[name] for name in entity]).shift(-1)
    now, then = labels[following.notna()].to_numpy(), following.dropna().to_numpy()
    if len(now) < _FEWEST_PAIRS or labels.nunique() < 2:
        return 0.0
    if labels.nunique() > _MOST_CLASSES:
        return rank_correlation(now, then)
    chance = (labels.value_counts(normalize=True) ** 2).sum()
    return float((np.mean(now == then) - chance) / (1 - chance))
