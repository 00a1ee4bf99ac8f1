"""Chooses the paths to search: the likeliest are looked at first, and evidence decides among them."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from sqlrel import budget
from sqlrel.compute.arrays.history import max_rows
from sqlrel.compute.costs import COSTS
from sqlrel.compute.examples import Examples
from sqlrel.compute.joining import count_rows
from sqlrel.language.bias import Bias
from sqlrel.language.paths import (
    depth_of,
    end_of,
    is_oriented,
    is_to_one,
    lookups,
    n_leading_lookups,
    next_steps,
    reads_label_table,
)
from sqlrel.language.refinement import EXAMPLE_LOOKUPS, ROW_LOOKUPS, attributes
from sqlrel.language.terms import Attribute, Field, Path
from sqlrel.schema.problem import Problem
from sqlrel.search.categories import entities_of
from sqlrel.search.config import SEARCH
from sqlrel.search.left_out import LeftOut, Reason
from sqlrel.search.probe import Probe, Signal
from sqlrel.search.sampling import evenly
from sqlrel.sql import nodes
from sqlrel.sql.compile.histories import OWNER

_OWN, _SHARED, _BLIND = range(3)  # the last are shared paths whose parent showed nothing
_TOO_LATE = Signal(0.0, [])  # of a path that the time limit left no time to probe
_FIXED_ROWS = 10_000  # what preparing a path costs, however few rows it has


@dataclass(frozen=True)
class Size:
    """Estimated from a sample."""

    per_example: float  # the rows that an example sees
    held: float  # all the rows of the probe's population, once per owner
    is_own: bool  # whether no other entity has these rows
    multiplies: bool  # whether the path can have more joined rows than the database has rows


@dataclass
class Plan:
    paths: dict[Path, Size]
    left_out: LeftOut
    long_histories: tuple[Path, ...]  # too large to join to every example, even in an export
    too_long: frozenset[Path]  # those among them that not even the search's sample may join to each example


def plan_paths(examples: Examples, bias: Bias, probe: Probe) -> Plan:
    examples.orient_once()
    planner = _Planner(probe.population, bias, probe)
    paths = {path: planner.sizes[path] for path in planner.within_budget(planner.explore())}
    long = _long_histories(examples, paths)
    too_long = frozenset(path for path in long if paths[path].per_example > SEARCH.joined_per_cutoff)
    return Plan(paths, planner.left_out, long, too_long)


def _long_histories(examples: Examples, paths: dict[Path, Size]) -> tuple[Path, ...]:
    floor, per_example = SEARCH.long_history
    long = [path for path, size in paths.items() if size.per_example > per_example + floor / len(examples)]
    return tuple(path for path in long if examples.sharing(path) >= COSTS.shared_cutoffs)


class _Planner:
    def __init__(self, examples: Examples, bias: Bias, probe: Probe) -> None:
        self._examples, self._problem, self._bias, self._probe = examples, examples.problem, bias, probe
        n, size = len(examples), SEARCH.sizing_examples
        self._positions = np.arange(n) if n < 4 * size else evenly(n, size)
        self._sample, self._entities = examples.take(self._positions), entities_of(examples)
        self.sizes: dict[Path, Size] = {}
        self._found: list[Path] = []
        self._sketches: dict[str, list[np.ndarray]] = defaultdict(list)  # by the table at a path's end
        self.left_out = LeftOut(examples.problem.schema)
        self._waiting: dict[tuple[int, float], list[Path]] = defaultdict(list)
        self._look_at = cache(self._probe_path)
        self._n_steps = cache(lambda path: sum(1 for _ in next_steps(self._problem, path)))
        self._is_entitys = cache(self._belongs_to_one_entity)

    def explore(self) -> list[Path]:
        """Paths that are equally likely are looked at together or not at all, as only names could order them."""
        room, n_unproven, found = [*SEARCH.max_probes, SEARCH.blind_probes], SEARCH.unproven_paths, self._found
        n_unproven += SEARCH.max_repeating_paths * self._probe.is_blind
        n_rows, scanned = cache(self._count_rows), 0
        self._queue((), _OWN)
        while self._waiting:
            paths = self._waiting.pop(key := min(self._waiting))
            kind = key[0]
            if found and budget.must_stop(SEARCH.planning_time):
                self._leave_out(paths, Reason.NO_TIME)
                continue
            to_scan = sum(n_rows(step.target) for path in paths for step in path) if kind != _OWN else 0
            floor, passes = SEARCH.scanned_rows
            every_table = (n_rows(table.name) for table in self._problem.stored_schema.tables)
            is_too_slow = scanned + to_scan > floor and scanned + to_scan > passes * sum(every_table)
            if (len(paths) > room[kind] and (kind != _OWN or found)) or (to_scan and is_too_slow):
                self._leave_out(paths, Reason.NOT_PROBED)
                continue
            room[kind], scanned = room[kind] - len(paths), scanned + to_scan
            paths = sorted(filter(self._measure, paths), key=lambda path: self.sizes[path].held)
            if kind != _OWN and len(paths) > n_unproven:
                paths.sort(key=self._evidence, reverse=True)
            for path in paths:
                is_unproven = kind == _SHARED and n_unproven > 0 and self._is_plausible(path)
                n_unproven -= is_unproven
                if kind == _OWN or is_unproven or self._is_proven(path):
                    found.append(path)
                    self._queue(path, min(kind, _SHARED))
                elif self._look_at(path) is _TOO_LATE:
                    self._leave_out([path], Reason.NO_TIME)
                else:
                    self._leave_out([path], Reason.NOT_PROBED if self._probe.is_blind else Reason.NO_SIGNAL)
                    self._queue(path, _BLIND)
        return found

    def _evidence(self, path: Path) -> float:
        return self._look_at(path).evidence

    def _probe_path(self, path: Path) -> Signal:
        """Other entities' rows must add to the entity's own, as they often only echo its age or its activity."""
        if self._probe.is_blind:
            return Signal(0.0, [])
        residuals = None if self.sizes[path].is_own else self._unexplained
        if budget.must_stop(SEARCH.planning_time):
            return _TOO_LATE
        return self._probe.look_at(path, self.sizes[path].per_example, residuals)

    @cached_property
    def _unexplained(self) -> np.ndarray | None:
        """Own paths are all found before a shared one is looked at. A table of labels may yet be left out."""
        own = {path: size for path, size in self._own().items() if not reads_label_table(self._problem, path)}
        features = [feature for path in own for feature in self._look_at(path).best]
        if budget.must_stop(SEARCH.planning_time):
            return None
        return self._probe.unexplained_by(features, _long_histories(self._examples, own))

    def _own(self) -> dict[Path, Size]:
        return {path: self.sizes[path] for path in self._found if self.sizes[path].is_own}

    def _modest_rows(self) -> float:
        """Per example: so many more would at most double what the own paths cost."""
        return SEARCH.modest_rows + sum(size.per_example for size in self._own().values())

    def _is_proven(self, path: Path) -> bool:
        """With ten times the rows, its evidence must be ten times less likely to be luck."""
        charge = 2 * math.log(max(1, self.sizes[path].per_example / self._modest_rows()))
        return self._evidence(path) >= SEARCH.min_path_evidence + charge

    def _count_rows(self, table: str) -> int:
        if (stored := self._problem.schema.table(table)).implied_by:
            return 0  # the tables that imply it are counted
        query = nodes.select({"n": nodes.count_rows()}, nodes.stored(stored))
        return self._examples.session.rows(query)[0][0]

    def _queue(self, parent: Path, kind: int) -> None:
        """A path is as likely as a random walk is to take it, so a table that everything links to counts for little."""
        for path in _onward(self._problem, self._bias, parent):
            n_walks = math.prod(self._n_steps(path[:i]) for i in range(len(path)))
            self._waiting[max(kind, _OWN if self._is_own(path) else _SHARED), n_walks].append(path)

    def _is_own(self, path: Path) -> bool:
        start = n_leading_lookups(self._problem, path)
        return not _multiplies(self._problem, path) and self._is_entitys(path[: start + 1])

    def _belongs_to_one_entity(self, path: Path) -> bool:
        """Whether the typical example's owner is the owner of no other entity."""
        owners = self._examples.owners(path)[OWNER].to_numpy()
        pairs = np.unique(owners * len(owners) + self._entities)
        return bool(np.median(np.bincount(pairs // len(owners))[owners]) <= 1)

    def _measure(self, path: Path) -> bool:
        """Whether the path reaches any rows, not too many, and not those of a likelier path."""
        examples, sample, end = self._examples, self._sample, end_of(self._problem, path)
        everyone, owners = (each.owners(path)[OWNER].to_numpy() for each in (examples, sample))
        share = max(len(sample) / SEARCH.searched_examples[0], len(np.unique(owners)) / len(np.unique(everyone)))
        limit = int(share * SEARCH.repeating_cells / self._n_columns(path))
        key, multiplies = [Attribute(len(path) - 1, Field(name)) for name in end.key], _multiplies(self._problem, path)
        counted = count_rows(sample, path, key, limit, multiplies)
        multiplies = multiplies or not counted.query.is_per_row
        names, counts, least = (each.to_numpy() for each in counted.rows.columns)
        seen = np.bincount(names, counts, len(sample))[owners]
        held = (seen / np.bincount(everyone)[everyone[self._positions]]).mean() * len(examples)
        self.sizes[path] = Size(float(seen.mean()), float(held), self._is_own(path), multiplies)
        if multiplies and (counts.sum() > limit or self._cells(path) > SEARCH.repeating_cells):
            return self._leave_out([path], Reason.TOO_LARGE)
        if not self._is_own(path) and held > _most_shared_rows():
            return self._leave_out([path], Reason.TOO_LARGE)
        if not len(counts):
            is_worth_asking = share < 1 and not multiplies  # as rare rows may have missed the sample
            rows = nodes.limited(examples.history_query(path, (), shared=True).rows, 1)
            return is_worth_asking and bool(examples.session.rows(rows))
        if end.key and not multiplies and not self._is_own(path):
            # Two sets of rows have the same least hash about as often as they have a row in common.
            sketch = np.bincount(names, least.astype(float), len(sample))[owners]
            for other in self._sketches[end.name]:
                if (sketch == other)[seen > 0].mean() >= SEARCH.same_rows:
                    return self._leave_out([path], Reason.SAME_ROWS)
            self._sketches[end.name].append(sketch)
        return True

    def _is_plausible(self, path: Path) -> bool:
        """Enough to be searched with no evidence: a parent's other rows, or a few that the entity's own lead to."""
        start = n_leading_lookups(self._problem, path)
        if start == len(path) - 1:
            return True
        if self._probe.is_blind:
            is_few = self.sizes[path].per_example <= SEARCH.repeating_rows
        else:
            sizes = [self.sizes[each] for each in (*self._found, path)]
            is_few = sum(size.per_example for size in sizes if size.multiplies) <= self._modest_rows()
        return is_few and self._is_entitys(path[: start + 1])

    def within_budget(self, paths: list[Path]) -> list[Path]:
        """Paths that multiply rows share a number of cells, and go by evidence per cell. All go by evidence."""
        cells = {path: self._cells(path) for path in paths if self.sizes[path].multiplies}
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
        self._leave_out(dropped, Reason.NOT_PROBED if self._probe.is_blind else Reason.WEAKER)
        return [path for path in paths if path not in dropped]

    def _cells(self, path: Path) -> float:
        size, n_searched = self.sizes[path], min(len(self._examples), SEARCH.searched_examples[0])
        return (min(size.per_example * n_searched, size.held) + _FIXED_ROWS) * self._n_columns(path)

    def _n_columns(self, path: Path) -> int:
        return max(1, len(attributes(self._problem, self._bias, path, (), [])))

    def _leave_out(self, paths: list[Path], reason: Reason) -> bool:
        for path in paths:
            self.left_out.add(path, reason)
        return False


def _most_shared_rows() -> int:
    """A few examples may share nearly all of a table, so sampling them does not bound a shared path's rows."""
    return max(SEARCH.searched_rows[1], max_rows(COSTS.rows_memory * budget.memory(), SEARCH.shared_cells[0]))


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
