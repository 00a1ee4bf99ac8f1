"""What the rest of sqlrel needs of `dialects`."""

import importlib
import inspect
import pkgutil

from sqlrel.sql import dialects
from sqlrel.sql.dialects.base import Dialect
from sqlrel.sql.dialects.duckdb import Duckdb
from sqlrel.sql.dialects.expressions import MICROS_PER_DAY, NUMBER_PATTERN, Cleaner
from sqlrel.sql.dialects.objects import MARK

__all__ = ["DUCKDB", "MARK", "MICROS_PER_DAY", "NUMBER_PATTERN", "Dialect", "all_dialects"]

DUCKDB: Dialect = Duckdb()


def all_dialects(clean: Cleaner) -> dict[str, Dialect]:
    """By name, one of each class in `dialects` that is not abstract."""
    found = {DUCKDB.name: DUCKDB}
    for module in pkgutil.iter_modules(dialects.__path__, f"{dialects.__name__}."):
        for _, kind in inspect.getmembers(importlib.import_module(module.name), inspect.isclass):
            if issubclass(kind, Dialect) and not inspect.isabstract(kind):
                found.setdefault(kind.name, kind(clean))
    return found
