"""Whether to read a table of labels. A model that does needs it kept up to date for as long as the model is used."""

from collections.abc import Collection

import numpy as np

from sqlrel.language.terms import Path, aggregates_in, over
from sqlrel.search.plan import Reach
from sqlrel.search.sampling import tamed
from sqlrel.search.space import Space
from sqlrel.trees.block import Block
from sqlrel.trees.gain import gain_about
from sqlrel.trees.labels import Labels

_SIMPLE = ("count", "sum", "avg", "min", "max")
_CLEARLY_MORE = 1.5


def tells_most(space: Space, paths: Collection[Path], labels: Labels) -> bool:
    """Whether these paths have a simple feature that tells clearly more about the target than any other does."""
    near = [path for path in space.paths if path in paths or space.size_of(path).reach is Reach.OWN]
    simple = (each for path in near for each in space.summaries_of(path) if each.function in _SIMPLE)
    by_kind = space.refine([over(path) for path in paths])  # a class has no average, only its share of the labels
    summaries, targets = Block.joined([space.evaluate(list(simple)), *by_kind], len(labels)), [tamed(labels.targets)]
    [gains], [own] = gain_about(summaries, targets), gain_about(space.direct, targets)
    theirs = np.array([next(aggregates_in(summaries.feature(i))).path in paths for i in range(len(summaries))], bool)
    best, others = gains[theirs].max(initial=0), np.append(gains[~theirs], own).max(initial=0)
    return bool(best > _CLEARLY_MORE * max(others, 2 * np.log(len(gains) * len(labels) + 1)))
