"""Decides which paths a search can afford, from their size on a sample of the examples."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from sqlrel import budget
from sqlrel.errors import warn
from sqlrel.features.examples import Examples
from sqlrel.language.candidates import Bias
from sqlrel.language.paths import depth_of, is_oriented, is_to_one, lookups, n_leading_lookups, next_steps
from sqlrel.language.refinement import EXAMPLE_LOOKUPS, ROW_LOOKUPS, attributes
from sqlrel.language.terms import Path, Step
from sqlrel.language.totals import path_has_totals
from sqlrel.schema.problem import Problem
from sqlrel.sql import families, nodes

MAX_PATHS = 64
MIN_SEARCHED_EXAMPLES = 2_500
_MAX_DETOURS, _MAX_SIZED_DETOURS = 12, 40
_SAMPLE = 256
_PLANNING_TIME = 0.1  # of a time limit
# A path may have this many routes: a floor, plus some per example, plus some per stored row at its end.
_DIRECT_ROUTES = (1_000_000, 256, 4)
_DETOUR_ROUTES = (200_000, 64, 4)
# Detours multiply with every link in a schema, so all of them share this many routes times columns in a search.
_DETOUR_CELLS = 6_000_000
_MAX_DETOUR_ROUTES = 1_000  # per example: a few examples could afford more, but scoring many could not
_FEW_GROUPS, _CROWD = 100, 20  # rows of a table, and those that reference each
_FIXED_ROUTES = 10_000  # what preparing a path costs, however few routes it has


@dataclass
class Plan:
    routes: dict[Path, float] = field(default_factory=dict)  # per example; for a hub, a lower bound
    hubs: list[Path] = field(default_factory=list)  # too large to join, and so kept as running totals

    @property
    def joined(self) -> list[Path]:
        return [path for path in self.routes if path not in self.hubs]


def plan_paths(examples: Examples, bias: Bias) -> Plan:
    """Takes the paths level by level, and on each level the detours last, cheapest first."""
    problem, plan, sizer = examples.problem, Plan(), _Sizer(examples)
    left_out: list[Path] = []
    cells, n_detours = float(_DETOUR_CELLS), 0
    level = list(_onward(problem, bias, ()))
    while level and not (plan.routes and budget.must_stop(_PLANNING_TIME)):
        sized: list[tuple[float, Path, float]] = []
        for path in level:
            is_detour = _is_detour(problem, path)
            if is_detour and sizer.passes_through_a_crowd(path):
                continue
            n_detours += is_detour
            if len(plan.routes) + len(sized) >= MAX_PATHS or (is_detour and n_detours > _MAX_SIZED_DETOURS):
                left_out.append(path)
                continue
            routes, fits = sizer.routes_per_example(path, _DETOUR_ROUTES if is_detour else _DIRECT_ROUTES)
            if not fits and path_has_totals(problem, path):
                plan.hubs.append(path)
                sized.append((0.0, path, routes))
            elif not fits or (is_detour and routes > _MAX_DETOUR_ROUTES):
                left_out.append(path)
            elif routes:
                searched = routes * min(len(examples), MIN_SEARCHED_EXAMPLES) + _FIXED_ROUTES
                sized.append(
                    (is_detour * searched * max(1, len(attributes(problem, bias, path, (), []))), path, routes)
                )
        level = []
        for cost, path, routes in sorted(sized, key=lambda each: each[0]):
            if cost > cells or (cost and sum(_is_detour(problem, each) for each in plan.routes) == _MAX_DETOURS):
                left_out.append(path)
                continue
            cells -= cost
            plan.routes[path] = routes
            level += [] if path in plan.hubs else _onward(problem, bias, path)
    if left_out:
        warn(f"Left out, as they reach too many rows to search: {_listed(left_out)}.")
    return plan


def evenly(n: int, size: int) -> np.ndarray:
    """At most `size` positions, in order, with no period that sorted examples could share."""
    return np.arange(n) if n <= size else np.sort(np.random.default_rng(0).choice(n, size, replace=False))


def _listed(paths: list[Path]) -> str:
    names = list(dict.fromkeys(" > ".join(step.target for step in path) for path in paths))
    return "; ".join(names[:3]) + (f"; and {len(names) - 3} more" if names[3:] else "")


def _is_detour(problem: Problem, path: Path) -> bool:
    """Whether a path with several to-many steps, or a long way to its first, leaves the example's own rows."""
    start = n_leading_lookups(problem, path)
    passes_other_examples = any(step.target == problem.table for step in path[:-1])
    return (
        passes_other_examples
        or any(step.up for step in path[start:])
        or (start > 1 and (start > 2 or start < len(path) - 1))
    )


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


class _Sizer:
    def __init__(self, examples: Examples) -> None:
        self._examples = examples
        self._sample = examples if len(examples) < 4 * _SAMPLE else examples.take(evenly(len(examples), _SAMPLE))
        self._scales: dict[object, float] = {}
        self._sizes: dict[str, int] = {}

    def routes_per_example(self, path: Path, allowed: tuple[int, int, int]) -> tuple[float, bool]:
        """An estimate, and whether it is within the budget. Counting stops once it is not."""
        examples, session = self._examples, self._examples.session
        queries = self._queries(self._sample, path)
        scale = 1.0 if self._sample is examples else self._scale(path, queries)
        limit = allowed[0] + allowed[1] * len(examples) + allowed[2] * self._n_rows(path[-1].target)
        [(counted,)] = session.rows(families.count_up_to(queries.rows, int(limit / scale) + 1))
        if not counted and self._sample is not examples:  # rare rows may have missed the sample
            [(counted,)] = session.rows(families.count_up_to(self._queries(examples, path).rows, 1))
        return counted * scale / len(examples), counted * scale <= limit

    def passes_through_a_crowd(self, path: Path) -> bool:
        """Whether it climbs to one of a few large groups, descends to the members, and has another to-many step.

        All that it can tell is a fact about the group, and a few groups are too few to learn such facts from.
        """
        return sum(not is_to_one(self._examples.problem, step) for step in path) > 1 and any(
            before.up and not step.up and self._is_crowded(step) for before, step in pairwise(path)
        )

    def _is_crowded(self, step: Step) -> bool:
        n_groups = self._n_rows(step.source)
        return n_groups < _FEW_GROUPS and self._n_rows(step.target) > _CROWD * n_groups

    def _n_rows(self, table: str) -> int:
        if table not in self._sizes:
            query = nodes.select({"n": nodes.count_rows()}, nodes.stored(self._examples.problem.schema.table(table)))
            [(self._sizes[table],)] = self._examples.session.rows(query)
        return self._sizes[table]

    def _scale(self, path: Path, sampled: families.PathQueries) -> float:
        """Examples that share a context share its routes, so sizes grow with contexts."""
        if sampled.keys not in self._scales:
            everyone = self._queries(self._examples, path)
            few, many = (len(self._examples.session.fetch(each.contexts)[0].unique()) for each in (sampled, everyone))
            self._scales[sampled.keys] = many / few
        return self._scales[sampled.keys]

    def _queries(self, rows: Examples, path: Path) -> families.PathQueries:
        used: set[str] = set()
        built = families.path_queries(rows.search_statement(), rows.relation, rows.number, path, (), used)
        rows.require(used)
        return built
