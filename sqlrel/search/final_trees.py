"""Fits a start and trees to given features, on all examples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sqlrel.language.terms import Path, Value
from sqlrel.models.contributions import contributions
from sqlrel.models.model import Ensemble
from sqlrel.search.config import LIMITS
from sqlrel.search.correcting import Correction, as_tested
from sqlrel.search.params import TreeOptions
from sqlrel.search.pooling import Columns, pool_of
from sqlrel.search.sampling import evenly, sample_of
from sqlrel.search.start import Terms, fit_start
from sqlrel.trees.block import Block
from sqlrel.trees.growing import assemble
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import Loss
from sqlrel.trees.pool import bins_for

_JUDGED_EXAMPLES = 1000  # that give the importances


@dataclass(frozen=True)
class Recipe:
    """What a search has chosen."""

    features: tuple[Value, ...]
    whole: np.ndarray  # as in a `Block`
    noise: np.ndarray
    terms: Terms  # they are the first features
    n_rounds: int
    long_histories: tuple[Path, ...]

    @classmethod
    def of(cls, block: Block, terms: Terms, n_rounds: int, long_histories: tuple[Path, ...]) -> "Recipe":
        return cls(
            tuple(map(block.feature, range(len(block)))), block.whole, block.noise, terms, n_rounds, long_histories
        )

    def only(self, kept: Sequence[Value]) -> "Recipe":
        places = [i for i, each in enumerate(self.features) if i in self.terms.places or each in kept]
        features = tuple(self.features[i] for i in places)
        return replace(self, features=features, whole=self.whole[places], noise=self.noise[places])


def fit_recipe(
    recipe: Recipe,
    columns: Columns,
    labels: Labels,
    loss: Loss,
    trees: TreeOptions,
    random: np.random.Generator,
    known: tuple[np.ndarray, Block] | None = None,
) -> Ensemble:
    """`known` has the positions of some examples and their features, if those have been computed already."""

    def block_at(positions: np.ndarray) -> Block:
        values = columns.values(positions, recipe.features)
        return Block(values, recipe.features.__getitem__, recipe.whole, recipe.noise)

    rows, block = known or (rows := sample_of(labels, LIMITS.choosing_examples), block_at(rows))
    start = fit_start(block, recipe.terms, labels.take(rows), loss)
    estimate = np.zeros((len(labels), labels.targets.shape[1]))

    def tested_at(positions: np.ndarray) -> Block:
        tested, estimate[positions] = as_tested(
            block if np.array_equal(positions, rows) else block_at(positions), start
        )
        return tested

    pool, kept = pool_of(tested_at, len(labels), len(block), bins_for(labels), rows, LIMITS.choosing_time)
    correction = Correction.of_pool(pool, start, estimate[kept], labels.take(kept), loss)
    booster = correction.booster(trees.final(correction.labels, loss))
    booster.add_trees(recipe.n_rounds, random, until=1, stage="Boosting")
    grown = assemble(pool, booster.trees, booster.base, loss.output)
    ensemble = replace(grown.with_features(recipe.features), start=start)
    return _most_important_first(ensemble, block, labels.take(rows))


def _most_important_first(ensemble: Ensemble, block: Block, labels: Labels) -> Ensemble:
    """Terms and trees gain in different units, so a feature counts by how much its part in the score varies."""
    if ensemble.start:
        some = evenly(len(labels), _JUDGED_EXAMPLES)
        parts = contributions(ensemble, block.values[:, some], labels.targets[some].argmax(axis=1))[1]
        spreads = parts.var(axis=1).astype(np.float32).astype(float)
        ensemble = replace(ensemble, importances=tuple(np.round(spreads / (spreads.sum() or 1), 6).tolist()))
    order = np.argsort(-np.array(ensemble.importances), kind="stable")
    return ensemble.with_features([ensemble.features[i] for i in order])
