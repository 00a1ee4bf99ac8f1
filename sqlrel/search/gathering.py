"""Gathers the bags of values that weights are fitted on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from sqlrel.compute.arrays.history import ArrayHistory, TooManyRows
from sqlrel.compute.encoding import encoded
from sqlrel.compute.examples import Examples
from sqlrel.compute.values import compute
from sqlrel.language.paths import is_category
from sqlrel.language.terms import Attribute, Field, Path, Value
from sqlrel.search.bag import Bag
from sqlrel.search.categories import constant_of
from sqlrel.search.config import LIMITS
from sqlrel.search.texts import split_words, use_of


def own_bags(
    examples: Examples, long_histories: Sequence[Path], values: Sequence[Value], entities: np.ndarray
) -> Iterator[Bag]:
    """For categories of the example."""
    everyone = np.arange(len(examples))
    for value, column in zip(values, compute(examples, long_histories, values), strict=True):
        distinct, codes = encoded(column)
        shares, sizes = _shares(everyone, codes, len(examples), len(distinct))
        yield from _bags(Bag(value, (), [], shares, sizes), distinct, entities)


def path_bags(
    examples: Examples, path: Path, fields: Sequence[Field], entities: np.ndarray, most_rows: float
) -> Iterator[Bag]:
    """For categories of the path's last row. Nothing if it has too many rows."""
    assert all(is_category(examples.problem, path[-1].target, field) for field in fields)
    attributes = [Attribute(len(path) - 1, field) for field in fields]
    try:
        history = ArrayHistory(examples, path, attributes, False, int(most_rows))
    except TooManyRows:
        return
    rows = history.rows
    once = rows.is_new_row if len(rows.is_new_row) else slice(None)
    for attribute in attributes:
        distinct, codes = rows.categories[attribute], np.nan_to_num(rows.column(attribute)[once], nan=-1).astype(int)
        shares, sizes = _shares(rows.owners[once], codes, len(rows.starts) - 1, len(distinct))
        whole = Bag(attribute.value, path, [], shares[history.owner_of], sizes[history.owner_of])
        yield from _bags(whole, distinct, entities)


def _shares(owners: np.ndarray, codes: np.ndarray, n_owners: int, n_values: int) -> tuple[sparse.csr_array, np.ndarray]:
    """Owner by value, and the number of rows that each owner's are shares of."""
    owners, codes = owners[codes >= 0], codes[codes >= 0]
    sizes = np.bincount(owners, minlength=n_owners)
    return sparse.csr_array((1 / sizes[owners], (owners, codes)), shape=(n_owners, n_values)), sizes


def _bags(whole: Bag, distinct: pa.Array, entities: np.ndarray) -> Iterator[Bag]:
    if len(distinct) < LIMITS.many_values:  # trees do as well with a test for each
        return
    value, shares = whole.of, whole.shares
    if isinstance(value, Field) and (words := use_of(distinct).words(value)):
        vocabulary, texts, codes = split_words(distinct, words.separators)
        by_text = sparse.csr_array((np.ones(len(texts)), (texts, codes)), shape=(len(distinct), len(vocabulary)))
        if np.bincount(texts, minlength=len(distinct))[shares.indices].sum() <= LIMITS.weighted_words:
            bag = replace(whole, of=words, shares=shares @ by_text)
            yield from _of_shared_values(bag, vocabulary, entities, LIMITS.max_weights[1])
        if len(distinct) > LIMITS.max_weights[0]:
            return
    yield from _of_shared_values(whole, distinct, entities, LIMITS.max_weights[0])


def _of_shared_values(bag: Bag, distinct: pa.Array, entities: np.ndarray, most: int) -> Iterator[Bag]:
    """A value that few entities have would only name them, in the model file too."""
    n = len(entities)
    members = sparse.csr_array((np.ones(n), (entities, np.arange(n))), shape=(entities.max() + 1, n))
    n_entities = np.bincount((members @ bag.shares).indices, minlength=len(distinct))
    commonest = np.argsort(-n_entities, kind="stable")[:most]
    kept = np.sort(commonest[n_entities[commonest] >= LIMITS.entities_per_weight])
    values = [constant_of(value) for value in distinct.take(kept).to_pylist()]
    if len(kept) > 1:
        yield replace(bag, values=values, shares=bag.shares[:, kept])
