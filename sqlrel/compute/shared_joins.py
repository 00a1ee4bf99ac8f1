"""Lets several fits on parts of one X share their joins, which do not depend on labels."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sqlrel import budget
from sqlrel.compute.costs import COSTS
from sqlrel.compute.examples import Examples, PartOf, load_examples, take_rows
from sqlrel.compute.joined import KeptJoins
from sqlrel.engines.base import Engine
from sqlrel.task import inputs
from sqlrel.task.frames import with_cutoff


class _Sharing:
    def __init__(self, X: pd.DataFrame | pa.Table) -> None:
        self._X = X
        self._source: tuple[object, ...] = ()
        self._kept = KeptJoins(0)

    def link(self, examples: Examples, engine: Engine) -> Examples:
        version, problem, names = engine.version(), examples.problem, examples.rows.column_names
        # Searches among many examples draw different samples, and some engines cannot tell when their data changes.
        if not len(examples) <= len(self._X) <= COSTS.sharing_examples or version != engine.version():
            return examples
        everyone = inputs.read_x(with_cutoff(problem, self._X), names)
        if not names or set(everyone.column_names) != set(names):
            return examples
        if (positions := _positions(examples.rows, everyone := everyone.select(names))) is None:
            return examples
        if (source := (engine, version, problem, everyone)) != self._source:
            self._source, self._kept = source, KeptJoins(COSTS.kept_joins_memory * budget.memory())
        whole = replace(load_examples(examples.session, problem, everyone), oriented=examples.oriented, kept=self._kept)
        return replace(examples, origin=PartOf(whole, positions))


_sharing: ContextVar[_Sharing | None] = ContextVar("sharing", default=None)


@contextmanager
def shared_joins(X: Any) -> Iterator[None]:
    """Within the block, fits on rows of `X` reuse one another's joins, as those of a cross-validation can.

    Each still learns the model that it would alone. The rows are dropped when the block ends or the data changes.
    """
    token = _sharing.set(_Sharing(inputs.as_table(X)))
    try:
        yield
    finally:
        _sharing.reset(token)


@contextmanager
def sharing_unless_begun(X: Any) -> Iterator[None]:
    """For several fits that may be part of a larger job, which shares its joins already."""
    with nullcontext() if _sharing.get() else shared_joins(X):
        yield


def with_shared_joins(examples: Examples, engine: Engine) -> Examples:
    return sharing.link(examples, engine) if (sharing := _sharing.get()) else examples


def _positions(part: pa.Table, whole: pa.Table) -> np.ndarray | None:
    """Of rows that equal the part's, if all are there."""
    if any(pa.types.is_nested(each) for each in whole.schema.types):
        return None
    wanted, known = (pd.util.hash_pandas_object(each.to_pandas(), index=False).to_numpy() for each in (part, whole))
    order = np.argsort(known, kind="stable")
    positions = order[np.searchsorted(known, wanted, sorter=order).clip(max=len(order) - 1)]
    return positions if take_rows(whole, positions).equals(part) else None
