"""Chooses the paths to search: the entity's own rows, and then others' by how near they are. No label is read."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cache

import numpy as np

from sqlrel import budget
from sqlrel.compute.arrays.history import max_rows
from sqlrel.compute.costs import COSTS
from sqlrel.compute.examples import Examples
from sqlrel.compute.joining import count_rows
from sqlrel.engines.base import Count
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
from sqlrel.language.refinement import EXAMPLE_LOOKUPS, ROW_LOOKUPS
from sqlrel.language.terms import Attribute, Field, Path
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind
from sqlrel.search.categories import entities_of
from sqlrel.search.coming import ahead, coming_dates
from sqlrel.search.config import LIMITS, TUNING
from sqlrel.search.groupings import calendar_matches, matches
from sqlrel.search.left_out import LeftOut, Omission
from sqlrel.search.sampling import evenly
from sqlrel.sql import nodes
from sqlrel.sql.compile.histories import OWNER
from sqlrel.sql.layouts import stored_rows
from sqlrel.sql.tables import table_rows

_UNLIKELY = 1000


class Reach(IntEnum):
    """Whose rows a path leads to. The further they are, the fewer of their features are tried."""

    OWN = 0  # no other entity has these rows
    PARENT = 1  # those of a row that the example references, and any coming rows
    MATCH = 2
    CHAIN = 3  # the rows that other rows lead to, as a customer's products lead to their reviews


@dataclass
class Size:
    """Estimated from a sample."""

    reach: Reach
    per_example: float  # the rows that an example sees
    held: float  # all the rows of the planned examples, once per owner
    multiplies: bool = False  # whether the path can have more joined rows than the database has rows
    is_long: bool = False  # too large to join to every example, even in an export


@dataclass
class Plan:
    left_out: LeftOut
    paths: dict[Path, Size] = field(default_factory=dict)

    @property
    def long_histories(self) -> tuple[Path, ...]:
        return tuple(path for path, size in self.paths.items() if size.is_long)


def plan_paths(examples: Examples, bias: Bias) -> Plan:
    examples.orient_once()
    return _Planner(examples, bias).plan()


def is_long(per_example: float, n_examples: int) -> bool:
    floor, most = COSTS.long_history
    return per_example > most + floor / n_examples


class _Planner:
    def __init__(self, examples: Examples, bias: Bias) -> None:
        self._n_examples, self._problem, self._bias = len(examples), examples.problem, bias
        self._examples = examples = examples.take(evenly(len(examples), LIMITS.planned_examples))
        n, size = len(examples), LIMITS.sizing_examples
        self._positions = np.arange(n) if n < 4 * size else evenly(n, size)
        self._sample, self._entities = examples.take(self._positions), entities_of(examples)
        self._plan = Plan(LeftOut(examples.problem.schema))
        self._sketches: dict[object, list[np.ndarray]] = defaultdict(list)  # by the kind of row at a path's end
        self._waiting: dict[tuple[Reach, int], list[Path]] = defaultdict(list)
        self._matched_rows = 0
        self._n_steps = cache(lambda path: sum(1 for _ in next_steps(self._problem, path)))
        self._is_entitys, self._n_rows = cache(self._belongs_to_one_entity), cache(self._count_table)
        self._is_bridge = cache(self._can_be_crossed)

    def plan(self) -> Plan:
        self._queue((), Reach.OWN)
        self._follow(Reach.OWN, LIMITS.own_paths)
        self._follow(Reach.PARENT, int(self._bias.breadth * TUNING.parent_paths))
        self._match()
        self._follow(Reach.CHAIN, int(self._bias.breadth * LIMITS.chains[bool(self._problem.cutoff)]))
        self._look_ahead()
        return self._plan

    def _look_ahead(self) -> None:
        """Coming rows are joined for each cutoff, so even a match must be sized."""
        problem, room = self._problem, LIMITS.coming_paths
        if not (self._bias.rich and self._bias.max_depth and (dates := coming_dates(problem))):
            return
        own = [path for path, size in self._plan.paths.items() if size.reach is Reach.OWN]
        linked = [path for start in ((), *own) for path in _onward(problem, self._bias, start)]
        linked = [path for path in linked if path[-1].target in dates and not _multiplies(problem, path)]
        tiers = [[path for path in linked if len(path) == n] for n in sorted(set(map(len, linked)))]
        reached = set[str]()
        for tier in (*tiers, *calendar_matches(self._examples, dates)):
            paths = [ahead(problem, path, date) for path in tier for date in dates[path[-1].target]]
            paths = [path for path in paths if not self._is_too_large_a_calendar(path)]
            if self._plan.paths and budget.must_stop(LIMITS.joining_time):
                self._leave_out(paths, Omission.NO_TIME)
            elif len(paths) > room:
                self._leave_out(paths, Omission.FAR if room < LIMITS.coming_paths else Omission.TOO_MANY)
            else:
                # Only the nearest way to a table is worth a warning, if it has too many rows.
                reach = {path: Reach.CHAIN if path[-1].target in reached else Reach.PARENT for path in paths}
                sizes = {path: size for path in paths if (size := self._measure(path, reach[path]))}
                for path in sorted(sizes, key=lambda path: sizes[path].held):
                    self._plan.paths[path] = replace(sizes[path], reach=Reach.PARENT, is_long=False)
                reached.update(path[-1].target for path in paths)
                room -= len(sizes)

    def _is_too_large_a_calendar(self, path: Path) -> bool:
        return path[0].is_match and not path[0].shared and self._n_rows(path[0].target) > LIMITS.calendar_rows

    def _follow(self, reach: Reach, room: int) -> None:
        """Paths that are equally likely are taken together or not at all, as only names could order them."""
        while tiers := [key for key in self._waiting if key[0] is reach]:
            paths = self._waiting.pop(min(tiers))
            if self._plan.paths and budget.must_stop(LIMITS.planning_time):
                self._leave_out(paths, Omission.NO_TIME)
            elif len(paths) > room and self._plan.paths:
                self._leave_out(paths, Omission.FAR if reach is Reach.CHAIN else Omission.TOO_MANY)
            else:
                room -= len(paths)
                sizes = {path: size for path in paths if (size := self._measure(path, reach))}
                for path in sorted(sizes, key=lambda path: sizes[path].held):
                    self._take(path, sizes[path])

    def _take(self, path: Path, size: Size) -> None:
        repeated = sum(each.per_example for each in (size, *self._plan.paths.values()) if each.multiplies)
        if size.multiplies and repeated > TUNING.chained_rows[bool(self._problem.cutoff)]:
            self._leave_out([path], Omission.FAR)
        else:
            self._plan.paths[path] = size
            self._queue(path, size.reach)

    def _match(self) -> None:
        """A match costs its table's rows however it groups them, so it needs no sizing."""
        room = int(self._bias.breadth * TUNING.matched_columns)
        for paths in matches(self._examples) if self._bias.rich and self._bias.max_depth else ():
            for width in sorted(set(map(self._width, paths))):
                alike = [path for path in paths if self._width(path) == width]
                if budget.must_stop(LIMITS.planning_time):
                    self._leave_out(alike, Omission.NO_TIME)
                elif width * len(alike) > room:
                    self._leave_out(alike, Omission.FAR)
                else:
                    room -= width * sum(map(self._take_match, alike))

    def _take_match(self, path: Path) -> bool:
        n_rows = self._n_rows(path[0].target)
        children = (link.table for link in self._problem.schema.links if link.to == path[0].target)
        rolled_up = [name for name in children if not self._problem.schema.table(name).time]
        cost = n_rows + sum(map(self._n_rows, rolled_up))
        if self._matched_rows + cost > LIMITS.matched_rows or n_rows > _rows_in_memory():
            self._leave_out([path], Omission.FAR)
            return False
        self._matched_rows += cost
        self._plan.paths[path] = Size(Reach.MATCH, 0.0, n_rows)
        return True

    def _width(self, path: Path) -> int:
        """What a grouping costs, in columns."""
        return LIMITS.columns_per_path + sum(each.kind is Kind.NUMBER for each in end_of(self._problem, path).columns)

    def _count_table(self, table: str) -> int:
        if (stored := self._problem.schema.table(table)).implied_by:
            return 0  # the tables that imply it are counted
        session = self._examples.session
        return session.rows(nodes.select({"n": nodes.count_rows()}, stored_rows(session.dialect, stored, "t")))[0][0]

    def _can_be_crossed(self, name: str) -> bool:
        """If an uncounted table lists a pair of parents more than once, the rows beyond it would count its own."""
        if not (table := self._problem.schema.table(name)).uncounted:
            return True
        names = [each for link in self._problem.schema.links_from(name) for each in link.columns]
        pairs = nodes.select(
            nodes.columns_of("t", names), table_rows(self._examples.session.dialect, table), distinct=True
        )
        [n_pairs] = self._examples.session.counts([Count(pairs, f"Cannot read table {name!r}")])
        return n_pairs >= LIMITS.same_rows * self._n_rows(name)

    def _queue(self, parent: Path, reach: Reach) -> None:
        """A path is as likely as a random walk is to take it, so a table that everything links to counts for little."""
        for path in _onward(self._problem, self._bias, parent):
            if parent and path[len(parent)].up and not self._is_bridge(parent[-1].target):
                continue
            if (end := end_of(self._problem, path)).uncounted:
                if not end.time:  # it may still be crossed, to rows that have one
                    self._queue(path, max(reach, self._reach(path)))
            elif parent and reads_label_table(self._problem, path):
                self._leave_out([path], Omission.LABEL_TABLE)
            else:
                n_walks = math.prod(self._n_steps(path[:i]) for i in range(len(path)))
                n_walks *= _UNLIKELY if _may_come_back(self._problem, path) else 1
                self._waiting[max(reach, self._reach(path)), n_walks].append(path)

    def _reach(self, path: Path) -> Reach:
        problem, start = self._problem, n_leading_lookups(self._problem, path)
        if _multiplies(problem, path):
            return Reach.CHAIN
        if self._is_entitys(path[: start + 1]):
            return Reach.OWN
        takes_parents_time = problem.cutoff and not any(end_of(problem, (step,)).time for step in path[start + 1 :])
        return Reach.PARENT if start == len(path) - 1 or takes_parents_time else Reach.CHAIN

    def _belongs_to_one_entity(self, path: Path) -> bool:
        """Whether the typical example's owner is the owner of no other entity."""
        owners = self._examples.owners(path)[OWNER].to_numpy()
        pairs = np.unique(owners * len(owners) + self._entities)
        return bool(np.median(np.bincount(pairs // len(owners))[owners]) <= 1)

    def _measure(self, path: Path, reach: Reach) -> Size | None:
        """None unless the path reaches some rows, not too many, and not those of a likelier path."""
        examples, sample, end = self._examples, self._sample, end_of(self._problem, path)
        everyone, owners = (each.owners(path)[OWNER].to_numpy() for each in (examples, sample))
        limit, multiplies = LIMITS.repeated_rows * len(sample), _multiplies(self._problem, path)
        counted = count_rows(
            sample, path, [Attribute(len(path) - 1, Field(name)) for name in end.key], limit, multiplies
        )
        multiplies = multiplies or not counted.query.is_per_row
        names, counts, least = (each.to_numpy() for each in counted.rows.columns)
        seen = np.bincount(names, counts, len(sample))[owners]
        held = (seen / np.bincount(everyone)[everyone[self._positions]]).mean() * len(examples)
        if (multiplies and counts.sum() > limit) or (reach is not Reach.OWN and held > _most_shared_rows()):
            self._leave_out([path], Omission.FAR if reach is Reach.CHAIN else Omission.TOO_LARGE)
            return None
        if not len(counts):
            rows = nodes.limited(examples.history_query(path, (), shared=True).rows, 1)
            if len(sample) == len(examples) or multiplies or not examples.session.rows(rows):
                return None  # else its rows are rare, and have only missed the sample
        elif end.key and not multiplies and reach is not Reach.OWN:
            # Two sets of rows have the same least hash about as often as they have a row in common.
            sketch = np.bincount(names, least.astype(float), len(sample))[owners]
            others = self._sketches[end.name, path[-1].coming]
            if any((sketch == other)[seen > 0].mean() >= LIMITS.same_rows for other in others):
                self._leave_out([path], Omission.SAME_ROWS)
                return None
            others.append(sketch)
        long = is_long(seen.mean(), self._n_examples) and examples.sharing(path) >= COSTS.shared_cutoffs
        return Size(reach, float(seen.mean()), float(held), multiplies, long)

    def _leave_out(self, paths: list[Path], reason: Omission) -> None:
        for path in paths:
            self._plan.left_out.add(path, reason)


def _most_shared_rows() -> int:
    """A few examples may share nearly all of a table, so sampling them does not bound a shared path's rows."""
    return max(LIMITS.searched_rows, _rows_in_memory())


def _rows_in_memory() -> int:
    return max_rows(COSTS.rows_memory * budget.memory(), 3 * LIMITS.columns_per_path)


def _may_come_back(problem: Problem, path: Path) -> bool:
    """Whether it climbs to the examples' table by a table's only link there, as from a bond to its molecule."""
    ups = (
        step for step in path[n_leading_lookups(problem, path) :] if step.up and step.target == problem.entities.name
    )
    return any(sum(link.to == step.target for link in problem.schema.links_from(step.source)) == 1 for step in ups)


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
