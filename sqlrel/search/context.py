"""One fit's examples and search space. Everything here lives, and is cached, for that fit alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sqlrel import budget, progress
from sqlrel.checks.leaks import stop_at_copies
from sqlrel.compute.examples import Examples
from sqlrel.language.paths import reads_label_table
from sqlrel.language.terms import Value
from sqlrel.models.model import Label
from sqlrel.search.config import LIMITS, TUNING
from sqlrel.search.earlier import earlier_outcomes
from sqlrel.search.feature_kinds import LEARNED
from sqlrel.search.label_table import tells_most
from sqlrel.search.left_out import Omission
from sqlrel.search.options import SearchOptions
from sqlrel.search.plan import Plan, Reach, plan_paths
from sqlrel.search.pooling import Columns, pool_of
from sqlrel.search.sampling import evenly
from sqlrel.search.space import Space
from sqlrel.search.steering import Steering
from sqlrel.trees.block import Block
from sqlrel.trees.labels import Labels
from sqlrel.trees.pool import Pool, bins_for

_LEADING = 30


@dataclass
class FitContext:
    examples: Examples
    plan: Plan
    searched: np.ndarray  # the positions of the examples that the search sees
    space: Space
    columns: Columns
    classes: Sequence[Label]
    random: np.random.Generator
    leading: Block | None = None  # the search's best features, for the searched examples
    best_of_none: Value | None = None  # the very best, if it showed no more than luck would

    @property
    def is_sampled(self) -> bool:
        """Whether the search sees only some examples, so that its finds must be computed anew for all."""
        return len(self.searched) < len(self.examples)

    def note_leading(self, ranked: Sequence[Value]) -> None:
        """Keeps what the checks for leaks will need once the search's rows are freed."""
        self.leading = self.space.evaluate([each for each in ranked if each not in self.columns.out_of_fold][:_LEADING])

    def own_columns(self, most: int) -> list[Value]:
        """Those of the example and the rows that it references."""
        return list(map(self.space.direct.feature, range(min(most, len(self.space.direct)))))

    def features_at(self, positions: np.ndarray, features: Sequence[Value]) -> Block:
        """For other examples than the searched ones, this ends the search."""
        is_fitted = any(each in self.columns.out_of_fold for each in features)
        if np.array_equal(positions, self.searched) and not (self.space.is_released or is_fitted):
            return self.space.evaluate(features)
        if not is_fitted:
            self.space.release()
        return self.space.as_block(features, self.columns.values(positions, features))

    def pool_of(self, features: Sequence[Value], labels: Labels) -> tuple[Pool, np.ndarray]:
        """For all examples, or as many as the time allows; and their positions."""
        features = list(filter(self.space.exports_cheaply, dict.fromkeys(features)))
        self.note_leading(features)
        self.space.release()
        block_at = partial(self.features_at, features=features)
        return pool_of(block_at, len(labels), len(features), bins_for(labels), self.searched, LIMITS.computing_time)


def open_search(
    examples: Examples,
    options: SearchOptions,
    labels: Labels | None,
    random: np.random.Generator,
    classes: Sequence[Label] = (),
    among: np.ndarray | None = None,
) -> FitContext:
    """Plans the paths, samples the examples to search from those in the positions `among`, and joins their rows."""
    progress.report("Sizing joins")
    effort = options.wishes.effort
    depth = 0 if LEARNED in options.wishes.exclude else options.bias.max_depth
    bias = replace(options.bias, max_depth=depth, breadth=effort.breadth)
    plan, n = plan_paths(examples, bias), len(examples)
    searched = np.arange(n) if among is None else among
    size = (
        n
        if options.n_examples == "all"
        else int(options.n_examples or _affordable_size(plan, len(searched), effort.examples))
    )
    if labels is None or options.class_blind or len(searched) <= size:
        searched = searched[evenly(len(searched), size)]
    else:
        searched = searched[labels.take(searched).sample(size, np.random.default_rng(0))[0]]
    earlier = earlier_outcomes(examples.problem, plan, classes) if options.bias.rich else []
    peers = {path for path, size in plan.paths.items() if size.reach is not Reach.OWN and not path[-1].coming}
    steering = Steering(examples.problem, options.wishes, peers)
    space = Space(examples.take(searched), bias, plan, options.backend, steering, earlier, n)
    if labels is not None:
        stop_at_copies(examples.problem, space.direct, labels.targets[searched], bool(classes), options.trusted)
    label_paths = [path for path in space.paths if reads_label_table(examples.problem, path)]
    if label_paths and (labels is None or not tells_most(space, label_paths, labels.take(searched))):
        for path in label_paths:
            space.leave_out(path, Omission.LABEL_TABLE)
    plan.left_out.warn()
    return FitContext(
        examples, plan, searched, space, Columns(examples, plan.long_histories, options.backend), classes, random
    )


def _affordable_size(plan: Plan, n: int, scale: float) -> int:
    """A tenth of the examples, within bounds. A larger sample would not pay for computing its finds anew."""
    rows = sum(size.per_example for size in plan.paths.values() if size.reach is Reach.OWN and not size.is_long)
    fewest, most = TUNING.searched_examples
    size = int(min(scale * np.clip(n / 10, fewest, most), max(LIMITS.searched_rows / max(rows, 1), fewest)))
    size = min(size, max(LIMITS.fewest_searched, budget.memory() // LIMITS.bytes_per_searched))
    return n if n <= 1.25 * size else size
