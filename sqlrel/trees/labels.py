"""What is known of the training examples, and which of them to hold out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sqlrel.trees.folds import Split, inner_folds, latest, latest_after_a_gap

_HELD_OUT_SHARE = 0.2
_MIN_HELD_OUT = 250  # fewer of the latest examples cannot judge a model, so folds are used in their place
_ENOUGH_FOR_ONE_FOLD = 2000
_N_FOLDS = 4


@dataclass(frozen=True)
class Labels:
    targets: np.ndarray  # example by output
    weights: np.ndarray
    times: np.ndarray | None = None  # only their order matters
    ends: np.ndarray | None = None  # of their horizons, on the same scale
    entities: np.ndarray | None = None  # numbers that the examples of one entity share
    offsets: np.ndarray | None = None  # example by output: the scores that trees start from

    def __len__(self) -> int:
        return len(self.targets)

    def take(self, chosen: np.ndarray) -> "Labels":
        known = (
            None if each is None else each[chosen] for each in (self.times, self.ends, self.entities, self.offsets)
        )
        return Labels(self.targets[chosen], self.weights[chosen], *known)

    def weighted(self, factors: np.ndarray) -> "Labels":
        return replace(self, weights=self.weights * factors)

    @cached_property
    def clusters(self) -> np.ndarray:
        """An entity's examples are not independent evidence, so they are counted and held out together."""
        return np.arange(len(self)) if self.entities is None else np.unique(self.entities, return_inverse=True)[1]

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
        strata = self.targets.argmax(axis=1) if self.targets.shape[1] > 1 else self.targets[:, 0]
        means = np.bincount(self.clusters, strata) / np.bincount(self.clusters)
        return [fold[self.clusters] for fold in inner_folds(means, n_folds, random)]

    def share_of_entities(self, share: float, random: np.random.Generator) -> np.ndarray:
        """A mask of their examples. It never has all that have weight."""
        mask = np.any(self.folds(10, random)[: round(10 * share)], axis=0)
        return mask & self.weights[~mask].any()

    def inner_splits(self, n_folds: int, random: np.random.Generator) -> list[Split]:
        """Folds; or where labels take time, the latest examples after a gap, and nothing if none fits."""
        if self.take_time and self.times is not None and self.ends is not None:
            return latest_after_a_gap(self.times, self.ends, _HELD_OUT_SHARE)
        return [(~fold, fold) for fold in self.folds(n_folds, random) if not fold.all()]

    def validation_splits(self, random: np.random.Generator) -> list[Split]:
        """The latest examples. With no time it is one fold, and with few examples each fold in turn."""
        held_out = latest(self.times, _HELD_OUT_SHARE) if self.times is not None and not self.take_time else None
        if held_out is not None and held_out.sum() >= _MIN_HELD_OUT:
            return [(~held_out, held_out)]
        return self.inner_splits(_N_FOLDS, random)[: 1 if len(self) >= _ENOUGH_FOR_ONE_FOLD else None]
