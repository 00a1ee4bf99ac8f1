"""The features of a task as a learner explores them: asked for in batches, and answered for all examples at once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from sqlrel import budget, progress
from sqlrel.compute.arrays.history import ArrayHistory
from sqlrel.compute.costs import COSTS
from sqlrel.compute.encoding import encoded
from sqlrel.compute.examples import Examples
from sqlrel.compute.history import Column
from sqlrel.compute.values import compute, compute_numbers, from_history, open_history, path_of, worked_out
from sqlrel.errors import warn
from sqlrel.findings import Finding, Severity
from sqlrel.language import derivations, refinement
from sqlrel.language.bias import Bias
from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.inputs import attributes_of, can_share
from sqlrel.language.paths import end_of, is_category
from sqlrel.language.terms import (
    Aggregate,
    Attribute,
    Condition,
    Earlier,
    Elapsed,
    Field,
    Formula,
    Holds,
    Path,
    Value,
    Weight,
    aggregates_in,
    operands_of,
    walk,
)
from sqlrel.schema.tables import Kind
from sqlrel.search.attributes import choose_attributes
from sqlrel.search.categories import groups_of
from sqlrel.search.columns import BlockMaker
from sqlrel.search.config import SEARCH
from sqlrel.search.left_out import Reason
from sqlrel.search.ordering import by_form, digest
from sqlrel.search.plan import Plan
from sqlrel.search.probe import Probe
from sqlrel.search.refining import SearchedPath
from sqlrel.search.text_features import Readings
from sqlrel.trees.block import Block

_HELD_PER_VALUE = 1.5  # with its bins


class Space:
    """It searches the examples at some positions. Their `targets`, if any, only pick among too many categories."""

    def __init__(
        self,
        examples: Examples,
        positions: np.ndarray,
        bias: Bias,
        plan: Plan,
        probe: Probe,
        backend: str,
        targets: np.ndarray | None,
        earlier: Sequence[Earlier] = (),
    ) -> None:
        problem = self.problem = examples.problem
        searched = self._examples = examples.take(positions)
        self.n_examples, self.is_released = len(searched), False
        self._bias, self._plan, self._backend, self._random = bias, plan, backend, np.random.default_rng(0)
        own = searched.own_values(bias)
        fields, groups = [value for value in own if isinstance(value, Field)], groups_of(searched, targets)
        room = COSTS.rows_memory * budget.memory()
        self._searched: dict[Path, SearchedPath] = {}
        self._readings = Readings(problem)

        def search(path: Path, tested: list[Attribute], shared: bool) -> SearchedPath:
            counted = refinement.counted(problem, bias, path)
            apart = examples.unshareable(path, counted) if shared else set()
            held = [*tested, *(each for each in counted if each not in apart)]
            return SearchedPath(open_history(searched, path, held, shared, backend, room), bias, tested, groups)

        for done, path in enumerate(plan.paths):
            deadline = SEARCH.own_joining_time if plan.paths[path].is_own else SEARCH.joining_time
            if done and budget.must_stop(deadline):
                plan.left_out.add(path, Reason.NO_TIME)
                continue
            progress.report("Joining tables", done, len(plan.paths))
            tested, shared = choose_attributes(examples, searched, bias, plan, probe, path, fields)
            read = self._read_from_texts(path, tested)
            found = search(path, tested + read, shared)
            for (position, value), distinct in found.profile.categories.items():
                if isinstance(value, Field):
                    self._readings.note(path[: position + 1], value, distinct)
            if (more := self._read_from_texts(path, tested)) != read:  # the rows showed what a text holds
                found.release()
                found = search(path, tested + more, shared)
            room -= _HELD_PER_VALUE * found.history.rows.values.nbytes if isinstance(found.history, ArrayHistory) else 0
            self._searched[path] = found
        self.paths = list(self._searched)
        self._maker = BlockMaker(problem, groups, self._searched)
        self._own = own
        self.direct = _in_order(self._direct([*own, *earlier]))
        self._warn_of_identifiers()

    def _read_from_texts(self, path: Path, tested: Sequence[Attribute]) -> list[Attribute]:
        found = (Attribute(at, each) for at, value in tested for each in self._readings.of(path[: at + 1], value))
        return list(found) if self._bias.rich else []

    def _direct(self, values: list[Value]) -> Block:
        columns = self._compute(values)
        if self._bias.rich:
            for value, column in columns.items():
                if isinstance(value, Field) and not isinstance(column, np.ndarray):
                    self._readings.note((), value, encoded(pa.chunked_array([column]))[0])
            near = [
                each
                for each in self._own
                if len(getattr(each, "via", ())) < 2 and getattr(each, "column", "") != self.problem.cutoff
            ]
            more = self._compute(
                [
                    *(each for value in self._own for each in self._readings.of((), value)),
                    *derivations.durations(self.problem, self.problem.table, near),
                ]
            )
            # A duration is offered both ways round.
            columns |= {
                each: found
                for each, found in more.items()
                if not isinstance(each, Elapsed) or np.nansum(np.sign(found)) > 0
            }
        return self._maker.of_columns(list(columns), list(columns.values()))

    @cached_property
    def summaries(self) -> Block:
        """The aggregates with no conditions."""
        progress.report("Computing features")
        return self.evaluate([each for path in self.paths for each in self._summaries(path)])

    def _summaries(self, path: Path) -> list[Aggregate]:
        searched = self._searched[path]
        found = refinement.summaries(self.problem, self._bias, path, searched.profile.varying)
        return [each for each in found if each.function != "median" or searched.history.holds(each)]

    def by_category(self) -> Iterator[Block]:
        for path, searched in self._searched.items():
            if self._bias.rich and self._plan.paths[path].is_own:
                yield from searched.by_category(list(filter(searched.history.holds, self._summaries(path))))

    def over_time(self, feature: Value) -> list[Value]:
        """The feature with decay in place of its window, and over earlier windows."""
        path = next((part.path for part in aggregates_in(feature)), ())
        searched = self._searched.get(path)
        lengths = [each.test.operand for each in searched.windows if each.test.operator == "within"] if searched else []
        windows = sorted({each for each in lengths if isinstance(each, int | float)})
        if not windows:
            return []
        found = derivations.earlier_windows(feature, 2 * windows[-1])
        # Each example weighs the rows in its own way, so it needs its own copy of them.
        if self._plan.paths[path].per_example <= SEARCH.long_history[1]:
            half_lives = [windows[int(share * len(windows))] for share in SEARCH.half_lives]
            found += derivations.decayed(self.problem, feature, list(dict.fromkeys(half_lives)))
        return found

    def combinations(self, features: Sequence[Value]) -> list[Formula]:
        """Arithmetic between them, and with the example's own numbers. The best come first."""
        problem, direct = self.problem, map(self.direct.feature, range(len(self.direct)))
        numbers = [
            each for each in dict.fromkeys([*features, *direct]) if isinstance(each, Field) and len(each.via) < 2
        ]
        features = [each for each in features if not is_category(problem, problem.table, each)]
        return derivations.between_features(problem, features, numbers[: SEARCH.max_operands])

    def weighable(self, path: Path) -> list[Field]:
        """The columns that may get a weight per value: of the path's last row, or with no path of the example."""
        if not self._bias.rich:
            return []
        if not path:
            found = self._readings.weighable((), self._own, SEARCH.many_values)
            return list(filter(self._examples.has_columns_of, found + refinement.free_texts(self.problem, (), 2)))
        values = [value for at, value in self._searched[path].profile.categories if at == len(path) - 1]
        near = [value for value in values if len(getattr(value, "via", ())) < 2]
        return self._readings.weighable(path, near, SEARCH.max_categories + 1) + refinement.free_texts(
            self.problem, path, 1
        )

    def as_block(self, features: Sequence[Value], values: np.ndarray) -> Block:
        return self._maker.of_numbers(features, values)

    def on(self, examples: Examples, features: Sequence[Value]) -> Block:
        """Numeric features for other examples than those that were searched."""
        return self.as_block(features, compute_numbers(examples, self._plan.long_histories, features, self._backend))

    def extensions(self, aggregate: Aggregate) -> list[Aggregate]:
        return list(filter(self._is_affordable, refinement.extensions(aggregate, self.paths)))

    def conditions(self, aggregate: Aggregate) -> list[Condition]:
        searched = self._searched.get(aggregate.path)
        return searched.in_order(aggregate) if searched else aggregate.conditions

    def variants(self, aggregate: Aggregate) -> list[Aggregate]:
        searched = self._searched.get(aggregate.path)
        if searched is None or not aggregate.conditions:
            return []
        plain = [
            each
            for each in self._summaries(aggregate.path)
            if FUNCTIONS[each.function].in_papers
            and Kind.CATEGORY not in FUNCTIONS[each.function].takes
            and not getattr(each.of, "via", ())
        ]
        found = [*map(aggregate.without, self.conditions(aggregate)), *searched.retuned(aggregate)]
        return found + [replace(each, clause=aggregate.clause) for each in plain]

    def has_histogram(self, feature: Value) -> bool:
        searched = None if isinstance(feature, Holds) else self._holder(feature)
        return searched is not None and all(map(searched.history.has_histogram, aggregates_in(feature)))

    def evaluate(self, features: Sequence[Value]) -> Block:
        features = list(filter(self._is_affordable, features))
        columns = self._compute(features)
        return self._maker.of_columns(features, [columns[feature] for feature in features])

    def refine(self, features: Sequence[Value], only_time: bool = False, shares: bool = True) -> Iterator[Block]:
        """Each feature with one more condition. With `shares`, also each such count as a share of the feature's."""
        shares = shares and self._bias.rich
        by_path: dict[Path, list[Value]] = defaultdict(list)
        sampled: dict[Value, list[Value]] = {}
        for feature in features:
            searched = self._searched.get(next((part.path for part in aggregates_in(feature)), ()))
            # Weights have seen the labels of these examples, so their refinements would seem better than they are.
            is_weighted = any(isinstance(term, Weight) for term in walk(feature))
            if searched is None or is_weighted or (only_time and not searched.windows):
                continue
            if self.has_histogram(feature):
                by_path[searched.path].append(feature)
            else:
                children = searched.sampled_refinements(feature, only_time, shares, self._random)
                sampled[feature] = list(filter(self._is_affordable, children))
        for path, group in by_path.items():
            yield from self._searched[path].refinements(group, only_time, shares)
        for parent, children in sampled.items():
            columns = self._compute(children)
            yield self._maker.of_columns(children, [columns[child] for child in children], parent)

    def _compute(self, features: Sequence[Value]) -> dict[Value, Column]:
        """From the searched histories where they hold all that a feature reads, and else by joining anew."""
        if any(isinstance(feature, Formula) for feature in features):
            operands = self._compute([each for feature in features for each in operands_of(feature)])
            return {feature: worked_out(feature, operands) for feature in features}
        by_path: dict[SearchedPath | None, list[Value]] = defaultdict(list)
        for feature in dict.fromkeys(features):
            by_path[self._holder(feature)].append(feature)
        rest, columns, long = by_path.pop(None, []), dict[Value, Column](), self._plan.long_histories
        for searched, some in by_path.items():
            assert searched
            columns.update(zip(some, from_history(searched.history, some), strict=True))
        categories = [each for each in rest if is_category(self.problem, self.problem.table, each)]
        for feature, column in zip(categories, compute(self._examples, long, categories), strict=True):
            columns[feature] = column.combine_chunks()
        numbers = [feature for feature in rest if feature not in columns]
        return columns | dict(zip(numbers, compute_numbers(self._examples, long, numbers, self._backend), strict=True))

    def _holder(self, feature: Value) -> SearchedPath | None:
        searched = self._searched.get(path_of(self.problem, feature) or ())
        return searched if searched and all(map(searched.history.holds, aggregates_in(feature))) else None

    def _is_affordable(self, feature: Value) -> bool:
        """Over a long history, only what the examples can share is."""
        problem, too_long = self.problem, self._plan.too_long
        for part in aggregates_in(feature) if too_long else ():
            read = attributes_of(problem, part)
            nested = [part.path[: at + 1] + inner.path for at, value in read for inner in aggregates_in(value)]
            is_joined_anew = not too_long.isdisjoint([part.path, *nested]) and not self._holder(part)
            if is_joined_anew and (not can_share(problem, part) or self._examples.unshareable(part.path, read)):
                return False
        return True

    def release(self) -> None:
        """Frees the histories once the search is over. `on` needs none."""
        for searched in () if self.is_released else self._searched.values():
            searched.release()
        self.is_released = True

    def _warn_of_identifiers(self) -> None:
        found = [(self.problem.table, value) for value in self._maker.identifiers]
        for path, searched in self._searched.items():
            found += [(path[position].target, value) for position, value in searched.profile.identifiers]
        fields = [(table, value) for table, value in found if isinstance(value, Field)]
        columns = {(end_of(self.problem, value.via, table).name, value.column) for table, value in fields}
        if names := sorted(".".join(each) for each in columns if not (self._bias.rich and self._readings.reads(each))):
            evidence = f"Left out as identifiers or free text: {', '.join(names)}. They are at most counted."
            warn(Finding("identifiers", Severity.WARNING, evidence, tuple(names)))


def _in_order(block: Block) -> Block:
    keys = [(by_form(block.feature(i)), digest(values)) for i, values in enumerate(block.values)]
    return block.take(np.array(sorted(range(len(block)), key=keys.__getitem__), dtype=np.int64))
