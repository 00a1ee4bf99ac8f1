"""The features of a task as a learner explores them: asked for in batches, and answered for all examples at once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from sqlrel import budget, progress
from sqlrel.errors import warn
from sqlrel.features.blocks import BlockMaker, equals
from sqlrel.features.categories import Groups, entity_shares
from sqlrel.features.compute import as_numbers, compute, compute_numbers, divide, is_category_test
from sqlrel.features.engine_routes import EngineRoutes
from sqlrel.features.examples import Examples
from sqlrel.features.memory_routes import MemoryRoutes, TooManyRoutes, max_routes
from sqlrel.features.planner import Plan, evenly
from sqlrel.features.refining import family_blocks, listed_refinements, retuned
from sqlrel.features.routes import RouteStore
from sqlrel.features.stored_path import StoredPath
from sqlrel.language import refinement
from sqlrel.language.candidates import Bias, Block
from sqlrel.language.paths import end_of, is_category
from sqlrel.language.terms import Age, Aggregate, Attribute, Day, Field, Holds, Path, Ratio, Value, aggregates_in
from sqlrel.language.totals import has_totals, value_has_totals

_HUB_PROFILE_ROUTES = 40_000
_PLAIN = ("count", "sum", "avg", "min", "max")
_MAX_OTHER_FUNCTIONS = 25
_JOINING_TIME = 0.25  # of a time limit
_ROUTES_SHARE = 0.5  # of the memory
_HELD_PER_VALUE = 1.5  # with its bins


class Space:
    """`targets` (example by output) only picks among too many categories; None keeps the search class-blind."""

    def __init__(self, examples: Examples, bias: Bias, plan: Plan, targets: np.ndarray | None) -> None:
        self.problem = examples.problem
        self.n_examples = len(examples)
        self._examples, self._bias, self._plan = examples, bias, plan
        signal = None if targets is None else targets - targets.mean(axis=0)
        self._groups = Groups(np.ones(len(examples)), entity_shares(examples), signal)
        self._own = [value for value in refinement.example_values(self.problem, bias) if self._is_in_x(value)]
        self._random = np.random.default_rng(0)
        self.is_released = False
        self._room = _ROUTES_SHARE * budget.memory()
        self._contexts: dict[str, np.ndarray] = {}
        self._stored: dict[Path, StoredPath] = {}
        for done, path in enumerate(plan.routes):
            if done and budget.must_stop(_JOINING_TIME):
                break
            progress.report("Joining tables", done, len(plan.routes))
            self._stored[path] = self._store(path)
        self.paths = list(self._stored)
        self._maker = BlockMaker(self.problem, self._groups, self._stored)
        self.direct = self.evaluate(self._own)
        self._warn_of_identifiers()

    @cached_property
    def summaries(self) -> Block:
        """The aggregates with no conditions."""
        progress.report("Computing features")
        found = (refinement.summaries(self.problem, self._bias, p, s.profile.varying) for p, s in self._stored.items())
        return self.evaluate([each for aggregates in found for each in aggregates if self._is_affordable(each)])

    def on(self, examples: Examples, features: Sequence[Value]) -> Block:
        """Numeric features for other examples than those that were searched."""
        return self._maker.of_numbers(features, compute_numbers(examples, self._plan.hubs, features))

    def extensions(self, aggregate: Aggregate) -> list[Aggregate]:
        return refinement.extensions(aggregate, [path for path in self._plan.joined if path in self._stored])

    def variants(self, aggregate: Aggregate) -> list[Aggregate]:
        """Aggregates that are no longer: with a threshold moved, a condition dropped, or another function."""
        stored = self._stored.get(aggregate.path)
        if stored is None or not aggregate.conditions:
            return []
        summaries = refinement.summaries(self.problem, self._bias, stored.path, stored.profile.varying)
        plain = [each for each in summaries if each.function in _PLAIN and not getattr(each.of, "via", ())]
        found = [*map(aggregate.without, aggregate.conditions), *retuned(stored, aggregate)]
        found += [replace(each, clause=aggregate.clause) for each in plain[:_MAX_OTHER_FUNCTIONS]]
        return [each for each in found if self._is_affordable(each)]

    def has_family(self, feature: Value) -> bool:
        """Whether all the feature's refinements come from a shared grouped query, and so are cheap."""
        if isinstance(feature, Holds) or not self._is_stored(feature):
            return False
        return all(self._stored[part.path].routes.has_family(part) for part in aggregates_in(feature))

    def evaluate(self, features: Sequence[Value]) -> Block:
        columns = self._compute(features)
        return self._maker.of_columns(features, [columns[feature] for feature in features])

    def refine(self, features: Sequence[Value], only_time: bool = False, shares: bool = True) -> Iterator[Block]:
        """Each feature with one more condition. With `shares`, also each such count as a share of the feature's."""
        shares = shares and self._bias.rich
        by_path: dict[Path, list[Value]] = defaultdict(list)
        listed: dict[Value, list[Value]] = {}
        for feature in features:
            stored = self._stored.get(next((part.path for part in aggregates_in(feature)), ()))
            if stored is None or (only_time and not stored.n_time_conditions):
                continue
            if self.has_family(feature):
                by_path[stored.path].append(feature)
            else:
                children = listed_refinements(stored, feature, only_time, shares, self._random)
                listed[feature] = [child for child in children if self._is_affordable(child)]
        for path, group in by_path.items():
            yield from family_blocks(self._stored[path], self._maker, group, only_time, shares)
        columns = self._compute([child for children in listed.values() for child in children])
        for parent, children in listed.items():
            yield self._maker.of_columns(children, [columns[child] for child in children], parent)

    def _compute(self, features: Sequence[Value]) -> dict[Value, pa.ChunkedArray]:
        """From the stored paths where they hold all that a feature reads, and else by joining anew."""
        stored = [feature for feature in dict.fromkeys(features) if self._is_stored(feature)]
        by_path: dict[Path, list[Aggregate]] = defaultdict(list)
        for part in dict.fromkeys(part for feature in stored for part in aggregates_in(feature)):
            by_path[part.path].append(part)
        columns: dict[Value, pa.ChunkedArray] = {}
        for path, parts in by_path.items():
            columns.update(zip(parts, self._stored[path].routes.aggregate(parts), strict=True))
        for feature in stored:
            if isinstance(feature, Ratio):
                parts_of_ratio = as_numbers([columns[feature.numerator], columns[feature.denominator]], self.n_examples)
                columns[feature] = pa.chunked_array([divide(*parts_of_ratio)])
            elif isinstance(feature, Holds):
                columns[feature] = equals(columns[feature.test.value], feature.test.operand)
        rest = [feature for feature in dict.fromkeys(features) if feature not in columns]
        joined = [f for f in rest if any(aggregates_in(f)) and not is_category(self.problem, self.problem.table, f)]
        for feature, values in zip(joined, compute_numbers(self._examples, self._plan.hubs, joined), strict=True):
            columns[feature] = pa.chunked_array([pa.array(values, from_pandas=True)])
        rest = [feature for feature in rest if feature not in columns]
        return columns | dict(zip(rest, compute(self._examples, self._plan.hubs, rest), strict=True))

    def _is_stored(self, feature: Value) -> bool:
        if isinstance(feature, Holds) and not is_category_test(feature):
            return False
        parts = list(aggregates_in(feature))
        joined = (part.path in self._stored and part.path not in self._plan.hubs for part in parts)
        return bool(parts) and all(joined) and all(self._stored[part.path].routes.holds(part) for part in parts)

    def _store(self, path: Path) -> StoredPath:
        problem, examples, groups = self.problem, self._examples, self._groups
        own = [value for value in self._own if isinstance(value, Field)]
        tested = refinement.attributes(problem, self._bias, path, self._plan.joined, own)
        if path not in self._plan.hubs:
            routes = self._join(examples, path, [*tested, *refinement.counted(problem, self._bias, path)])
            return StoredPath(routes, self._bias, tested, groups)
        # A few examples' rows give a hub's constants; running totals give its values.
        age = refinement.own_age(problem, path)
        tested = [each for each in tested if each.value == age or value_has_totals(problem, path, each.value)]
        chosen = evenly(len(examples), int(np.clip(_HUB_PROFILE_ROUTES / self._plan.routes[path], 8, 64)))
        groups = Groups(np.ones(len(chosen)), np.full(len(chosen), 2.0), None)
        return StoredPath(self._join(examples.take(chosen), path, tested), self._bias, tested, groups)

    def _join(self, examples: Examples, path: Path, attributes: list[Attribute]) -> RouteStore:
        """Routes that do not fit in memory stay in the engine, which can spill them to disk."""
        if examples.session.is_local:
            with suppress(TooManyRoutes):
                contexts = self._contexts if examples is self._examples else {}
                limit = max_routes(self._room, len(attributes))
                routes = MemoryRoutes(examples, examples.search_statement(), path, attributes, limit, contexts)
                self._room -= _HELD_PER_VALUE * routes.arrays.values.nbytes
                return routes
        return EngineRoutes(examples, path, attributes)

    def release(self) -> None:
        """Frees the routes once the search is over. `on` needs none."""
        for stored in self._stored.values():
            del stored.routes
        self.is_released = True

    def _warn_of_identifiers(self) -> None:
        found = [(self.problem.table, value) for value in self._maker.identifiers]
        for path, stored in self._stored.items():
            found += [(path[position].target, value) for position, value in stored.profile.identifiers]
        fields = [(table, value) for table, value in found if isinstance(value, Field)]
        if names := {f"{end_of(self.problem, value.via, table).name}.{value.column}" for table, value in fields}:
            warn(f"Left out as identifiers or free text: {', '.join(sorted(names))}. They are at most counted.")

    def _is_in_x(self, value: Value) -> bool:
        """A column that the user took out of X is no feature."""
        is_own_column = isinstance(value, Field | Age | Day) and not value.via
        return not is_own_column or getattr(value, "column", None) in self._examples.rows.column_names

    def _is_affordable(self, feature: Value) -> bool:
        return all(has_totals(self.problem, part) for part in aggregates_in(feature) if part.path in self._plan.hubs)
