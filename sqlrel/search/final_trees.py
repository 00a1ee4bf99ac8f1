"""Fits a start and trees to given features, on all examples."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sqlrel.language.terms import Path, Value
from sqlrel.models.contributions import contributions
from sqlrel.models.model import Ensemble
from sqlrel.models.start import Start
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
    directions: tuple[int, ...]  # per feature, as in `BoostingParams`

    @classmethod
    def of(
        cls,
        block: Block,
        terms: Terms,
        n_rounds: int,
        long_histories: tuple[Path, ...],
        directions: Mapping[Value, int],
    ) -> "Recipe":
        features = tuple(map(block.feature, range(len(block))))
        signs = tuple(directions.get(each, 0) for each in features)
        return cls(features, block.whole, block.noise, terms, n_rounds, long_histories, signs)

    def only(self, kept: Sequence[Value]) -> "Recipe":
        places = [i for i, each in enumerate(self.features) if i in self.terms.places or each in kept]
        features, signs = (tuple(each[i] for i in places) for each in (self.features, self.directions))
        return replace(self, features=features, whole=self.whole[places], noise=self.noise[places], directions=signs)  # type: ignore[arg-type]

    def directing(self, trees: TreeOptions) -> TreeOptions:
        return replace(
            trees, directions={each: sign for each, sign in zip(self.features, self.directions, strict=True) if sign}
        )


@dataclass(frozen=True)
class Finishing:
    """What the final trees learn, and how."""

    labels: Labels
    loss: Loss
    trees: TreeOptions
    random: np.random.Generator


Known = tuple[np.ndarray, Block]  # the positions of some examples, and their features
Finisher = Callable[[Finishing, Recipe, Columns, Known | None], Ensemble]


def sampled_block(recipe: Recipe, columns: Columns, labels: Labels) -> Known:
    rows = sample_of(labels, LIMITS.choosing_examples)
    return rows, _block_at(recipe, columns, rows)


def _block_at(recipe: Recipe, columns: Columns, positions: np.ndarray) -> Block:
    return Block(columns.values(positions, recipe.features), recipe.features.__getitem__, recipe.whole, recipe.noise)


def fit_trees(
    finishing: Finishing, block: Block, start: Start | None, n_rounds: int, training: np.ndarray | None = None
) -> Ensemble:
    """On a block that is at hand, and with its features."""
    correction = Correction.of(block, start, finishing.labels, finishing.loss, bins_for(finishing.labels))
    return _boosted(finishing, correction, list(map(block.feature, range(len(block)))), start, n_rounds, training)


def _boosted(
    finishing: Finishing,
    correction: Correction,
    features: Sequence[Value],
    start: Start | None,
    n_rounds: int,
    training: np.ndarray | None = None,
) -> Ensemble:
    booster = correction.booster(finishing.trees.final(correction.labels, finishing.loss), training)
    booster.add_trees(n_rounds, finishing.random, until=1, stage="Boosting")
    grown = assemble(correction.pool, booster.trees, booster.base, finishing.loss.output)
    return replace(grown.with_features(features), start=start)


def fit_recipe(finishing: Finishing, recipe: Recipe, columns: Columns, known: Known | None) -> Ensemble:
    labels, loss = finishing.labels, finishing.loss
    rows, block = known or sampled_block(recipe, columns, labels)
    start = fit_start(block, recipe.terms, labels.take(rows), loss)
    estimate = np.zeros((len(labels), labels.targets.shape[1]))

    def tested_at(positions: np.ndarray) -> Block:
        tested, estimate[positions] = as_tested(
            block if np.array_equal(positions, rows) else _block_at(recipe, columns, positions), start
        )
        return tested

    pool, kept = pool_of(tested_at, len(labels), len(block), bins_for(labels), rows, LIMITS.choosing_time)
    correction = Correction.of_pool(pool, start, estimate[kept], labels.take(kept), loss)
    ensemble = _boosted(finishing, correction, recipe.features, start, recipe.n_rounds)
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
