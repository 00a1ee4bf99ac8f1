"""One fit's examples and search space. Everything here lives, and is cached, for that fit alone."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from sqlrel import budget, progress
from sqlrel.checks.dominance import find_suspects, own_columns, question
from sqlrel.checks.leaks import near_copies, near_copy
from sqlrel.compute.examples import Examples
from sqlrel.errors import warn
from sqlrel.language.paths import reads_label_table
from sqlrel.language.terms import Path, Value, Weight, over
from sqlrel.learners.space import windowed
from sqlrel.learners.worth import adds_enough, residuals
from sqlrel.models.model import Ensemble, Label
from sqlrel.search.config import SEARCH
from sqlrel.search.earlier import earlier_outcomes
from sqlrel.search.left_out import Reason
from sqlrel.search.options import SearchOptions
from sqlrel.search.plan import plan_paths
from sqlrel.search.pooling import bin_features
from sqlrel.search.probe import Judge, Probe
from sqlrel.search.sampling import evenly
from sqlrel.search.space import Space
from sqlrel.search.weighing import learn_weights
from sqlrel.trees.block import Block
from sqlrel.trees.gain import gain_about
from sqlrel.trees.labels import Labels
from sqlrel.trees.pool import FINE_BINS, MAX_BINS, Pool

_FEWEST_JUDGED = 20
_QUESTIONED_EXAMPLES, _QUESTIONED_FEATURES = 5000, 20
_BYTES_PER_SEARCHED = 80_000  # a few blocks of a thousand doubles each, beside the joined rows


class FitContext:
    """It plans the paths, samples the examples to search, and joins their rows."""

    def __init__(
        self,
        examples: Examples,
        options: SearchOptions,
        labels: Labels | None,
        random: np.random.Generator,
        classes: Sequence[Label] = (),
    ) -> None:
        progress.report("Sizing joins")
        self.examples, self.random = examples, random
        n, known = len(examples), None if labels is None or options.class_blind else labels.targets
        probed = _sample(
            n, _at_most(n, SEARCH.searched_examples[1]), None if known is None else labels, np.random.default_rng(0)
        )
        probe = Probe(examples, probed, known, options.bias, Judge(gain_about, residuals))
        self.plan = plan_paths(examples, options.bias, probe)
        size = n if options.n_examples == "all" else int(options.n_examples or _at_most(n, self._affordable_size()))
        self._labels, self._classes = labels, classes
        self.best_of_none: Value | None = None  # the search's best feature, if no model beat a constant
        # As `fit_weights` leaves them: some examples, and for these the features of weights and of telling words.
        self.weighed, self.weighted = np.arange(n), dict[Value, np.ndarray]()
        self.splits = labels.validation_splits(random) if labels and options.holds_out else []
        self._is_unseen = self.splits[0][1] if len(self.splits) == 1 else np.zeros(n, dtype=bool)
        seen = np.flatnonzero(~self._is_unseen)
        self.searched = (
            np.arange(n) if n <= size else seen[_sample(len(seen), size, labels and labels.take(seen), random)]
        )
        self._targets = None if labels is None else labels.targets[self.searched]
        self._suspects: set[Value] = set()
        signal = (
            None
            if known is None
            else np.where(self._is_unseen[:, None], known[seen].mean(axis=0), known)[self.searched]
        )
        earlier = earlier_outcomes(examples.problem, self.plan, classes) if options.bias.rich else []

        def space_of(paths: Iterable[Path]) -> Space:
            plan = replace(self.plan, paths={path: self.plan.paths[path] for path in paths})
            return Space(examples, self.searched, options.bias, plan, probe, options.backend, signal, earlier)

        self._space_of, problem = space_of, examples.problem
        self._label_paths = [
            path for path in self.plan.paths if labels is not None and reads_label_table(problem, path)
        ]
        self._open([path for path in self.plan.paths if path not in self._label_paths])
        self.plan.left_out.warn()

    @property
    def search_labels(self) -> Labels:
        """Of the searched examples. Those that are to judge the search have no weight."""
        assert self._labels
        return self._labels.weighted(~self._is_unseen).take(self.searched)

    def _open(self, paths: Iterable[Path]) -> None:
        self.space = self._space_of(paths)
        if self._targets is not None:
            self.warn_of_leaks(self.space.direct)
            self.warn_of_leaks(self.space.summaries)

    def admits_label_table(self, features: Sequence[Value], labels: Labels) -> bool:
        """Reopens the search with the paths through a table of labels, if they add much to the features found so far.

        A model that reads that table needs it to be kept up to date for as long as the model is used.
        """
        searched, is_worth_it = labels.take(self.searched), False
        has_time = bool(self._label_paths) and not budget.must_stop(SEARCH.search_time)
        if (
            has_time
            and len(searched) >= _FEWEST_JUDGED
            and (splits := searched.inner_splits(3, np.random.default_rng(0)))
        ):
            self.space.release()
            known = self.space.on(self.examples.take(self.searched), features[: SEARCH.worth_features])
            extra = self._space_of(self._label_paths)
            added = [extra.summaries, *extra.refine([over(path) for path in extra.paths]), *windowed(extra)]
            extra.release()
            is_worth_it = adds_enough(known, added, searched, splits)
        if is_worth_it:
            self._open(self.plan.paths)
        for path in () if is_worth_it else self._label_paths:
            self.plan.left_out.add(path, Reason.LABEL_TABLE if has_time else Reason.NO_TIME)
        return is_worth_it

    def _affordable_size(self) -> int:
        """A long history is always shared, and so costs each example only a part. Others may be joined for each."""
        n, most = len(self.examples), SEARCH.searched_examples[1]
        rows = sum(
            size.per_example if size.per_example <= SEARCH.joined_per_cutoff else size.held / min(n, most)
            for size in self.plan.paths.values()
        )
        low, high = (each / max(rows, 1) for each in SEARCH.searched_rows)
        size = int(np.clip(np.clip(SEARCH.searched_share * n, low, high), *SEARCH.searched_examples))
        return min(size, max(SEARCH.fewest_searched, budget.memory() // _BYTES_PER_SEARCHED))

    @property
    def is_sampled(self) -> bool:
        """Whether the search sees only some examples, so that its finds must be computed anew for all."""
        return len(self.searched) < len(self.examples)

    def warn_of_leaks(self, block: Block) -> None:
        assert self._targets is not None
        for feature in near_copies(block, self._targets)[: max(0, 3 - len(self._suspects))]:
            if feature not in self._suspects:
                self._suspects.add(feature)
                warn(near_copy(self.examples.problem, feature))

    def warn_of_leaks_among(self, ranked: Sequence[Value]) -> None:
        """The best features may be refinements, which the first look at the space did not include."""
        self.warn_of_leaks(self.space.evaluate(ranked[:3]))

    def question_dominant_columns(self, ensemble: Ensemble, trusted: set[tuple[str, str]]) -> None:
        assert self._labels
        some, problem = evenly(len(self.searched), _QUESTIONED_EXAMPLES), self.examples.problem
        labels, classify = self._labels.take(self.searched[some]), bool(self._classes)
        direct = replace(self.space.direct, values=self.space.direct.values[:, some])
        settled = trusted.union(*(own_columns(problem, feature) for feature in self._suspects))
        suspects = find_suspects(problem, ensemble, direct, labels.targets, classify)
        suspects = [each for each in suspects if (each.table, each.column) not in settled]
        if not suspects or budget.must_stop(SEARCH.computing_time):
            return
        summaries = replace(self.space.summaries, values=self.space.summaries.values[:, some])
        self.space.release()
        chosen = self.space.on(self.examples.take(self.searched[some]), ensemble.features[:_QUESTIONED_FEATURES])
        if finding := question(suspects, [direct, summaries, chosen], labels, classify):
            warn(finding)

    def fit_weights(self, kept: np.ndarray, ranked: Sequence[Value]) -> None:
        assert self._labels
        examples, labels = self.examples.take(kept), self._labels.take(kept)
        self.weighed = kept
        self.weighted = learn_weights(examples, labels, self._classes, self.space, self.plan, ranked)

    def add_weights(self, pool: Pool, kept: np.ndarray, only: Collection[Value] | None = None) -> None:
        """To a pool of these examples, which are among those weighed."""
        places = np.searchsorted(self.weighed, kept)
        for feature in (each for each in self.weighted if only is None or each in only):
            is_class = isinstance(feature, Weight) and feature.names_class and len(self._classes) > MAX_BINS // 2
            block = self.space.as_block([feature], self.weighted[feature][None, places])
            pool.add(block, FINE_BINS if is_class else None)

    def pool_of(
        self, features: Sequence[Value], rows: np.ndarray | None = None, until: float = SEARCH.computing_time
    ) -> tuple[Pool, np.ndarray]:
        """Ends the search, and bins its finds for all examples or these, as far as that share of the time allows."""
        features = list(dict.fromkeys(features))
        if not self.space.is_released:
            self.warn_of_leaks_among(features)
            self.space.release()
        rows = np.arange(len(self.examples)) if rows is None else rows
        pool, kept = bin_features(self.space, self.examples.take(rows), features, until)
        return pool, rows[kept]


def _at_most(n: int, size: int) -> int:
    """Sampling nearly all examples would save less than computing the finds anew costs."""
    return n if n <= size * 1.25 else size


def _sample(n: int, size: int, labels: Labels | None, random: np.random.Generator) -> np.ndarray:
    if n <= size:
        return np.arange(n)
    return (
        labels.sample(size, random)[0]
        if labels
        else np.sort(random.choice(n, size, replace=False, p=np.full(n, 1 / n)))
    )
