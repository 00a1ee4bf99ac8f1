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
    Season,
    Test,
    Value,
    Weight,
    aggregates_in,
    operands_of,
    over,
    walk,
)
from sqlrel.schema.tables import Kind, Link
from sqlrel.search.attributes import choose_attributes
from sqlrel.search.calendar import worth_trying
from sqlrel.search.categories import groups_of
from sqlrel.search.columns import BlockMaker
from sqlrel.search.config import LIMITS
from sqlrel.search.left_out import Omission
from sqlrel.search.ordering import by_form, digest
from sqlrel.search.plan import Plan, Reach, Size, is_long
from sqlrel.search.searched_path import SearchedPath
from sqlrel.search.steering import Steering
from sqlrel.search.text_features import Readings
from sqlrel.sql.compile.spans import has_spans
from sqlrel.trees.block import Block

_HELD_PER_VALUE = 1.5  # with its bins


class Space:
    """It joins the planned paths for these examples, and reads no label."""

    def __init__(
        self,
        examples: Examples,
        bias: Bias,
        plan: Plan,
        backend: str,
        steering: Steering,
        earlier: Sequence[Earlier] = (),
        n_all: int = 0,
    ) -> None:
        """`n_all` is the number of examples that these were drawn from."""
        self.problem, self._examples = examples.problem, examples
        self.n_examples, self.is_released, self.steering = len(examples), False, steering
        self.bias, self._plan, self._backend, self._random = bias, plan, backend, np.random.default_rng(0)
        self._own, self._groups = worth_trying(examples, examples.own_values(bias)), groups_of(examples)
        self.has_recurring_entities = bool((self._groups.entities < 1).any()) or bool(self.problem.question.entity)
        self._room = COSTS.rows_memory * budget.memory()
        self._searched: dict[Path, SearchedPath] = {}
        self._readings, self._kinds = Readings(self.problem), dict[Link, list[Test]]()
        # A parent's roll-ups count the kinds of row that its children show, so the children come first.
        in_order = sorted(plan.paths, key=lambda path: (plan.paths[path].reach, -len(path) * bool(self.problem.cutoff)))
        for done, path in enumerate(in_order):
            is_own = plan.paths[path].reach is Reach.OWN
            if done and budget.must_stop(LIMITS.own_joining_time if is_own else LIMITS.joining_time):
                plan.left_out.add(path, Omission.NO_TIME)
            else:
                progress.report("Joining tables", done, len(plan.paths))
                self._join(path, max(n_all, len(examples)))
        self.paths = [path for path in plan.paths if path in self._searched]
        self._maker = BlockMaker(self.problem, self._groups, self._searched)
        # Of features that are alike the first is kept, and that should be the user's.
        direct = self.evaluate(steering.own), steering.allowed(_in_order(self._direct([*self._own, *earlier])))
        self.direct = Block.joined(direct, len(examples))
        self._warn_of_identifiers()

    def _join(self, path: Path, n_all: int) -> None:
        examples, size = self._examples, self._plan.paths[path]
        fields = [value for value in self._own if isinstance(value, Field)]
        tested, shared = choose_attributes(examples, self.bias, self._plan, path, fields, self._kinds)
        counted = refinement.counted(self.problem, self.bias, path) if size.reach <= Reach.PARENT else []
        apart = examples.unshareable(path, counted) if shared and counted else set()

        def search(tested: list[Attribute]) -> SearchedPath:
            held = [*tested, *(each for each in counted if each not in apart)]
            history = open_history(examples, path, held, shared, self._backend, self._room)
            return SearchedPath(history, self.bias, tested, self._groups)

        found = search(tested + (read := self._read_from_texts(path, tested)))
        for (position, value), distinct in found.profile.categories.items():
            if isinstance(value, Field):
                self._readings.note(path[: position + 1], value, distinct)
        if (more := self._read_from_texts(path, tested)) != read:  # the rows showed what a text holds
            found.release()
            found = search(tested + more)
        if isinstance(found.history, ArrayHistory):
            self._room -= _HELD_PER_VALUE * found.history.rows.values.nbytes
        if size.reach is Reach.MATCH:
            size.per_example = float(np.mean(found.history.aggregate([over(path)])[0]))
            size.is_long = is_long(size.per_example, n_all)
        self._kinds.setdefault(path[-1].link, found.few_kinds())
        self._searched[path] = found

    def searched(self, path: Path) -> SearchedPath:
        return self._searched[path]

    def leave_out(self, path: Path, reason: Omission) -> None:
        self._searched.pop(path).release()
        self.paths.remove(path)
        del self._plan.paths[path]
        self._plan.left_out.add(path, reason)

    def size_of(self, path: Path) -> Size:
        return self._plan.paths[path]

    def paths_in_time(self) -> Iterator[Path]:
        """As many as there is time to compute features on, and at least one."""
        for done, path in enumerate(self.paths):
            if done and budget.must_stop(LIMITS.search_time):
                self._plan.left_out.add(path, Omission.NO_TIME)
            else:
                progress.report("Computing features", done, len(self.paths))
                yield path

    def _read_from_texts(self, path: Path, tested: Sequence[Attribute]) -> list[Attribute]:
        found = (Attribute(at, each) for at, value in tested for each in self._readings.of(path[: at + 1], value))
        return list(found) if self.bias.rich else []

    def _direct(self, values: list[Value]) -> Block:
        columns = self._compute(values)
        if self.bias.rich:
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

    def summaries_of(self, path: Path) -> list[Aggregate]:
        """The aggregates with no conditions."""
        searched = self._searched[path]
        found = refinement.summaries(self.problem, self.bias, path, searched.profile.varying)
        return list(filter(searched.history.holds, found))

    def earlier_windows(self, feature: Value) -> list[Value]:
        searched = self._searched.get(next((part.path for part in aggregates_in(feature)), ()))
        lengths = searched.window_lengths if searched else {}
        return derivations.earlier_windows(feature, 2 * max(lengths.values())) if lengths else []

    def combinations(self, features: Sequence[Value]) -> list[Formula]:
        """Arithmetic between them, and with the example's own numbers. The best come first."""
        problem, direct = self.problem, map(self.direct.feature, range(len(self.direct)))
        numbers = [
            each for each in dict.fromkeys([*features, *direct]) if isinstance(each, Field) and len(each.via) < 2
        ]
        features = [each for each in features if not is_category(problem, problem.table, each)]
        return derivations.between_features(problem, features, numbers[: LIMITS.max_operands])

    def weighable(self, path: Path) -> list[Field]:
        """The columns that may get a weight per value: of the path's last row, or with no path of the example."""
        if not self.bias.rich:
            return []
        if not path:
            found = self._readings.weighable((), self._own, LIMITS.many_values)
            return list(filter(self._examples.has_columns_of, found + refinement.free_texts(self.problem, (), 2)))
        values = [value for at, value in self._searched[path].profile.categories if at == len(path) - 1]
        near = [value for value in values if len(getattr(value, "via", ())) < 2]
        return self._readings.weighable(path, near, LIMITS.max_categories + 1) + refinement.free_texts(
            self.problem, path, 1
        )

    def as_block(self, features: Sequence[Value], values: np.ndarray) -> Block:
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
            for each in self.summaries_of(aggregate.path)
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
        shares = shares and self.bias.rich
        by_path: dict[Path, list[Value]] = defaultdict(list)
        sampled: dict[Value, list[Value]] = {}
        for feature in features:
            searched = self._searched.get(next((part.path for part in aggregates_in(feature)), ()))
            # Weights have seen the labels of these examples, so their refinements would seem better than they are.
            is_weighted = any(isinstance(term, Weight) for term in walk(feature))
            if (
                searched is None
                or is_weighted
                or isinstance(feature, Formula | Season)
                or (only_time and not searched.windows)
            ):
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
        if any(isinstance(feature, Formula | Season) for feature in features):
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

    @cached_property
    def _too_long(self) -> set[Path]:
        """The histories that not even the search's sample may join to each example."""
        long = self._plan.long_histories
        return {path for path in long if self._plan.paths[path].per_example > COSTS.joined_per_cutoff}

    def exports_cheaply(self, feature: Value) -> bool:
        """Whether a view can compute it without joining each example to all the rows of a large group."""
        matched = (part for part in aggregates_in(feature) if part.path[0].is_match)
        return all(has_spans(self.problem, part) for part in matched if self._plan.paths[part.path].is_long)

    def _is_affordable(self, feature: Value) -> bool:
        """Over a long history, only what the examples can share is."""
        problem, too_long = self.problem, self._too_long
        for part in aggregates_in(feature) if too_long else ():
            read = attributes_of(problem, part)
            nested = [part.path[: at + 1] + inner.path for at, value in read for inner in aggregates_in(value)]
            is_joined_anew = not too_long.isdisjoint([part.path, *nested]) and not self._holder(part)
            if is_joined_anew and (not can_share(problem, part) or self._examples.unshareable(part.path, read)):
                return False
        return True

    def release(self) -> None:
        """Frees the histories once the search is over."""
        for searched in () if self.is_released else self._searched.values():
            searched.release()
        self.is_released = True

    def _warn_of_identifiers(self) -> None:
        found = [(self.problem.table, value) for value in self._maker.identifiers]
        for path, searched in self._searched.items():
            found += [(path[position].target, value) for position, value in searched.profile.identifiers]
        fields = [(table, value) for table, value in found if isinstance(value, Field)]
        columns = {(end_of(self.problem, value.via, table).name, value.column) for table, value in fields}
        if names := sorted(".".join(each) for each in columns if not (self.bias.rich and self._readings.reads(each))):
            evidence = f"Left out as identifiers or free text: {', '.join(names)}. They are at most counted."
            warn(Finding("identifiers", Severity.WARNING, evidence, tuple(names)))


def _in_order(block: Block) -> Block:
    keys = [(by_form(block.feature(i)), digest(values)) for i, values in enumerate(block.values)]
    return block.take(np.array(sorted(range(len(block)), key=keys.__getitem__), dtype=np.int64))
