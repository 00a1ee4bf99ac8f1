"""The features of a task as a learner explores them: asked for in batches, and answered for all examples at once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlrel import progress
from sqlrel.errors import warn
from sqlrel.evaluation.categories import Groups, choose_categories
from sqlrel.evaluation.examples import Examples
from sqlrel.evaluation.families import has_family, refine_all
from sqlrel.evaluation.features import as_numbers, compute
from sqlrel.evaluation.planner import Plan, evenly
from sqlrel.evaluation.stored_path import StoredPath
from sqlrel.language import refinement
from sqlrel.language.candidates import Bias, Block
from sqlrel.language.constants import noise_of
from sqlrel.language.paths import end_of, is_category, is_exact, is_whole
from sqlrel.language.terms import (
    Aggregate,
    Condition,
    Field,
    Holds,
    Path,
    Ratio,
    Test,
    Value,
    aggregates_in,
)
from sqlrel.language.totals import has_totals, value_has_totals

_LISTED_CONDITIONS = 32  # tried on an aggregate that has no family, besides its windows
_HUB_PROFILE_ROUTES = 300_000
_MIN_ENTITIES = 20
_MAX_AGGREGATED_CATEGORIES = 8


class Space:
    """`targets` (example by output) only picks among too many categories; None keeps the search class-blind."""

    def __init__(self, examples: Examples, bias: Bias, plan: Plan, targets: np.ndarray | None) -> None:
        self.problem = examples.problem
        self.n_examples = len(examples)
        self.paths = list(plan.routes)
        self._examples, self._bias, self._plan = examples, bias, plan
        signal = None if targets is None else targets - targets.mean(axis=0)
        self._groups = Groups(np.ones(len(examples)), _entity_shares(examples), signal)
        self._own = [value for value in refinement.example_values(self.problem, bias) if self._is_in_x(value)]
        self._identifiers: set[str] = set()
        self._stored: dict[Path, StoredPath] = {}
        self._random = np.random.default_rng(0)
        for done, path in enumerate(self.paths):
            progress.report("Joining tables", done, len(self.paths))
            self._stored[path] = self._store(path)
        self.direct = self.evaluate(self._own)
        if self._identifiers:
            warn(f"Left out as identifiers or free text: {', '.join(sorted(self._identifiers))}.")

    @cached_property
    def summaries(self) -> Block:
        """The aggregates with no conditions."""
        progress.report("Computing features")
        found = (refinement.summaries(self.problem, self._bias, p, s.profile.varying) for p, s in self._stored.items())
        return self.evaluate([each for aggregates in found for each in aggregates if self._is_affordable(each)])

    def on(self, examples: Examples, features: Sequence[Value]) -> Block:
        """Numeric features for other examples than those that were searched."""
        return self._block(features, as_numbers(compute(examples, self._plan.hubs, features), len(examples)))

    def extensions(self, aggregate: Aggregate) -> list[Aggregate]:
        return refinement.extensions(aggregate, self._plan.joined)

    def has_family(self, feature: Value) -> bool:
        """Whether all the feature's refinements come from a shared grouped query, and so are cheap."""
        parts = list(aggregates_in(feature))
        if not parts or isinstance(feature, Holds) or parts[0].path not in self._plan.joined:
            return False
        return all(has_family(self._stored[part.path], part) for part in parts)

    def evaluate(self, features: Sequence[Value]) -> Block:
        """The features' values. A category becomes a feature per value, 1 or 0."""
        columns = compute(self._examples, self._plan.hubs, features)
        numeric: list[Value] = []
        values: list[pa.ChunkedArray] = []
        for feature, column in zip(features, columns, strict=True):
            if is_category(self.problem, self.problem.table, feature):
                tests = self._category_tests(feature, column)
            else:
                numeric.append(feature)
                values.append(column)
                tests = [Test(feature, "missing")] if column.null_count and isinstance(feature, Field) else []
            for test in tests:
                numeric.append(Holds(test))
                holds = (
                    pc.is_null(column)
                    if test.operand is None
                    else pc.equal(column, pa.scalar(test.operand, column.type))
                )
                values.append(holds.fill_null(False))
        return self._block(numeric, as_numbers(values, self.n_examples))

    def _block(self, features: Sequence[Value], values: np.ndarray) -> Block:
        whole = np.array([is_whole(self.problem, self.problem.table, each) for each in features], dtype=bool)
        return Block(values, features.__getitem__, whole, np.array([self._noise(each) for each in features]))

    def refine(self, features: Sequence[Value], only_time: bool = False, shares: bool = True) -> Iterator[Block]:
        """Each feature with one more condition. With `shares`, also each such count as a share of the feature's."""
        by_path: dict[Path, list[Value]] = defaultdict(list)
        listed: dict[Value, list[Value]] = {}
        for feature in features:
            path = next((part.path for part in aggregates_in(feature)), ())
            if path not in self._stored or (only_time and not self._stored[path].n_time_conditions):
                continue
            if self.has_family(feature):
                by_path[path].append(feature)
            else:
                listed[feature] = self._listed_refinements(self._stored[path], feature, only_time, shares)
        for path, group in by_path.items():
            yield from self._refine_families(self._stored[path], group, only_time, shares)
        yield from self._evaluate_together(listed)

    def _store(self, path: Path) -> StoredPath:
        problem, examples, groups = self.problem, self._examples, self._groups
        own = [value for value in self._own if isinstance(value, Field)]
        wanted = refinement.attributes(problem, self._bias, path, self._plan.joined, own)
        if path in self._plan.hubs:  # a few examples' rows give the constants; running totals give the values
            age = refinement.own_age(problem, path)
            wanted = [each for each in wanted if each.value == age or value_has_totals(problem, path, each.value)]
            chosen = evenly(len(examples), max(4, min(64, int(_HUB_PROFILE_ROUTES / self._plan.routes[path] / 8))))
            examples = examples.take(chosen)
            groups = Groups(np.ones(len(chosen)), np.full(len(chosen), 2.0), None)
        stored = StoredPath(examples, self._bias, path, wanted, groups)
        for position, value in stored.profile.identifiers:
            self._note_identifier(path[position].target, value)
        return stored

    def _note_identifier(self, table: str, value: Value) -> None:
        if isinstance(value, Field):
            self._identifiers.add(f"{end_of(self.problem, value.via, table).name}.{value.column}")

    def _is_in_x(self, value: Value) -> bool:
        """A column that the user took out of X is no feature."""
        is_own_column = hasattr(value, "column") and not getattr(value, "via", ())
        return not is_own_column or getattr(value, "column", None) in self._examples.rows.column_names

    def _is_affordable(self, feature: Value) -> bool:
        parts = list(aggregates_in(feature))
        through_hub = [part for part in parts if any(part.path[: len(hub)] == hub for hub in self._plan.hubs)]
        return all(has_totals(self.problem, part) for part in through_hub)

    def _category_tests(self, feature: Value, column: pa.ChunkedArray) -> list[Test]:
        chosen, is_identifier = choose_categories(column, np.arange(self.n_examples), self._groups)
        if is_identifier:
            self._note_identifier(self.problem.table, feature)
        if isinstance(feature, Aggregate):
            counts = {each["values"]: each["counts"] for each in pc.value_counts(column).to_pylist()}
            chosen = sorted(chosen, key=lambda category: -counts[category])[:_MAX_AGGREGATED_CATEGORIES]
        tests = [Test(feature, "=", category) for category in chosen]
        return tests + [Test(feature, "missing")] * (column.null_count > 0 and isinstance(feature, Field))

    def _noise(self, feature: Value) -> float:
        if is_exact(feature):
            return 0.0
        stored = self._stored.get(feature.path) if isinstance(feature, Aggregate) else None
        spread = (
            stored.profile.spreads.get(feature.measure)
            if stored and isinstance(feature, Aggregate) and feature.measure
            else None
        )
        return noise_of(spread.magnitude if spread else 1.0)

    def _has_shares(self, stored: StoredPath, feature: Value) -> bool:
        """Counts have a share for any condition; sums and averages of positive values, for windows."""
        if not self._bias.rich or not isinstance(feature, Aggregate):
            return False
        spread = stored.profile.spreads.get(feature.measure) if feature.measure else None
        is_positive = spread is not None and spread.is_positive and stored.path not in self._plan.hubs
        return feature.function == "count" or (feature.function in ("sum", "avg") and is_positive)

    def _refine_families(
        self, stored: StoredPath, features: list[Value], only_time: bool, shares: bool
    ) -> Iterator[Block]:
        ratios = [feature for feature in features if isinstance(feature, Ratio)]
        parts: dict[Aggregate, np.ndarray] = {}
        wanted = [part for feature in features for part in aggregates_in(feature)]
        for aggregate, values in refine_all(stored, wanted, only_time):
            if any(aggregate in (ratio.numerator, ratio.denominator) for ratio in ratios):
                parts[aggregate] = values
            if aggregate in features:
                yield self._family(stored, aggregate, values[1:])
                if shares and self._has_shares(stored, aggregate):
                    end = None if aggregate.function == "count" else 1 + stored.n_time_conditions
                    yield self._family(stored, aggregate, _divide(values[1:end], values[0]), as_shares=True)
        for ratio in ratios:
            yield self._family(stored, ratio, _divide(parts[ratio.numerator][1:], parts[ratio.denominator][1:]))

    def _family(self, stored: StoredPath, parent: Value, values: np.ndarray, as_shares: bool = False) -> Block:
        conditions = stored.conditions

        def feature(i: int) -> Value:
            return _share(parent, conditions[i]) if as_shares else refinement.refined(parent, conditions[i])

        whole = not as_shares and is_whole(self.problem, self.problem.table, parent)
        noise = noise_of(1.0) if as_shares else self._noise(parent)
        return Block(values, feature, np.full(len(values), whole), np.full(len(values), noise), parent)

    def _listed_refinements(self, stored: StoredPath, feature: Value, only_time: bool, shares: bool) -> list[Value]:
        windows, others = stored.conditions[: stored.n_time_conditions], stored.conditions[stored.n_time_conditions :]
        if only_time:
            others = []
        elif len(others) > _LISTED_CONDITIONS:
            # Equalities are few and each is its own idea; thresholds are many and alike.
            weights = np.array([4.0 if condition.test.operator == "=" else 1.0 for condition in others])
            picked = self._random.choice(len(others), _LISTED_CONDITIONS, replace=False, p=weights / weights.sum())
            others = [others[i] for i in np.sort(picked)]
        if any(part.function == "latest" for part in aggregates_in(feature)):
            windows = []  # the latest of the last few rows is the latest
        found = [refinement.refined(feature, condition) for condition in (*windows, *others)]
        if shares and self._has_shares(stored, feature) and getattr(feature, "of", None) is None:
            found += [_share(feature, condition) for condition in (*windows, *others)]
        return [each for each in found if self._is_affordable(each)]

    def _evaluate_together(self, listed: dict[Value, list[Value]]) -> Iterator[Block]:
        """A block per parent, from as few queries as the number of examples allows."""
        parents = [parent for parent, features in listed.items() if features]
        step = max(1, 200_000 // self.n_examples)
        for batch in (parents[start : start + step] for start in range(0, len(parents), step)):
            block = self.evaluate(list(dict.fromkeys(feature for parent in batch for feature in listed[parent])))
            sources = [block.feature(i) for i in range(len(block))]
            for parent in batch:
                wanted = set(listed[parent])
                mine = [
                    i for i, f in enumerate(sources) if f in wanted or (isinstance(f, Holds) and f.test.value in wanted)
                ]
                yield replace(block.take(np.array(mine, dtype=int)), parent=parent)


def _share(whole: Value, condition: Condition) -> Ratio:
    assert isinstance(whole, Aggregate)
    return Ratio(whole.where(condition), whole)


def _divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator == 0, np.nan, denominator)


def _entity_shares(examples: Examples) -> np.ndarray:
    """Per example, 1 over the number of examples of its entity, which may recur with several cutoffs."""
    problem = examples.problem
    names = [name for name in problem.example_identity if name != problem.cutoff and name in examples.rows.column_names]
    if not names or not problem.cutoff:
        return np.ones(len(examples))
    entity = examples.rows.select(names).to_pandas().groupby(names, dropna=False, sort=False).ngroup().to_numpy()
    sizes = np.bincount(entity)
    return 1 / sizes[entity] if len(sizes) >= _MIN_ENTITIES else np.ones(len(examples))
