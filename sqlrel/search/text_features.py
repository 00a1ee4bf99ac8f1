"""What a search reads from text columns, and which columns may get a weight per value."""

from collections.abc import Iterable

import pyarrow as pa

from sqlrel.language.paths import column_of, end_of, is_category
from sqlrel.language.refinement import references
from sqlrel.language.terms import Field, Path, TextLength, Value
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Type
from sqlrel.search.texts import TextUse, use_of


class Readings:
    """A column is judged by the values that a path shows, and again if a later path shows far more."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._seen: dict[tuple[str, str], tuple[int, TextUse]] = {}

    def note(self, path: Path, field: Field, distinct: pa.Array) -> None:
        if len(distinct) > 2 * self._seen.get(column := self._column(path, field), (0,))[0]:
            self._seen[column] = len(distinct), use_of(distinct)

    def of(self, path: Path, value: Value) -> list[Value]:
        if not isinstance(value, Field) or not (seen := self._seen.get(self._column(path, value))):
            return []
        is_far = bool(path and value.via)
        return [each for each in seen[1].readings(value) if not (is_far and isinstance(each, TextLength))]

    def reads(self, column: tuple[str, str]) -> bool:
        """Whether anything is read from this table's column but its whole value."""
        return column in self._seen and self._seen[column][1] != TextUse()

    def weighable(self, path: Path, values: Iterable[Value], fewest: int) -> list[Field]:
        """The links of the row at the path's end, and those of its values that are of so many categories."""
        problem, table = self._problem, end_of(self._problem, path).name
        # Over many rows, parents with a time of their own are mostly events, which will not recur.
        recurs = {table.name for table in problem.schema.tables if not (table.time and problem.cutoff)}
        links = [field for field, (to, *_) in references(problem, path) if not path or (not field.via and to in recurs)]
        links = [field for field in links if column_of(problem, table, field).type in (Type.INTEGER, Type.TEXT)]
        fields = (value for value in values if isinstance(value, Field))
        many = [field for field in fields if self._seen.get(self._column(path, field), (0,))[0] >= fewest]
        return [field for field in dict.fromkeys([*many, *links]) if is_category(problem, table, field)]

    def _column(self, path: Path, field: Field) -> tuple[str, str]:
        return end_of(self._problem, path + field.via).name, field.column
