"""A table under construction. Rows are checked as they arrive, while their file and line are still known."""

import math
from collections.abc import Callable, Mapping
from datetime import date, datetime
from typing import Any

from loaders.rawfile import Place


def _integer(value: Any) -> int:
    number = int(value)
    if (not isinstance(value, str) and number != value) or abs(number) >= 2**63:
        raise ValueError
    return number


def _double(value: Any) -> float:
    number = float(value)
    if not math.isfinite(number):
        raise ValueError
    return number


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError
    return value


_TYPES: dict[str, tuple[Callable[[Any], Any], str]] = {
    "BIGINT": (_integer, "a whole number"),
    "INTEGER": (_integer, "a whole number"),
    "DOUBLE": (_double, "a number"),
    "VARCHAR": (_text, "text"),
    "BOOLEAN": (bool, "true or false"),
    "DATE": (lambda value: date.fromisoformat(str(value)), "a date (YYYY-MM-DD)"),
    "TIMESTAMP": (lambda value: datetime.fromisoformat(str(value)), "a date and time (YYYY-MM-DD HH:MM:SS)"),
}


class Table:
    def __init__(self, name: str, columns: str, key: str = "", links: Mapping[str, "Table"] | None = None) -> None:
        """`columns` reads "id BIGINT, note VARCHAR?", where ? allows NULL. `links` maps a column to its parent."""
        declared = dict(column.split() for column in columns.split(","))
        self.name = name
        self.types = {column: kind.rstrip("?") for column, kind in declared.items()}
        self.nullable = {column for column, kind in declared.items() if kind.endswith("?")}
        self.key = key.replace(",", " ").split()
        self.links = links or {}
        self.columns: dict[str, list[Any]] = {column: [] for column in declared}
        self._keys: set[tuple[Any, ...]] = set()

    def __contains__(self, key: object) -> bool:
        return (key,) in self._keys

    def add(self, place: Place, *values: object) -> dict[str, Any]:
        """Append a row, and return it with each value in its column's type."""
        row = {column: self.convert(place, column, value) for column, value in zip(self.types, values, strict=True)}
        for column, parent in self.links.items():
            if row[column] not in parent:
                raise place.error(f"{column} {row[column]!r} matches no row of {parent.name}")
        if self.key:
            key = tuple(row[column] for column in self.key)
            if key in self._keys:
                raise place.error(f"a second row of {self.name} has the key {', '.join(map(str, key))}")
            self._keys.add(key)
        for column, value in row.items():
            self.columns[column].append(value)
        return row

    def convert(self, place: Place, column: str, value: object) -> Any:
        if value is None:
            if column not in self.nullable:
                raise place.error(f"{column} is missing")
            return None
        parse, wanted = _TYPES[self.types[column]]
        try:
            return parse(value)
        except (TypeError, ValueError, OverflowError):
            raise place.error(f"{column} must be {wanted}, found {value!r:.60}") from None
