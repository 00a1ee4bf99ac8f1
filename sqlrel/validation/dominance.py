"""Questions a column of the example, or of a row that it looks up, on which nearly the whole model rests."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from sklearn.metrics import r2_score, roc_auc_score

from sqlrel.features.block import Block
from sqlrel.findings import Finding, Severity, setting
from sqlrel.language.paths import end_of
from sqlrel.language.terms import Value, aggregates_in, columns_in
from sqlrel.learners.boosting import default_params, new_booster
from sqlrel.learners.labels import Labels
from sqlrel.models.model import Ensemble
from sqlrel.schema.problem import Problem
from sqlrel.trees.losses import Loss
from sqlrel.trees.pool import Pool

_DOMINANT = 0.6  # of the importance
_FEWEST_EXAMPLES = 100
_TREES, _RATE = 40, 0.2
_LEAST_SKILL = 0.4  # R², or twice what the AUC has over a half


def own_columns(problem: Problem, feature: Value) -> set[tuple[str, str]]:
    """The tables and columns that a feature with no aggregate reads."""
    if any(aggregates_in(feature)):
        return set()
    return {(end_of(problem, each.via).name, each.column) for each in columns_in(feature)}


def dominant_column(problem: Problem, ensemble: Ensemble) -> tuple[str, str, float] | None:
    """Its table, its name and its share of the importance; unless someone has said when it is known."""
    shares: Counter[tuple[str, str]] = Counter()
    for feature, importance in zip(ensemble.features, ensemble.importances, strict=True):
        shares.update(dict.fromkeys(sorted(own_columns(problem, feature)), importance))
    for (name, column), importance in shares.most_common(1):
        table, share = problem.schema.table(name), importance / (sum(ensemble.importances) or 1)
        is_settled = table.column(column).late or table.column(column).planned or column == table.time
        if share >= _DOMINANT and not is_settled and (name, column) != (problem.table, problem.cutoff):
            return name, column, share
    return None


def question_column(
    table: str, column: str, share: float, blocks: Sequence[Block], labels: Labels, classify: bool
) -> Finding | None:
    """Scores a few trees on held-out examples with the column and without. A weak model is not worth a question."""
    splits = labels.inner_splits(3, np.random.default_rng(0)) if len(labels) >= _FEWEST_EXAMPLES else []
    if not splits:
        return None

    def is_free(feature: Value) -> bool:
        return all(each.column != column for each in columns_in(feature))

    others = [block.take(np.flatnonzero([is_free(block.feature(i)) for i in range(len(block))])) for block in blocks]
    score = _score(blocks, labels, splits, classify)
    if not (2 * score - 1 if classify else score) >= _LEAST_SKILL:
        return None
    evidence = (
        f"{table}.{column} has {share:.0%} of the model's importance. On held-out examples, a quick model has an "
        f"{'AUC' if classify else 'R²'} of {score:.2f} with it and {_score(others, labels, splits, classify):.2f} "
        "without. Is it known at the time of prediction? If so, list it under trusted."
    )
    fix = setting(table, "ignore", [column])
    return Finding("dominant_column", Severity.QUESTION, evidence, (f"{table}.{column}",), "If not, it is a leak", fix)


def _score(blocks: Sequence[Block], labels: Labels, splits: Sequence[tuple[np.ndarray, np.ndarray]], classify: bool) -> float:
    pool, random, scores = Pool(len(labels)), np.random.default_rng(0), []
    for block in filter(len, blocks):
        pool.add(block)
    for training, held_out in splits:
        booster = new_booster(pool, labels, Loss(), default_params(labels, _RATE), training)
        for _ in range(_TREES if len(pool) else 0):
            booster.add_tree(random)
        pairs = zip(labels.targets[held_out].T, booster.scores[held_out].T, strict=True)
        scores += [(roc_auc_score if classify else r2_score)(truth, found) for truth, found in pairs if np.ptp(truth)]
    return float(np.mean(scores)) if scores else np.nan
