"""AdaBoost over mined rules, after Jiang and Colton: a round picks a rule, a threshold on its count and a sign."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sqlrel import budget, kernels, progress
from sqlrel.language.terms import Aggregate, Value
from sqlrel.learners.miner import further_links, intricacy
from sqlrel.models.model import Ensemble, Output
from sqlrel.models.trees import LEAF
from sqlrel.trees.block import Block
from sqlrel.trees.folds import Split
from sqlrel.trees.growing import Grown, ValuedTrees, assemble
from sqlrel.trees.labels import Labels
from sqlrel.trees.pool import Pool

MAX_ROUNDS = 200
_N_FOLDS = 5
_CANNOT_OVERFIT = 500  # examples for each round
_FEWEST_ROUNDS = 10  # even when time is up
_MIN_ERROR = 1e-4  # a perfect rule would otherwise get an infinite vote
_LOG_ODDS_PER_MARGIN = 2  # on the training examples


@dataclass(frozen=True)
class _Stump:
    column: int
    cut: int
    vote: float  # for the positive class where the count is over the cut, against it elsewhere

    def votes(self, pool: Pool) -> np.ndarray:
        return np.where(pool.bins[self.column] > self.cut, self.vote, -self.vote)


@dataclass(frozen=True)
class Damping:
    """Shorter steps and a random share of the rules per round, against overfitting. The paper has 1 for both."""

    learning_rate: float
    share: float | None  # None for three times the square root of the number of rules
    random: np.random.Generator

    def draws(self, pool: Pool) -> Iterator[np.ndarray]:
        """Rules with thresholds or several links abound and are alike, so each of them is drawn less often."""
        n = len(pool)
        size = min(n, math.ceil(3 * n**0.5 if self.share is None else self.share * n))
        chances = np.array([4.0 ** -intricacy(pool.feature(column)) for column in range(n)])
        while True:
            yield np.arange(n) if size == n else self.random.choice(n, size, replace=False, p=chances / chances.sum())


def as_truth(counts: Block) -> Block:
    """The paper's first conversion: whether a rule has any instantiation."""

    def feature(i: int) -> Value:
        counted = counts.feature(i)
        return replace(counted, function="exists") if isinstance(counted, Aggregate) else counted

    return replace(counts, values=np.minimum(counts.values, 1), feature=feature)


def _best_stumps(pool: Pool, tried: np.ndarray, signed: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each column of `signed` (example by problem): the column, cut and signed edge of the best stump."""
    n_problems = signed.shape[1]
    found = np.full(n_problems, -1), np.zeros(n_problems, np.int64), np.zeros(n_problems)
    scratch = np.zeros((256, n_problems)), np.empty(n_problems)
    _try_stumps(pool.bins, pool.n_bins, tried, np.ascontiguousarray(signed), signed.sum(axis=0), *scratch, *found)
    return found


@kernels.kernel
def _try_stumps(
    bins: np.ndarray,
    n_bins: np.ndarray,
    tried: np.ndarray,
    signed: np.ndarray,
    total: np.ndarray,
    histogram: np.ndarray,
    above: np.ndarray,
    columns: np.ndarray,
    cuts: np.ndarray,
    edges: np.ndarray,
) -> None:
    n, n_problems = signed.shape
    for j in tried:
        for i in range(n):
            at = bins[j, i]
            if at:  # most counts are 0, and bin 0 is never above a cut
                for k in range(n_problems):
                    histogram[at, k] += signed[i, k]
        above[:] = 0.0
        for cut in range(n_bins[j] - 2, -1, -1):
            for k in range(n_problems):
                above[k] += histogram[cut + 1, k]
                histogram[cut + 1, k] = 0.0
                edge = 2 * above[k] - total[k]
                if abs(edge) > abs(edges[k]) + 1e-12:
                    columns[k], cuts[k], edges[k] = j, cut, edge


def _rounds(
    pool: Pool, signs: np.ndarray, weights: np.ndarray, n_rounds: int, damping: Damping
) -> Iterator[list[_Stump | None]]:
    """Boosts several problems (the columns of `signs` and `weights`) side by side; None once one has ended."""
    weights = weights / weights.sum(axis=0)
    ended = np.zeros(signs.shape[1], dtype=bool)
    tried, best = np.arange(len(pool)), np.empty(0, dtype=np.int64)
    draws = damping.draws(pool)
    for done in range(n_rounds):
        stumps: list[_Stump | None] = []
        found = _best_stumps(pool, tried, signs * weights)
        # The first round sees every rule, and its winners stay in the draw.
        best = best if done else found[0][found[0] >= 0]
        tried = np.union1d(best, next(draws))
        for k, (column, cut, edge) in enumerate(zip(*(each.tolist() for each in found), strict=True)):
            if ended[k] or abs(edge) < 1e-9:
                stumps.append(None)
                continue
            error = (1 - abs(edge)) / 2
            ended[k] = error < 1e-12
            error = max(error, _MIN_ERROR)
            stump = _Stump(column, cut, float(damping.learning_rate * np.sign(edge) * np.log((1 - error) / error) / 2))
            weights[:, k] *= np.exp(-signs[:, k] * stump.votes(pool))
            weights[:, k] /= weights[:, k].sum()
            stumps.append(stump)
        if ended.all() and not any(stumps):
            return
        yield stumps


def choose_rules_and_rounds(pool: Pool, known: Labels, damping: Damping) -> tuple[Pool, int]:
    """Rules with several links abound, and some fit by luck. So they are used only if held-out examples favour them."""
    if not (splits := known.splits(1 if known.take_time else _N_FOLDS, damping.random)):
        return pool, MAX_ROUNDS
    n_rounds, error = _choose_rounds(pool, known, splits, damping)
    short = pool.only(np.flatnonzero([not further_links(pool.feature(column)) for column in range(len(pool))]))
    if damping.share is None and 0 < len(short) < len(pool) and math.isfinite(error):
        short_rounds, short_error = _choose_rounds(short, known, splits, damping)
        if short_error <= error:
            return short, short_rounds
    return pool, n_rounds


def _choose_rounds(pool: Pool, known: Labels, splits: list[Split], damping: Damping) -> tuple[int, float]:
    """The most rounds whose held-out error, averaged over nearby rounds, is within half a standard error of the least.

    The least error itself is mostly luck, and stopping too early costs AdaBoost more than going on. It also gives the
    error there, which is infinite if it could not be measured.
    """
    targets, weights, n_outputs = known.targets, known.weights, known.targets.shape[1]
    labels = targets.argmax(axis=1) if n_outputs > 1 else targets[:, 0].astype(int)
    weights = weights * np.any([fold for _, fold in splits], axis=0)
    errors: list[float] = []
    until = 0.8 + 0.2 * budget.time_used()
    for margins in _held_out_margins(pool, known, splits, MAX_ROUNDS, damping):
        progress.report("Choosing the number of rounds", len(errors), MAX_ROUNDS)
        predicted = margins.argmax(axis=1) if n_outputs > 1 else margins[:, 0] > 0
        errors.append(weights @ (predicted != labels))
        if budget.must_stop(until):
            return MAX_ROUNDS, math.inf
    if not errors:
        return 1, math.inf
    smoothed = np.array([np.mean(errors[n // 2 : 2 * n + 1]) for n in range(len(errors))])
    last = int(np.flatnonzero(smoothed <= smoothed.min() + np.sqrt(smoothed.min()) / 2)[-1])
    return 1 + last, float(smoothed[last])


def _held_out_margins(
    pool: Pool, known: Labels, splits: list[Split], n_rounds: int, damping: Damping
) -> Iterator[np.ndarray]:
    """After each round, example by output: the votes of the split that holds the example out."""
    margins, n_outputs = np.zeros(known.targets.shape), known.targets.shape[1]
    training = np.repeat(np.column_stack([known.weights * seen for seen, _ in splits]), n_outputs, axis=1)
    for stumps in _rounds(pool, np.tile(2 * known.targets - 1, len(splits)), training, n_rounds, damping):
        for k, stump in enumerate(stumps):
            if stump:
                margins[:, k % n_outputs] += stump.votes(pool) * splits[k // n_outputs][1]
        yield margins


def held_out_scores(pool: Pool, known: Labels, n_rounds: int, damping: Damping) -> tuple[np.ndarray, Labels] | None:
    """What so many rounds give some examples that they did not learn from, and their labels. None with no time.

    A few rules are judged on their own examples: folds would choose other rules, whose votes have another scale.
    `damping` must then be as the fit found it.
    """
    everyone, margins = np.ones(len(known), bool), None
    is_short = len(known) >= _CANNOT_OVERFIT * n_rounds
    splits = [(everyone, everyone)] if is_short else known.enough_splits(damping.random)
    if not splits or budget.must_stop(1):
        return None
    for done, margins in enumerate(_held_out_margins(pool, known, splits, n_rounds, damping)):  # noqa: B007
        progress.report("Calibrating", done, n_rounds)
        if budget.must_stop(1):
            return None
    held_out = np.flatnonzero(np.any([fold for _, fold in splits], axis=0))
    return None if margins is None else (_LOG_ODDS_PER_MARGIN * margins[held_out], known.take(held_out))


def fit_adaboost(
    pool: Pool, targets: np.ndarray, weights: np.ndarray, n_rounds: int, damping: Damping, until: float = 1.0
) -> Ensemble:
    """`targets` is example by output, 1 or 0. Votes for one test are merged into one stump.

    It stops at the share `until` of a time limit.
    """
    n_outputs = targets.shape[1]
    votes: dict[tuple[int, int], np.ndarray] = {}
    for done, stumps in enumerate(
        _rounds(pool, 2 * targets - 1, np.tile(weights[:, None], n_outputs), n_rounds, damping)
    ):
        progress.report("Boosting", done, n_rounds)
        for k, stump in enumerate(stumps):
            if stump:
                votes.setdefault((stump.column, stump.cut), np.zeros(n_outputs))[k] += stump.vote
        if _FEWEST_ROUNDS <= done + 1 < n_rounds and budget.must_stop(until):
            break
    fitted = []
    for (column, cut), vote in votes.items():
        above = pool.bins[column] > cut
        structure = ([column, LEAF, LEAF], [cut, 0, 0], [False] * 3, [1, 0, 0], [np.abs(vote).sum() + 1e-12, 0, 0])
        value = _LOG_ODDS_PER_MARGIN * np.array([0 * vote, -vote, vote])
        fitted.append(
            ValuedTrees(Grown(1, *map(np.array, structure)), value, np.array([0, weights @ ~above, weights @ above]))
        )
    prior = np.average(targets, axis=0, weights=weights).clip(1e-9, 1 - 1e-9)
    return assemble(pool, fitted, np.zeros(n_outputs) if fitted else np.log(prior / (1 - prior)), Output.LOGISTIC)
