"""Chooses a boosted model's size on held-out examples: the fewest columns that score within noise of the best."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sqlrel import budget, progress
from sqlrel.learners.out_of_bag import OutOfBagBooster
from sqlrel.learners.selection import distinct, most_worth
from sqlrel.search.config import SEARCH
from sqlrel.trees.boosting import MAX_ROUNDS, Booster, BoostingParams, gains_alone, new_booster
from sqlrel.trees.folds import Split
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import Loss
from sqlrel.trees.pool import Pool

_MAX_SPEED_UP, _MAX_TRIAL_RATE = 3.0, 0.2
_PATIENCE = 15  # trial trees with no gain
_TOLERANCE = 5e-4  # of the constant model's held-out loss: a smaller gain is not worth more trees
_MORE_ROUNDS = 1.4  # the final trees see more examples than the trials did, and so can go on for longer
_FEWEST_ROUNDS = 50
_MISSES = 3  # sizes in a row that are clearly worse, after which no smaller one is tried
_FEWEST_JUDGED = 30
_UNJUDGED = (20, 25)  # columns and trial trees, where too few examples can be held out


@dataclass(frozen=True)
class Choice:
    """What the final trees are fitted with. The pool is empty if no model beat the constant one."""

    pool: Pool
    labels: Labels
    params: BoostingParams
    n_rounds: int
    half_life: float | None = None


@dataclass(frozen=True)
class _Trial:
    """Trees on each split's training examples, stopped where they did best on the held-out ones."""

    pools: list[Pool]
    gains: list[np.ndarray]
    n_trees: int
    losses: np.ndarray  # by held-out cluster
    constant: np.ndarray  # the same before any tree

    @property
    def loss(self) -> float:
        return float(self.losses.sum())

    @property
    def has_signal(self) -> bool:
        """The best of many trials is often a hair ahead of a constant, so a slight gain must be twice as certain."""
        gain = self.constant - self.losses
        is_slight = gain.sum() < SEARCH.slight_gain * self.constant.sum()
        return bool(gain.sum() > (1 + is_slight) * SEARCH.min_signal * _standard_error(gain))

    def beats(self, other: "_Trial", n_errors: float) -> bool:
        return other.loss - self.loss > n_errors * _standard_error(other.losses - self.losses)


def _standard_error(differences: np.ndarray) -> float:
    """Of their total."""
    return float(differences.std() * np.sqrt(len(differences)))


def _smallest_near_best(trials: Sequence[_Trial]) -> int:
    """The place of the last trial that is within noise of the best, once each has paid for its columns."""
    gain = max(trials[0].constant.sum() - min(trial.loss for trial in trials), 0)
    losses, sizes = np.array([(trial.loss, max(map(len, trial.pools))) for trial in trials]).T
    # A model that does better than the next larger one has had some luck.
    losses[1:] = np.maximum(losses[1:], (losses[1:] + losses[:-1]) / 2)
    costs = losses + gain * (sizes / SEARCH.unreadable_size) ** 2
    best, (n_errors, *shares) = int(costs.argmin()), SEARCH.within_noise
    noise = [n_errors * _standard_error(trial.losses - trials[best].losses) for trial in trials]
    return int(np.flatnonzero(costs <= costs[best] + np.clip(noise, *np.multiply(shares, gain)))[-1])


def choose_model(
    pool: Pool,
    labels: Labels,
    splits: Sequence[Split],
    loss: Loss,
    params: BoostingParams,
    most: int,
    random: np.random.Generator,
) -> Choice:
    return _Pruner(labels, splits, loss, params, random).choose(pool, most)


def choose_rounds(
    choice: Choice, pool: Pool, labels: Labels, splits: Sequence[Split], loss: Loss, random: np.random.Generator
) -> Choice:
    """A choice that was made on a sample, for a pool of the same features on more examples."""
    return _Pruner(labels, splits, loss, choice.params, random, choice.half_life).choose_rounds(pool, choice.n_rounds)


class _Pruner:
    """Each split ranks the columns on its own training examples, so its held-out ones judge the whole procedure."""

    def __init__(
        self,
        labels: Labels,
        splits: Sequence[Split],
        loss: Loss,
        params: BoostingParams,
        random: np.random.Generator,
        half_life: float | None = None,
    ) -> None:
        self._labels, self._loss, self._random = labels, loss, random
        self._splits = [split for split in splits if all(side.any() for side in split)]
        self._speed_up = float(np.clip(_MAX_TRIAL_RATE / params.learning_rate, 1, _MAX_SPEED_UP))
        self._params, self._half_life = params, half_life

    def choose(self, pool: Pool, most: int) -> Choice:
        if sum(held_out.sum() for _, held_out in self._splits) < _FEWEST_JUDGED or not len(pool):
            return self._settle(pool, [min(most, _UNJUDGED[0])], _UNJUDGED[1])
        progress.report("Choosing the features")
        # Large leaves cannot isolate a rare flag, which would then be the first column to go.
        first = self._with_best_limits(self._try([pool] * len(self._splits)), SEARCH.clear_finer_gain)
        given = zip(first.gains, self._splits, strict=True)
        trials = [
            self._with_best_half_life([self._distinct(pool, gains, training, most) for gains, (training, _) in given])
        ]
        sizes = [most, *(n for n in SEARCH.model_sizes if n < max(map(len, trials[0].pools)))]
        for done, size in enumerate(sizes[1:], start=1):
            progress.report("Choosing the features", done, len(sizes))
            # Trees try a few columns at a time, so one that says it all may do far better alone.
            has_leader = any(2 * gains.max(initial=0) > gains.sum() for gains in trials[-1].gains)
            may_stop = size < SEARCH.surely_tried_size and not has_leader
            is_past_best = may_stop and _smallest_near_best(trials) < len(trials) - _MISSES
            if is_past_best or budget.must_stop(SEARCH.pruning_time):
                break
            trials.append(
                self._try([_cut(*each, size) for each in zip(trials[-1].pools, trials[-1].gains, strict=True)])
            )
        best, smallest = min(trials, key=lambda trial: trial.loss), _smallest_near_best(trials)
        if not best.has_signal:
            return Choice(pool.only(np.empty(0, dtype=np.int64)), self._labels, self._params, 0)
        n_trees = float(np.median([trial.n_trees for trial in trials[max(smallest - 2, 0) : smallest + 1]]))
        final = self._with_best_limits(trials[smallest], SEARCH.min_finer_gain)
        return self._settle(pool, sizes[: smallest + 1], n_trees if final is trials[smallest] else final.n_trees)

    def choose_rounds(self, pool: Pool, guess: int) -> Choice:
        can_try = len(pool) and self._splits and not budget.must_stop(SEARCH.weighing_time)
        return self._choice(pool, self._try([pool] * len(self._splits)).n_trees if can_try else guess / self._speed_up)

    def _choice(self, pool: Pool, n_trees: float) -> Choice:
        n_rounds = int(np.clip(_MORE_ROUNDS * self._speed_up * n_trees, _FEWEST_ROUNDS, MAX_ROUNDS))
        labels = self._weighted(np.ones(len(self._labels), dtype=bool))
        return Choice(pool, labels, self._params, n_rounds, self._half_life)

    def _with_best_half_life(self, pools: list[Pool]) -> _Trial:
        """Gives recent examples more weight, if the latest favour that."""
        best, times = self._try(pools), self._labels.times
        (training, held_out), *others = self._splits
        if others or times is None or times[training].max() >= times[held_out].min():
            return best
        for half_life in SEARCH.example_half_lives:
            before, self._half_life = self._half_life, half_life
            trial = best if budget.must_stop(SEARCH.pruning_time) else self._try(pools)
            if not trial.beats(best, SEARCH.min_recency_gain):
                self._half_life = before
                break
            best = trial
        return best

    def _with_best_limits(self, best: _Trial, n_errors: float) -> _Trial:
        """Changes to deeper trees with smaller leaves, if they do better by this many standard errors."""
        before = self._params
        if not before.finer_limits or budget.must_stop(SEARCH.pruning_time):
            return best
        self._params = BoostingParams(before.learning_rate, before.finer_limits)
        if (trial := self._try(best.pools)).beats(best, n_errors):
            return trial
        self._params = before
        return best

    def _weighted(self, training: np.ndarray) -> Labels:
        """The half-life is a share of the training examples, in the order of time."""
        labels = self._labels
        if self._half_life is None or labels.times is None:
            return labels
        times = np.sort(labels.times[training])
        factors = 0.5 ** ((1 - np.searchsorted(times, labels.times, side="right") / len(times)) / self._half_life)
        return labels.weighted(factors / factors[training].mean())

    def _booster(self, pool: Pool, training: np.ndarray) -> Booster:
        params = replace(self._params, learning_rate=self._speed_up * self._params.learning_rate)  # fewer trees do
        return new_booster(pool, self._weighted(training), self._loss, params, training, OutOfBagBooster)

    def _try(self, pools: list[Pool]) -> _Trial:
        labels, rows = self._labels, [np.flatnonzero(held_out) for _, held_out in self._splits]
        boosters = [self._booster(pool, training) for pool, (training, _) in zip(pools, self._splits, strict=True)]
        held_out = np.concatenate(rows)
        targets, weights = labels.targets[held_out], labels.weights[held_out]

        def losses() -> np.ndarray:
            scores = np.concatenate([booster.scores[some] for booster, some in zip(boosters, rows, strict=True)])
            return weights * self._loss.of(targets, scores)

        best = constant = losses()
        n_best, margin = 0, _TOLERANCE * constant.sum()
        for n_trees in range(1, int(MAX_ROUNDS / self._speed_up / _MORE_ROUNDS) + 1):
            for booster in boosters:
                booster.add_tree(self._random)
            if (now := losses()).sum() < best.sum() - margin:
                best, n_best = now, n_trees
            if n_trees - n_best > max(_PATIENCE, n_best // 4) or (
                n_trees >= _PATIENCE and budget.must_stop(SEARCH.pruning_time)
            ):
                break
        clusters = np.unique(labels.clusters[held_out], return_inverse=True)[1]
        by_cluster = (np.bincount(clusters, each) for each in (best, constant))
        return _Trial(pools, [booster.gains() for booster in boosters], n_best, *by_cluster)

    def _distinct(self, pool: Pool, gains: np.ndarray, training: np.ndarray, most: int) -> Pool:
        used = np.flatnonzero(gains)
        pool = pool.only(used)
        alone = gains_alone(pool, self._labels.weighted(training), self._loss, self._params)
        return pool.only(np.sort(distinct(pool, gains[used], alone, most)[0]))

    def _settle(self, pool: Pool, sizes: Sequence[int], n_trees: float) -> Choice:
        """Goes down the same sizes again, on all examples."""
        everyone = np.ones(len(self._labels), dtype=bool)

        def gains(pool: Pool) -> np.ndarray:
            booster = self._booster(pool, everyone)
            for done in range(int(n_trees) + _PATIENCE):
                if done < _PATIENCE or not budget.must_stop(SEARCH.pruning_time):
                    booster.add_tree(self._random)
            return booster.gains()

        pool = self._distinct(pool, gains(pool), everyone, sizes[0])
        for size in sizes[1:]:
            pool = _cut(pool, gains(pool), size) if size < len(pool) else pool
        return self._choice(pool, n_trees)


def _cut(pool: Pool, gains: np.ndarray, size: int) -> Pool:
    return pool.only(most_worth(pool, gains, size)) if size < len(pool) else pool
