"""One fit's examples and search space. Everything here lives, and is cached, for that fit alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa

from sqlrel import progress
from sqlrel.errors import SqlrelError, warn
from sqlrel.estimators.task import Task
from sqlrel.evaluation.examples import Examples, load_examples
from sqlrel.evaluation.planner import MIN_SEARCHED_EXAMPLES, plan_paths
from sqlrel.evaluation.space import Space
from sqlrel.language.candidates import Bias, Block
from sqlrel.language.terms import Value
from sqlrel.learners.boosting import Labels
from sqlrel.learners.leaks import near_copies
from sqlrel.learners.pool import Pool
from sqlrel.sql.statement import Statement

# The search runs on a sample: as many examples as have the fewer routes, or a share of them all if that is more,
# but never so many as to have the most routes.
_SEARCH_ROUTES = (400_000, 4_000_000)
_SEARCH_SHARE = 0.1
_SEARCH_EXAMPLES = (MIN_SEARCHED_EXAMPLES, 20_000)


class Workbench:
    def __init__(self, examples: Examples, bias: Bias, labels: Labels | None, random: np.random.Generator) -> None:
        progress.report("Sizing joins")
        self.examples, self.random = examples, random
        self.plan = plan_paths(examples, bias)
        routes = sum(self.plan.routes[path] for path in self.plan.joined)
        fewest, most = (budget / max(routes, 1) for budget in _SEARCH_ROUTES)
        size = int(np.clip(np.clip(_SEARCH_SHARE * len(examples), fewest, most), *_SEARCH_EXAMPLES))
        self.searched = _sample(len(examples), size, labels, random)
        self._targets = None if labels is None else labels.targets[self.searched]
        self._suspects: set[Value] = set()
        self._bias = bias

    @property
    def is_sampled(self) -> bool:
        """Whether the search sees only some examples, so that its finds must be computed anew for all."""
        return len(self.searched) < len(self.examples)

    def open_space(self, class_blind: bool = False) -> Space:
        self.space = Space(
            self.examples.take(self.searched), self._bias, self.plan, None if class_blind else self._targets
        )
        if self._targets is not None:
            self.warn_of_leaks(self.space.direct)
            self.warn_of_leaks(self.space.summaries)
        return self.space

    def warn_of_leaks(self, block: Block) -> None:
        assert self._targets is not None
        for feature in near_copies(block, self._targets)[: max(0, 3 - len(self._suspects))]:
            if feature not in self._suspects:
                self._suspects.add(feature)
                warn(
                    f'"{feature}" nearly determines the target. If it would not be known at the time of prediction, '
                    "list its column under ignore or late in the schema file, or give its table a time."
                )

    def on_all_examples(self, features: Sequence[Value]) -> Block:
        progress.report("Computing the chosen features")
        return self.space.on(self.examples, features)

    def pool_of(self, features: Sequence[Value], max_bins: int = 64) -> Pool:
        pool = Pool(len(self.examples), max_bins)
        pool.add(self.on_all_examples(features))
        return pool


def _sample(n: int, size: int, labels: Labels | None, random: np.random.Generator) -> np.ndarray:
    """Rare classes get more than their share, as a search learns from their examples."""
    if n <= size * 1.25:
        return np.arange(n)
    chances = np.ones(n)
    if labels is not None and np.isin(labels.targets, (0, 1)).all():
        classes = (labels.targets @ np.arange(1, labels.targets.shape[1] + 1)).astype(int)
        chances = 1 / np.sqrt(np.bincount(classes)[classes])
    return np.sort(random.choice(n, size, replace=False, p=chances / chances.sum()))


@contextmanager
def opened(task: Task, rows: pa.Table) -> Iterator[Examples]:
    """The rows in a session of their own, under the task's schema as the data now bears it out."""
    problem = replace(task._problem, schema=task.db._check_keys(task._problem.schema))
    with task.db._engine.session() as session:
        examples = load_examples(session, problem, rows)
        examples.require([problem.cutoff] if problem.cutoff else [])
        yield examples


def make_random(random_state: object) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise SqlrelError(f"random_state must be None or a whole number of at least 0, not {random_state!r}.") from None


def input_columns(task: Task) -> list[str]:
    """The columns of X that a search can read."""
    problem = task._problem
    return [name for name in Statement(problem).used_columns(problem.examples) if name not in problem.outcome]
