"""Reads a database through a connection that the user has opened. Each engine has one module here."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from sqlrel.errors import SqlrelError
from sqlrel.sources.warehouses.base import OpenReader


def reader_for(connection: Any, dialect: object) -> OpenReader:
    for module in iter_modules(__path__, f"{__name__}."):
        import_module(module.name)
    readers = {each.dialect: each for each in OpenReader.__subclasses__() if hasattr(each, "dialect")}
    if not isinstance(dialect, str) or dialect not in readers:
        raise SqlrelError(
            f"An open connection needs dialect= one of {', '.join(map(repr, sorted(readers)))}"
            f"{'' if dialect is None else f', not {dialect!r}'}. For another engine, give its URL or file."
        )
    return readers[dialect](connection)
