"""Chooses which of a column's categories are worth a test."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlrel.compute.examples import Examples
from sqlrel.language.terms import Constant

MIN_ENTITIES = 20  # with fewer, as with a few sensors, each example counts as its own
_FREE_TEXT_LENGTH = 60


@dataclass(frozen=True)
class Groups:
    """Examples, or sets of them that see the same rows."""

    size: np.ndarray  # examples in each
    entities: np.ndarray  # entities in each, where one with several examples is split evenly among them

    def merged(self, group_of: np.ndarray, n_groups: int) -> "Groups":
        def total(weights: np.ndarray) -> np.ndarray:
            return np.bincount(group_of, weights, minlength=n_groups)

        return Groups(total(self.size), total(self.entities))


def entities_of(examples: Examples) -> np.ndarray:
    """A number for each example's entity, which may recur with several cutoffs."""
    problem = examples.problem
    names = [name for name in problem.example_identity if name != problem.cutoff and name in examples.rows.column_names]
    if not names or not problem.cutoff:
        return np.arange(len(examples))
    return examples.rows.select(names).to_pandas().groupby(names, dropna=False, sort=False).ngroup().to_numpy()


def repeated_entities(examples: Examples) -> np.ndarray | None:
    """The same, but None where each example counts as its own."""
    entities = entities_of(examples)
    return entities if MIN_ENTITIES <= entities.max(initial=0) + 1 < len(entities) else None


def groups_of(examples: Examples) -> Groups:
    """Each example by itself."""
    entity, ones = entities_of(examples), np.ones(len(examples))
    sizes = np.bincount(entity)
    return Groups(ones, 1 / sizes[entity] if len(sizes) >= MIN_ENTITIES else ones)


def choose_categories(
    distinct: pa.Array, code: np.ndarray, group: np.ndarray, groups: Groups, n_rows: np.ndarray, most: int
) -> tuple[list[Constant], bool]:
    """The categories to test, and whether the column is one of identifiers or free text.

    The values come `encoded`, with each (value, group) pair once and in the order of the groups.
    A value that one entity or one row alone has says nothing of others, and is dropped.
    Of too many others, the commonest are kept. A weight per value serves the rest.
    """
    if not len(distinct):
        return [], False
    order = np.flatnonzero(code >= 0)
    per_value = Groups(groups.size[group[order]], groups.entities[group[order]]).merged(code[order], len(distinct))
    shared = np.flatnonzero((per_value.entities > 1.001) & (n_rows > 1))
    if len(distinct) > most and (_is_free_text(distinct) or per_value.size[shared].sum() < 0.1 * per_value.size.sum()):
        return [], True
    shared = np.sort(shared[np.lexsort((-n_rows[shared], -per_value.size[shared]))][:most])
    return [constant_of(value) for value in distinct.take(shared).to_pylist()], False


def _is_free_text(distinct: pa.Array) -> bool:
    is_text = pa.types.is_string(distinct.type) or pa.types.is_large_string(distinct.type)
    return is_text and pc.mean(pc.utf8_length(distinct)).as_py() > _FREE_TEXT_LENGTH


def constant_of(value: object) -> Constant:
    if isinstance(value, str) or (isinstance(value, float) and not (value.is_integer() and abs(value) < 2**53)):
        return value
    return int(value)  # type: ignore[call-overload]
