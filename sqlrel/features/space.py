"""The features of a task as a learner explores them: asked for in batches, and answered for all examples at once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from sqlrel import budget, progress
from sqlrel.errors import warn
from sqlrel.features.arrays.history import ArrayHistory
from sqlrel.features.attributes import choose_attributes
from sqlrel.features.block import Block
from sqlrel.features.categories import groups_of
from sqlrel.features.columns import BlockMaker
from sqlrel.features.compute import compute, compute_numbers, from_history, open_history, path_of
from sqlrel.features.config import SEARCH
from sqlrel.features.examples import Examples
from sqlrel.features.history import Column
from sqlrel.features.left_out import Reason
from sqlrel.features.ordering import by_form, digest
from sqlrel.features.planner import Plan
from sqlrel.features.probe import Probe
from sqlrel.features.refining import SearchedPath
from sqlrel.language import refinement
from sqlrel.language.bias import Bias
from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.inputs import attributes_of, can_share
from sqlrel.language.paths import end_of, is_category
from sqlrel.language.terms import Aggregate, Condition, Earlier, Field, Holds, Path, Value, aggregates_in
from sqlrel.schema.tables import Kind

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
        room = SEARCH.rows_memory * budget.memory()
        self._searched: dict[Path, SearchedPath] = {}
        for done, path in enumerate(plan.paths):
            if done and budget.must_stop(SEARCH.joining_time):
                plan.left_out.add(path, Reason.NO_TIME)
                continue
            progress.report("Joining tables", done, len(plan.paths))
            tested, shared = choose_attributes(examples, searched, bias, plan, probe, path, fields)
            counted = refinement.counted(problem, bias, path)
            apart = examples.unshareable(path, counted) if shared else set()
            held = [*tested, *(each for each in counted if each not in apart)]
            history = open_history(searched, path, held, shared, backend, room)
            room -= _HELD_PER_VALUE * history.rows.values.nbytes if isinstance(history, ArrayHistory) else 0
            self._searched[path] = SearchedPath(history, bias, tested, groups)
        self.paths = list(self._searched)
        self._maker = BlockMaker(problem, groups, self._searched)
        self.direct = _in_order(self.evaluate([*own, *earlier]))
        self._warn_of_identifiers()

    @cached_property
    def summaries(self) -> Block:
        """The aggregates with no conditions."""
        progress.report("Computing features")
        return self.evaluate([each for path in self.paths for each in self._summaries(path)])

    def _summaries(self, path: Path) -> list[Aggregate]:
        return refinement.summaries(self.problem, self._bias, path, self._searched[path].profile.varying)

    def on(self, examples: Examples, features: Sequence[Value]) -> Block:
        """Numeric features for other examples than those that were searched."""
        values = compute_numbers(examples, self._plan.long_histories, features, self._backend)
        return self._maker.of_numbers(features, values)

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
            if searched is None or (only_time and not searched.windows):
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
        if names := {f"{end_of(self.problem, value.via, table).name}.{value.column}" for table, value in fields}:
            warn(f"Left out as identifiers or free text: {', '.join(sorted(names))}. They are at most counted.")


def _in_order(block: Block) -> Block:
    keys = [(by_form(block.feature(i)), digest(values)) for i, values in enumerate(block.values)]
    return block.take(np.array(sorted(range(len(block)), key=keys.__getitem__), dtype=np.int64))
