"""Chooses the paths to search: the likeliest are looked at first, and evidence decides among them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from sqlrel import budget
from sqlrel.features.categories import entities_of
from sqlrel.features.config import SEARCH
from sqlrel.features.examples import Examples, evenly
from sqlrel.features.left_out import LeftOut, Reason
from sqlrel.features.probe import Probe
from sqlrel.language.bias import Bias
from sqlrel.language.paths import depth_of, is_oriented, is_to_one, lookups, n_leading_lookups, next_steps
from sqlrel.language.refinement import EXAMPLE_LOOKUPS, ROW_LOOKUPS, attributes
from sqlrel.language.terms import Path
from sqlrel.schema.problem import Problem
from sqlrel.sql import nodes
from sqlrel.sql.histories import OWNER, rows_per_owner

_OWN, _SHARED, _BLIND = range(3)  # the last are shared paths whose parent showed nothing
_FIXED_ROWS = 10_000  # what preparing a path costs, however few rows it has


@dataclass(frozen=True)
class Size:
    """Estimated from a sample."""

    per_example: float  # the rows that an example sees
    held: float  # all the rows, once per owner
    multiplies: bool  # whether the path can have more joined rows than the database has rows


@dataclass
class Plan:
    paths: dict[Path, Size] = field(default_factory=dict)
    left_out: LeftOut = field(default_factory=LeftOut)
    long_histories: tuple[Path, ...] = ()  # too large to join to every example, even in an export


def plan_paths(examples: Examples, bias: Bias, probe: Probe) -> Plan:
    examples.orient_once()
    return _Planner(examples, bias, probe).plan()


class _Planner:
    def __init__(self, examples: Examples, bias: Bias, probe: Probe) -> None:
        self._examples, self._problem, self._bias, self._probe = examples, examples.problem, bias, probe
        n, size = len(examples), SEARCH.sizing_examples
        self._positions = np.arange(n) if n < 4 * size else evenly(n, size)
        self._sample, self._entities = examples.take(self._positions), entities_of(examples)
        self._sizes: dict[Path, Size] = {}
        self._left_out = LeftOut()
        self._waiting: dict[tuple[int, float], list[Path]] = defaultdict(list)
        self._evidence = cache(lambda path: probe.path_evidence(path, self._sizes[path].per_example))
        self._n_steps = cache(lambda path: sum(1 for _ in next_steps(self._problem, path)))
        self._is_entitys = cache(self._belongs_to_one_entity)

    def plan(self) -> Plan:
        paths = {path: self._sizes[path] for path in self._within_budget(self._explore())}
        floor, per_example = SEARCH.long_history
        allowed = per_example + floor / len(self._examples)
        long = (path for path, size in paths.items() if size.per_example > allowed)
        shared = tuple(path for path in long if self._examples.sharing(path) >= SEARCH.shared_cutoffs)
        return Plan(paths, self._left_out, shared)

    def _explore(self) -> list[Path]:
        """Paths that are equally likely are looked at together or not at all, as only names could order them."""
        room, n_unproven, found = [*SEARCH.max_probes, SEARCH.blind_probes], SEARCH.unproven_paths, list[Path]()
        n_unproven += SEARCH.max_repeating_paths * self._probe.is_blind
        self._queue((), _OWN)
        while self._waiting:
            paths = self._waiting.pop(key := min(self._waiting))
            kind = key[0]
            is_late = bool(found) and budget.must_stop(SEARCH.planning_time)
            if is_late or (len(paths) > room[kind] and (kind != _OWN or found)):
                self._leave_out(paths, Reason.NO_TIME if is_late else Reason.NOT_PROBED)
                continue
            room[kind] -= len(paths)
            paths = sorted(filter(self._measure, paths), key=lambda path: self._sizes[path].held)
            if kind != _OWN and len(paths) > n_unproven:
                paths.sort(key=self._evidence, reverse=True)
            for path in paths:
                is_unproven = kind == _SHARED and n_unproven > 0 and self._is_cheap(path)
                n_unproven -= is_unproven
                if kind == _OWN or is_unproven or self._evidence(path) >= SEARCH.min_path_evidence:
                    found.append(path)
                    self._queue(path, min(kind, _SHARED))
                else:
                    self._left_out.add(path, Reason.NOT_PROBED if self._probe.is_blind else Reason.NO_SIGNAL)
                    self._queue(path, _BLIND)
        return found

    def _queue(self, parent: Path, kind: int) -> None:
        """A path is as likely as a random walk is to take it, so a table that everything links to counts for little."""
        for path in _onward(self._problem, self._bias, parent):
            start = n_leading_lookups(self._problem, path)
            is_own = not _multiplies(self._problem, path) and self._is_entitys(path[: start + 1])
            n_walks = math.prod(self._n_steps(path[:i]) for i in range(len(path)))
            self._waiting[max(kind, _OWN if is_own else _SHARED), n_walks].append(path)

    def _belongs_to_one_entity(self, path: Path) -> bool:
        """Whether the typical example's owner is the owner of no other entity."""
        owners = self._examples.owners(path)[OWNER].to_numpy()
        pairs = np.unique(owners * len(owners) + self._entities)
        return bool(np.median(np.bincount(pairs // len(owners))[owners]) <= 1)

    def _measure(self, path: Path) -> bool:
        """Whether the path reaches any rows, and not too many. Counting stops once it does."""
        examples, sample = self._examples, self._sample
        query = sample.history_query(path, (), shared=True)
        everyone, owners = (each.owners(path)[OWNER].to_numpy() for each in (examples, sample))
        multiplies = _multiplies(self._problem, path) or not query.is_per_row
        floor, per_example, _ = SEARCH.repeating_rows
        limit = int((floor + per_example * len(examples)) * len(np.unique(owners)) / len(np.unique(everyone)))
        rows = nodes.limited(query.rows, limit + 1) if multiplies else query.rows
        names, counts = (each.to_numpy() for each in examples.session.fetch(rows_per_owner(rows)).columns)
        if multiplies and counts.sum() > limit:
            self._left_out.add(path, Reason.TOO_LARGE)
            return False
        seen = np.bincount(names, counts, len(sample))[owners]
        held = (seen / np.bincount(everyone)[everyone[self._positions]]).mean() * len(examples)
        self._sizes[path] = Size(float(seen.mean()), float(held), multiplies)
        if len(counts) or sample is examples:
            return bool(len(counts))
        # Rare rows may have missed the sample.
        return bool(examples.session.rows(nodes.limited(examples.history_query(path, (), True).rows, 1)))

    def _is_cheap(self, path: Path) -> bool:
        """Enough to be searched with no evidence."""
        is_one_step = n_leading_lookups(self._problem, path) == len(path) - 1
        return is_one_step or self._sizes[path].per_example <= SEARCH.repeating_rows[2]

    def _within_budget(self, paths: list[Path]) -> list[Path]:
        """Paths that multiply rows share a number of cells, and go by evidence per cell. All go by evidence."""
        cells = {path: self._cells(path) for path in paths if self._sizes[path].multiplies}
        dropped, room = list[Path](), float(SEARCH.repeating_cells)
        if sum(cells.values()) > room or len(cells) > SEARCH.max_repeating_paths:
            n_kept = 0
            for path in sorted(cells, key=lambda path: cells[path] / max(self._evidence(path), 1)):
                if cells[path] > room or n_kept == SEARCH.max_repeating_paths:
                    dropped.append(path)
                else:
                    room, n_kept = room - cells[path], n_kept + 1
        paths = [path for path in paths if path not in dropped]
        if len(paths) > SEARCH.max_paths:
            dropped += sorted(paths, key=self._evidence, reverse=True)[SEARCH.max_paths :]
        for path in dropped:
            is_too_large = cells.get(path, 0) > SEARCH.repeating_cells
            weaker = Reason.NOT_PROBED if self._probe.is_blind else Reason.WEAKER
            self._left_out.add(path, Reason.TOO_LARGE if is_too_large else weaker)
        return [path for path in paths if path not in dropped]

    def _cells(self, path: Path) -> float:
        size, n_searched = self._sizes[path], min(len(self._examples), SEARCH.searched_examples[0])
        n_columns = max(1, len(attributes(self._problem, self._bias, path, (), [])))
        return (min(size.per_example * n_searched, size.held) + _FIXED_ROWS) * n_columns

    def _leave_out(self, paths: list[Path], reason: Reason) -> None:
        for path in paths:
            self._left_out.add(path, reason)


def _multiplies(problem: Problem, path: Path) -> bool:
    """Whether it climbs again once it has fanned out, as order > items > product > reviews does."""
    return any(step.up for step in path[n_leading_lookups(problem, path) :])


def _onward(problem: Problem, bias: Bias, path: Path) -> Iterator[Path]:
    """The paths with one more to-many step."""
    if sum(not is_to_one(problem, step) for step in path) > bias.max_depth:  # bounds chains of link tables
        return
    first_end = problem.schema.table(path[-1].target).symmetric[:1] if path and is_oriented(problem, path[-1]) else ()
    for via in lookups(problem, path, ROW_LOOKUPS if path else EXAMPLE_LOOKUPS):
        if via and via[0].up and set(first_end) & set(via[0].link.columns):
            continue  # leaving a symmetric row by its second end reaches the same rows
        for step in next_steps(problem, path + via):
            if not is_to_one(problem, step) and depth_of(problem, (*path, *via, step)) <= bias.max_depth:
                yield (*path, *via, step)
