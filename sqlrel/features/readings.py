"""What a search reads from text columns, and which columns may get a weight per value."""

from collections.abc import Iterable

import pyarrow as pa

from sqlrel.features.texts import TextUse, use_of
from sqlrel.language.paths import column_of, end_of, is_category
from sqlrel.language.refinement import references
from sqlrel.language.terms import Field, Path, Value
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Type


class Readings:
    """A column is judged by the first of its values that the search sees, which the likeliest path gives."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._seen: dict[tuple[str, str], tuple[int, TextUse]] = {}

    def note(self, path: Path, field: Field, distinct: pa.Array) -> None:
        if (column := self._column(path, field)) not in self._seen and len(distinct):
            self._seen[column] = len(distinct), use_of(distinct)

    def of(self, path: Path, value: Value) -> list[Value]:
        seen = self._seen.get(self._column(path, value)) if isinstance(value, Field) and len(value.via) < 2 else None
        return seen[1].readings(value) if seen and isinstance(value, Field) else []

    def reads(self, column: tuple[str, str]) -> bool:
        """Whether anything is read from this table's column but its whole value."""
        return column in self._seen and self._seen[column][1] != TextUse()

    def weighable(self, path: Path, values: Iterable[Value], fewest: int) -> list[Field]:
        """The links of the row at the path's end, and those of its values that are of so many categories."""
        problem, table = self._problem, end_of(self._problem, path).name
        links = [field for field, _ in references(problem, path) if not (path and field.via)]
        links = [field for field in links if column_of(problem, table, field).type in (Type.INTEGER, Type.TEXT)]
        fields = (value for value in values if isinstance(value, Field))
        many = [field for field in fields if self._seen.get(self._column(path, field), (0,))[0] >= fewest]
        return [field for field in dict.fromkeys([*many, *links]) if is_category(problem, table, field)]

    def _column(self, path: Path, field: Field) -> tuple[str, str]:
        return end_of(self._problem, path + field.via).name, field.column
