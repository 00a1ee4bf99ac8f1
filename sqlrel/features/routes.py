"""A path's rows for the examples of a search, joined once per fit and then asked many questions."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from sqlglot import exp

from sqlrel.features.examples import Examples
from sqlrel.features.ladders import Ladder
from sqlrel.language.inputs import attributes_of, branches_of
from sqlrel.language.paths import repeats_rows
from sqlrel.language.terms import Age, Aggregate, Attribute, Day, Field, Path

NumberCounts = tuple[np.ndarray, np.ndarray, bool]  # the sorted values, how often each occurs, and whether any is NULL

_PROFILED_ROUTES, _PROFILED_VALUES = 50_000, 1_500_000
_WITH_FAMILIES = ("exists", "count", "instances", "count_distinct", "sum", "avg", "min", "max", "stddev")


class RouteStore(ABC):
    """Examples with the same parent and cutoff have the same routes: they share a context."""

    def __init__(self, examples: Examples, path: Path, attributes: Sequence[Attribute], context_of: np.ndarray) -> None:
        self.session, self.problem, self.path = examples.session, examples.problem, path
        self.context_of, self.n_contexts = context_of, int(context_of.max(initial=-1)) + 1
        self._held = set(attributes)

    def holds(self, aggregate: Aggregate) -> bool:
        return self._held.issuperset(attributes_of(self.problem, aggregate))

    def has_family(self, aggregate: Aggregate) -> bool:
        """Whether `refine` takes an aggregate that the store holds."""
        if aggregate.function not in _WITH_FAMILIES or branches_of(aggregate):
            return False
        of = aggregate.of
        is_same_on_every_route = of is None or (isinstance(of, Field | Age | Day) and not of.via and not aggregate.back)
        return is_same_on_every_route or not repeats_rows(self.problem, self.path)

    @abstractmethod
    def number_counts(self, attributes: Sequence[Attribute]) -> dict[Attribute, NumberCounts]:
        """Over the contexts that `families.in_sample` picks for the `profiled_share`."""

    @abstractmethod
    def categories(self, attributes: Sequence[Attribute]) -> dict[Attribute, tuple[pa.ChunkedArray, np.ndarray]]:
        """Per attribute, the distinct pairs of a value and a context."""

    def set_ladders(self, ladders: list[Ladder], centres: dict[Attribute, float]) -> None:
        """Fixes the conditions for `refine`, those of time first. Squares are taken around the centres."""
        self._ladders, self._centres = ladders, centres

    @abstractmethod
    def aggregate(self, aggregates: Sequence[Aggregate]) -> list[pa.ChunkedArray]:
        """Each aggregate's value by example."""

    @abstractmethod
    def refine(self, aggregates: Sequence[Aggregate], only_time: bool) -> Iterator[tuple[Aggregate, np.ndarray]]:
        """For each aggregate its values by example: unrefined in row 0, then under each of the ladders' conditions."""

    def by_example(self, values: np.ndarray) -> np.ndarray:
        return values if self.n_contexts == len(self.context_of) else values.take(self.context_of, axis=-1)


def contexts_of(examples: Examples, query: exp.Select, known: dict[str, np.ndarray]) -> np.ndarray:
    """Each example's context. That is named after its first example, so this also maps a name to its place."""
    text = examples.session.dialect.text(query)
    if text not in known:
        known[text] = np.unique(examples.session.fetch(query)[0].to_numpy(), return_inverse=True)[1]
    return known[text]


def profiled_share(n_attributes: int, n_routes: int, n_contexts_with_routes: int) -> float:
    routes = min(_PROFILED_ROUTES, _PROFILED_VALUES / n_attributes)
    return max(routes / max(n_routes, 1), 200 / max(n_contexts_with_routes, 1))
