"""What is known of the training examples, and the one splitter that says which of them to hold out."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from sqlrel.trees.folds import HELD_OUT_SHARE, Split, inner_folds, latest_near, latest_stretches, settled_before

_USABLE_SHARES = (0.05, 0.9)  # where nearly all examples have one cutoff, time cannot split them
_ENOUGH_FOR_ONE_SPLIT = 2000
_N_FOLDS, _N_PERIODS = 5, 8
_FEWEST_FOLDS_APART = 3


@dataclass(frozen=True)
class Labels:
    targets: np.ndarray  # example by output
    weights: np.ndarray
    times: np.ndarray | None = None  # only their order matters
    ends: np.ndarray | None = None  # of their horizons, on the same scale
    entities: np.ndarray | None = None  # numbers that the examples of one entity share
    offsets: np.ndarray | None = None  # example by output: the scores that trees start from
    are_apart: bool = False  # an entity's labels give each other away, even from one time to a later one

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, chosen: np.ndarray) -> "Labels":
        times, ends, entities, offsets = (
            None if each is None else each[chosen] for each in (self.times, self.ends, self.entities, self.offsets)
        )
        return Labels(self.targets[chosen], self.weights[chosen], times, ends, entities, offsets, self.are_apart)

    def in_families(self, families: np.ndarray, span_cutoffs: bool) -> "Labels":
        """With examples that all but share their label counted as one entity."""
        return replace(self, entities=families, are_apart=span_cutoffs)

    def weighted(self, factors: np.ndarray) -> "Labels":
        return replace(self, weights=self.weights * factors)

    @cached_property
    def clusters(self) -> np.ndarray:
        """An entity's examples are not independent evidence, so they are counted and held out together."""
        return np.arange(len(self)) if self.entities is None else np.unique(self.entities, return_inverse=True)[1]

    @property
    def strata(self) -> np.ndarray:
        """One number for each example: its target, or its class."""
        return self.targets.argmax(axis=1) if self.targets.shape[1] > 1 else self.targets[:, 0]

    @property
    def take_time(self) -> bool:
        """Whether they settle after several cutoffs, so that a random fold would share its future with the rest."""
        return self.ends is not None and bool(np.ptp(self.ends))

    def sample(self, size: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Sorted positions, and the chance that each had. Rare classes get more than their share."""
        chances = np.ones(len(self))
        if np.isin(self.targets, (0, 1)).all():
            classes = (self.targets @ np.arange(1, self.targets.shape[1] + 1)).astype(int)
            counts = np.bincount(classes)
            chances = 1 / np.sqrt(counts[classes])
        rows = np.sort(random.choice(len(self), size, replace=False, p=chances / chances.sum()))
        kinds = np.unique(chances, return_inverse=True)[1]
        return rows, (np.bincount(kinds[rows], minlength=kinds.max() + 1) / np.bincount(kinds))[kinds[rows]]

    def folds(self, n_folds: int, random: np.random.Generator) -> list[np.ndarray]:
        means = np.bincount(self.clusters, self.strata) / np.bincount(self.clusters)
        return [fold[self.clusters] for fold in inner_folds(means, n_folds, random)]

    def share_of_entities(self, share: float, random: np.random.Generator) -> np.ndarray:
        """A mask of their examples. It never has all that have weight."""
        mask = np.any(self.folds(10, random)[: round(10 * share)], axis=0)
        return mask & self.weights[~mask].any()

    @cached_property
    def split_by_time(self) -> bool:
        if self.times is None or self.take_time:
            return self.take_time
        latest = latest_near(self.times, HELD_OUT_SHARE)
        return latest is not None and _USABLE_SHARES[0] <= latest.mean() <= _USABLE_SHARES[1]

    def splits(self, n: int, random: np.random.Generator) -> list[Split]:
        """At most n, and none if no label settles in time. A single one holds out about a fifth."""
        masks = self.splits_in_time(n, random) if self.split_by_time else self.splits_in_folds(n, random)
        return [(training, held_out) for training, held_out in masks if training.any() and held_out.any()]

    def splits_in_folds(self, n: int, random: np.random.Generator) -> list[Split]:
        return [(~fold, fold) for fold in self.folds(n if n > 1 else _N_FOLDS, random)[:n]]

    def splits_in_time(self, n: int, random: np.random.Generator) -> list[Split]:
        """Each stretch of the latest examples is predicted from those that had settled before it."""
        times = self.times
        assert times is not None
        ends = np.nextafter(times.astype(float), np.inf) if self.ends is None else self.ends
        if not self.are_apart:
            stretches = latest_stretches(times, ends.min(), n, HELD_OUT_SHARE)
            return [(settled_before(times, ends, each), each) for each in stretches]
        # Only some entities' latest examples are held out, so it takes a longer stretch to have enough.
        folds = self.folds(max(n, _FEWEST_FOLDS_APART), random)[:n]
        latest = latest_stretches(times, ends.min(), 1, 2 * HELD_OUT_SHARE)
        return [(settled_before(times, ends, each) & ~fold, each & fold) for each in latest for fold in folds]

    def enough_splits(self, random: np.random.Generator) -> list[Split]:
        """To judge a model inside a fit: one, or several where the examples are few."""
        return self.splits(1 if self.take_time or len(self) >= _ENOUGH_FOR_ONE_SPLIT else _N_FOLDS, random)

    def cross_fitting(self) -> list[Split]:
        """Splits that hold out every example that they can: each period in turn, or else each fold."""
        times, ends = self.times, self.times if self.ends is None else self.ends
        if times is not None and ends is not None and not self.are_apart:
            starts = np.unique(np.quantile(times, np.arange(1, _N_PERIODS) / _N_PERIODS, method="higher"))
            periods = ((start, (start <= times) & (times < end)) for start, end in pairwise([*starts, np.inf]))
            splits = [((times < start) & (ends <= start), period) for start, period in periods]
            if (splits := [(past, period) for past, period in splits if past.any()]) or self.take_time:
                return splits
        return [each for each in self.splits_in_folds(_N_FOLDS, np.random.default_rng(0)) if each[0].any()]
