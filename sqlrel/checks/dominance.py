"""Questions the columns of the example, or of rows that it looks up, on which most of a model rests."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score, roc_auc_score

from sqlrel.findings import Finding, Severity, setting
from sqlrel.language.paths import end_of
from sqlrel.language.terms import Value, aggregates_in, columns_in
from sqlrel.models.model import Ensemble
from sqlrel.schema.problem import Problem
from sqlrel.trees.block import Block
from sqlrel.trees.boosting import BoostingParams, new_booster
from sqlrel.trees.folds import Split
from sqlrel.trees.growing import TreeParams
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import Loss
from sqlrel.trees.pool import Pool

_DOMINANT = 0.6  # of the importance
_FEWEST_EXAMPLES = 100
_TREES, _QUICK = 40, BoostingParams(0.2, TreeParams(max_depth=3, min_rows=5, l2=5.0, cut_halvings=2), tried=2.0)
_LEAST_SKILL = 0.4  # R², or twice what the AUC has over a half
_MOST_OF_THE_SKILL = 0.7
_MOST_QUESTIONED = 4


def own_columns(problem: Problem, feature: Value) -> set[tuple[str, str]]:
    """The tables and columns that a feature with no aggregate reads."""
    if any(aggregates_in(feature)):
        return set()
    return {(end_of(problem, each.via).name, each.column) for each in columns_in(feature)}


class Suspect(NamedTuple):
    table: str
    column: str
    share: float  # of the model's importance
    skill: float  # that it has alone


def find_suspects(
    problem: Problem, ensemble: Ensemble, direct: Block, targets: np.ndarray, classify: bool
) -> list[Suspect]:
    """Columns that hold most of the importance, or that alone do well, and so could stand in for those that do."""
    shares: defaultdict[tuple[str, str], float] = defaultdict(float)
    skills, total, of_own = shares.copy(), sum(ensemble.importances) or 1, 0.0
    for feature, importance in zip(ensemble.features, ensemble.importances, strict=True):
        of_own += importance / total * bool(columns := own_columns(problem, feature))
        for place in columns:
            shares[place] += importance / total
    if of_own < _DOMINANT or len(targets) < _FEWEST_EXAMPLES:
        return []
    for i in range(len(direct)):
        if len(columns := own_columns(problem, direct.feature(i))) == 1:
            [place] = columns
            skills[place] = max(skills[place], _skill_alone(direct.values[i], targets, classify))
    suspects = (Suspect(*place, shares[place], skills[place]) for place in sorted({*shares, *skills}))
    strong = [each for each in suspects if each.share >= _DOMINANT or each.skill >= _LEAST_SKILL]
    return sorted(
        (each for each in strong if not is_settled(problem, each.table, each.column)), key=lambda each: -each.skill
    )


def _skill_alone(values: np.ndarray, targets: np.ndarray, classify: bool) -> float:
    ranks = pd.Series(values).rank(na_option="top").to_numpy() / len(values)
    varied = [target for target in targets.T if np.ptp(target)]
    if not varied or not np.ptp(ranks):
        return 0.0
    if not classify:
        return float(np.corrcoef(ranks, varied[0])[0, 1] ** 2)
    return float(np.mean([2 * abs(ranks[target > 0].mean() - ranks[target == 0].mean()) for target in varied]))


def is_settled(problem: Problem, holder: str, name: str) -> bool:
    """Whether it has been said when the column is known."""
    table = problem.schema.table(holder)
    column = table.column(name)
    is_time = column.name == table.time or (table.name, column.name) == (problem.table, problem.cutoff)
    return bool(column.late or column.planned or (is_time and problem.cutoff))


def question(suspects: list[Suspect], blocks: Sequence[Block], labels: Labels, classify: bool) -> Finding | None:
    """Scores a few trees on held-out examples with the columns and without. A weak model is not worth a question."""
    splits = labels.splits(1 if labels.take_time else 3, np.random.default_rng(0))
    score = _score(blocks, labels, splits, classify)
    skill = 2 * score - 1 if classify else score
    suspects = [each for each in suspects if each.share >= _DOMINANT or each.skill >= _MOST_OF_THE_SKILL * skill]
    if not (suspects := suspects[:_MOST_QUESTIONED]) or not skill >= _LEAST_SKILL:
        return None
    names, columns = {each.column for each in suspects}, tuple(f"{each.table}.{each.column}" for each in suspects)

    def is_free(feature: Value) -> bool:
        return names.isdisjoint(each.column for each in columns_in(feature))

    others = [block.take(np.flatnonzero([is_free(block.feature(i)) for i in range(len(block))])) for block in blocks]
    without = _score(others, labels, splits, classify)
    them, each_one = ("it", "it") if len(suspects) == 1 else ("them", "each")
    evidence = (
        f"Most of what the model knows comes from {', '.join(columns)}. On held-out examples, a quick model has an "
        f"{'AUC' if classify else 'R²'} of {score:.2f} with {them} and {without:.2f} without. "
        f"Is {each_one} known at the time of prediction? If so, list it under trusted."
    )
    fix = setting(suspects[0].table, "ignore", [suspects[0].column])
    advice = "If not, it is a leak" if len(suspects) == 1 else "One that is not is a leak: for the first"
    return Finding("dominant_column", Severity.QUESTION, evidence, columns, advice, fix)


def _score(blocks: Sequence[Block], labels: Labels, splits: list[Split], classify: bool) -> float:
    pool, random, scores = Pool(len(labels)), np.random.default_rng(0), []
    for block in filter(len, blocks):
        pool.add(block)
    for training, held_out in splits:
        booster = new_booster(pool, labels, Loss(), _QUICK, training)
        for _ in range(_TREES if len(pool) else 0):
            booster.add_tree(random)
        pairs = zip(labels.targets[held_out].T, booster.scores[held_out].T, strict=True)
        scores += [(roc_auc_score if classify else r2_score)(truth, found) for truth, found in pairs if np.ptp(truth)]
    return float(np.mean(scores)) if scores else np.nan
