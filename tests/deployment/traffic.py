"""Watches what passes between Python and Spark, beneath sqlrel."""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from unittest import mock

import numpy as np
import pyarrow as pa


@dataclass
class Traffic:
    n_queries: int = 0
    n_rows: int = 0
    largest: int = 0  # the rows of one result
    numbers: list = field(default_factory=list)

    def note(self, result):
        columns = result.columns if isinstance(result, pa.Table) else [pa.array(c) for c in zip(*result, strict=True)]
        self.n_rows += len(result)
        self.largest = max(self.largest, len(result))
        for column in columns:
            if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
                self.numbers.append(np.unique(column.to_numpy(zero_copy_only=False)))

    def n_seen(self, values):
        """How many of these numbers have reached the driver, in any column of any result."""
        return int(np.isin(values, np.concatenate([[], *self.numbers])).sum())


@contextmanager
def watching_traffic():
    from pyspark.sql import SparkSession
    from pyspark.sql.classic.dataframe import DataFrame

    traffic = Traffic()

    def noting(original):
        def method(*arguments, **options):
            traffic.note(result := original(*arguments, **options))
            return result

        return method

    def counting(*arguments, original=SparkSession.sql, **options):
        traffic.n_queries += 1
        return original(*arguments, **options)

    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(SparkSession, "sql", counting))
        for name in ("collect", "toArrow"):
            stack.enter_context(mock.patch.object(DataFrame, name, noting(getattr(DataFrame, name))))
        for name in ("toPandas", "toLocalIterator"):
            stack.enter_context(mock.patch.object(DataFrame, name, side_effect=AssertionError(f"{name} is unwatched")))
        yield traffic
