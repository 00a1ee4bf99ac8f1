"""Decides which paths a search can afford, from their size on a sample of the examples."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from sqlrel.errors import warn
from sqlrel.evaluation.examples import Examples
from sqlrel.language.candidates import Bias
from sqlrel.language.paths import depth_of, is_oriented, is_to_one, lookups, n_leading_lookups, next_steps
from sqlrel.language.refinement import EXAMPLE_LOOKUPS, ROW_LOOKUPS
from sqlrel.language.terms import Path
from sqlrel.language.totals import path_has_totals
from sqlrel.schema.problem import Problem
from sqlrel.sql import families, nodes
from sqlrel.sql.statement import Statement

MAX_PATHS = 48
_MAX_PATHS_SIZED = 200
_SAMPLE = 256
# A path may have this many routes: a floor, plus some per example, plus some per stored row at its end.
_DIRECT_BUDGET = (1_000_000, 256, 4)
_INDIRECT_BUDGET = (200_000, 32, 4)


@dataclass
class Plan:
    routes: dict[Path, float] = field(default_factory=dict)  # per example; for a hub, a lower bound
    hubs: list[Path] = field(default_factory=list)  # too large to join, and so kept as running totals

    @property
    def joined(self) -> list[Path]:
        return [path for path in self.routes if path not in self.hubs]


def plan_paths(examples: Examples, bias: Bias) -> Plan:
    problem, plan = examples.problem, Plan()
    sample = examples.take(evenly(len(examples), _SAMPLE))
    too_large: list[Path] = []
    waiting = list(_onward(problem, bias, ()))
    for _ in range(_MAX_PATHS_SIZED):
        if not waiting or len(plan.routes) == MAX_PATHS:
            break
        path = waiting.pop(0)
        routes, fits = _size(examples, sample, path)
        if not fits and not path_has_totals(problem, path):
            too_large.append(path)
        elif routes:
            plan.routes[path] = routes / len(examples)
            if fits:
                waiting += _onward(problem, bias, path)
            else:
                plan.hubs.append(path)
    if too_large:
        warn(f"Left out, as they reach too many rows per example: {_listed(too_large)}.")
    if waiting:
        warn(f"Only the {len(plan.routes)} shortest paths are searched, not {_listed(waiting)}. Skip some tables.")
    return plan


def evenly(n: int, size: int) -> np.ndarray:
    """At most `size` positions, in order, with no period that sorted examples could share."""
    return np.arange(n) if n <= size else np.sort(np.random.default_rng(0).choice(n, size, replace=False))


def _listed(paths: list[Path]) -> str:
    names = list(dict.fromkeys(" > ".join(step.target for step in path) for path in paths))
    return "; ".join(names[:3]) + (f" and {len(names) - 3} more paths" if names[3:] else "")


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


def _size(examples: Examples, sample: Examples, path: Path) -> tuple[float, bool]:
    """An estimate of the routes of all examples, and whether that is within the budget."""
    problem, session = examples.problem, examples.session

    def queries(rows: Examples) -> families.PathQueries:
        used: set[str] = set()
        built = families.path_queries(Statement(problem), rows.relation, rows.number, path, (), used)
        rows.require(used)
        return built

    def n_contexts(rows: Examples) -> int:
        return len(np.unique(session.fetch(queries(rows).contexts)[0].to_numpy()))

    scale = 1.0 if sample is examples else n_contexts(examples) / n_contexts(sample)
    is_direct = n_leading_lookups(problem, path) == len(path) - 1
    floor, per_example, per_row = _DIRECT_BUDGET if is_direct else _INDIRECT_BUDGET
    stored = nodes.select({"n": nodes.count_rows()}, nodes.stored(problem.schema.table(path[-1].target)))
    budget = floor + per_example * len(examples) + per_row * session.rows(stored)[0][0]
    [(counted,)] = session.rows(families.count_up_to(queries(sample).rows, int(budget / scale) + 1))
    if not counted and sample is not examples:  # rare rows may have missed the sample
        [(counted,)] = session.rows(families.count_up_to(queries(examples).rows, 1))
    return counted * scale, counted * scale <= budget
