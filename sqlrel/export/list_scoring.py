"""A ranker's lists for the rows of X."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sqlrel import budget
from sqlrel.compute.examples import require_columns
from sqlrel.export.scoring import Scorer
from sqlrel.models.model import ranking_of
from sqlrel.ranking.listing import Listed, listed_pairs
from sqlrel.sql.ranking.problems import item_name
from sqlrel.task import inputs


def ranked(scorer: Scorer, X: Any, top: int | None = None) -> Iterator[Listed]:
    """At least one batch."""
    model = replace(scorer.model, problem=scorer.checked_problem())
    require_columns(model.problem, scorer.reads.own, inputs.column_names(X := inputs.as_table(X)))
    with scorer.db.engine.session() as session, budget.spending(session.budget()):
        yield from listed_pairs(session, model, inputs.read_x(X, scorer.reads.own), top or ranking_of(model).top)


def listed_columns(scorer: Scorer, X: Any) -> tuple[list[int], list[int], list[list[Any]]]:
    """For each listed item: the position of its row in X, its rank, and the columns of the item and of its score."""
    name, examples, ranks, items, scores = item_name(scorer.model.problem), [], [], [], []
    for each in ranked(scorer, X):
        examples += each.pairs.examples.tolist()
        ranks += each.ranks.tolist()
        items += each.pairs.rows[name].to_pylist()
        scores += each.scores.tolist()
    return examples, ranks, [items, scores]
