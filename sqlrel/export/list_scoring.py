"""A ranker's lists for the rows of X."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sqlrel import budget
from sqlrel.compute.examples import require_columns
from sqlrel.export.scoring import Scorer
from sqlrel.models.ranking import ListModel
from sqlrel.ranking.listing import Listed, listed_pairs
from sqlrel.task import inputs


def ranked(scorer: Scorer, X: Any, top: int | None = None) -> Iterator[Listed]:
    """At least one batch."""
    model = replace(scorer.model, problem=scorer.checked_problem())
    assert isinstance(model, ListModel)
    require_columns(model.problem, scorer.reads.own, inputs.column_names(X := inputs.as_table(X)))
    with scorer.db._engine.session() as session, budget.spending(session.budget()):
        yield from listed_pairs(session, model, inputs.read_x(X, scorer.reads.own), top or model.ranking.top)
