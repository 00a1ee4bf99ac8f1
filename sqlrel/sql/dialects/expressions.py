"""How an engine spells values, joins, times and statistics. What has a default here is standard SQL."""

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import reduce
from typing import Self

import numpy as np
from sqlglot import ErrorLevel, exp

from sqlrel.language.functions import ENDS, Statistic
from sqlrel.schema.question import Length
from sqlrel.schema.tables import Column, Schema, Storage, Type
from sqlrel.sql import nodes
from sqlrel.sql.nodes import Node
from sqlrel.sql.printing import printed
from sqlrel.wording.identifiers import MAX_NAME_LENGTH

MICROS_PER_DAY = 86_400_000_000
# The text that every engine is made to read as a number. It has no backslash, which they would escape differently.
NUMBER_PATTERN = "^[[:space:]]*[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?[[:space:]]*$"
TIME_OF_DAY_PATTERN = "^([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?$"
DAY_PATTERN = "[1-9][0-9]{3}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-9])|(0[13-9]|1[0-2])-30|(0[13578]|1[02])-31)"
_CLOCK = "([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?"
MOMENT_PATTERN = f"^{DAY_PATTERN}([T ]{_CLOCK}( ?(Z|UTC|[+-][01][0-9](:?[0-5][0-9])?))?)?$"
_MIDNIGHT = "0000-00-00 00:00:00"

Cleaner = Callable[[Column, Node], Node]


class Expressions(ABC):
    name: str  # sqlglot's, and the one that users give
    title: str
    max_name_length = MAX_NAME_LENGTH
    limits_names = True  # whether longer ones may fail
    max_columns = sys.maxsize  # in one SELECT
    max_stored_columns = sys.maxsize  # in a step whose rows the engine stores
    max_joins = sys.maxsize
    max_steps = sys.maxsize  # in one WITH
    max_case_depth = 100
    max_written_splits = sys.maxsize  # beyond it, trees are stored as arrays and walked
    max_splits_in_step = sys.maxsize  # beyond it, the sum of the trees goes on in another step
    has_arrays = False  # of constants, from which a row can pick one at little cost
    conditional: str | None = None  # its function of a condition and two values, which is shorter than CASE
    max_view_bytes = sys.maxsize  # beyond it, steps become views of their own
    max_table_reads = sys.maxsize  # in a view, if the engine plans a step again for each reader
    # The statistics that the engine lacks, or computes otherwise than Python does.
    two_pass = frozenset({*ENDS, Statistic.MODE, Statistic.MEDIAN, Statistic.VARIANCE, Statistic.SLOPE})
    materialises: bool | None = None  # how to mark a step that several others read; None leaves it to the engine
    rounds_to_even = False
    indexes_by_table = False  # whether it indexes a step only by the keys that come from one of the other tables
    underrates_groups = False  # whether it takes a GROUP BY to give few rows, and so indexes nothing made from them
    shares_rows = True  # whether to read a history once for all its cutoffs, which takes more steps to plan
    correlates = True  # whether a subquery may compare its rows with the outer row in any way
    pushes_keys = False  # whether a filter on a view's key reaches the steps that are grouped by it
    has_moments = True  # whether `read` gives a time as a time, and not as a number
    compares_stored_times = False  # whether a time needs no `read` to be compared, so that its index can be used
    has_structs = False  # whether a struct's fields and a list's items are read as they are, and not as JSON
    is_native = False  # whether users' expressions are written in this dialect, and so need no translation

    def __init__(self, clean: Cleaner = lambda _, stored: stored) -> None:
        """`clean` repeats what was done to a column when it was copied from this kind of database."""
        self._clean = clean

    def text(self, statement: Node, pretty: bool = False) -> str:
        return statement.sql(
            self.name, copy=False, pretty=pretty, max_text_width=sys.maxsize, unsupported_level=ErrorLevel.RAISE
        )

    def quoted(self, name: str, schema: str | None = None) -> str:
        return printed(self, nodes.relation(name, namespace=schema))

    def text_literal(self, text: str | None) -> str:
        return (text and self.string(text)) or self.text(nodes.literal(text))

    def catalog_name(self, name: str) -> str:
        """How the engine lists a name that it was given."""
        return name

    def learned_from(self, schema: Schema) -> Self:
        """The dialect for a model of these tables."""
        return self

    def string(self, text: str) -> str | None:
        """The literal for text that plain quoting would not bring to the engine intact.

        Editors and clients change line ends, so none is written as it is.
        """
        if not re.search("[\r\n]", text):
            return None
        parts = filter(None, re.split("([\r\n])", text))
        return self.text(
            self.concat([nodes.call("chr", nodes.literal(ord(p))) if p in "\r\n" else nodes.literal(p) for p in parts])
        )

    def identifier(self, name: exp.Identifier | exp.Column) -> str | None:
        """The same for a name."""
        return None

    def column_name(self, wanted: str) -> str:
        return wanted

    @abstractmethod
    def parameter(self, number: int) -> Node: ...

    def computed_once(self, query: exp.Select) -> exp.Select:
        """Keeps the engine from copying the query's expressions to every place that reads their columns."""
        return query

    def arranged(self, query: exp.Select) -> exp.Select:
        """A finished query, with its steps in a form that the engine runs safely."""
        return query

    def carried(self, total: Node) -> Node:
        """A sum from the step before, in a form that keeps the engine from making one expression of the two."""
        return total

    def bare(self, name: str) -> Node:
        """A column whose name is a letter and a number, and so needs no quotes."""
        return exp.Var(this=name)

    # Values

    def storage(self, column: Column) -> Storage | None:
        """How this engine holds the column, if the model was learned from it."""
        return column.storage if column.storage and column.storage.dialect == self.name else None

    def cleaned(self, stored: Node, column: Column) -> Node:
        return self._clean(column, stored) if self.storage(column) else stored

    @abstractmethod
    def read(self, stored: Node, column: Column) -> Node:
        """A stored value as it was learned from, in a form that compares and sorts as in DuckDB.

        The other methods take values in this form. Cutoffs are rounded to microseconds, so a time in nanoseconds must
        be too, or it could seem to come before a cutoff that equals it.
        """

    def real(self, number: float) -> Node:
        """A double, in as few characters as the engine allows."""
        plain = nodes.literal(float(number)).this.name
        power = np.format_float_scientific(float(number), trim="-", exp_digits=1)
        return exp.Literal(this=power if len(power) < len(plain) else plain, is_string=False)

    def nth(self, numbers: str, position: Node) -> Node:
        """The double at a position, from 1, among some with commas between them. Only where it `has_arrays`."""
        raise NotImplementedError

    def number(self, node: Node, column: Column) -> Node:
        """A finite double, or NULL."""
        if column.type in (Type.INTEGER, Type.BOOLEAN):
            return nodes.double(node)
        return self.finite(nodes.double(node) if column.type is Type.REAL else self.parse(node, nodes.DOUBLE))

    def finite(self, value: Node) -> Node:
        # Where NaN exists, it is greater than every number.
        return nodes.when(nodes.binary(exp.Abs(this=value), "<=", self.real(sys.float_info.max)), value)

    @abstractmethod
    def parse(self, text: Node, to: str) -> Node:
        """The number that the text spells, or NULL."""

    def rounded(self, value: Node, decimals: int) -> Node:
        """Halves go away from 0."""
        scale = nodes.literal(10**decimals)
        whole = self._nearest_whole(nodes.binary(nodes.double(value), "*", scale))
        return exp.Paren(this=nodes.divide(whole, scale))

    def _nearest_whole(self, value: Node) -> Node:
        if not self.rounds_to_even:
            return nodes.call("round", value)
        size = nodes.call("floor", nodes.binary(exp.Abs(this=value), "+", self.real(0.5)))
        return nodes.binary(nodes.call("sign", value), "*", size)

    def quotient(self, whole: Node, divisor: int) -> Node:
        """Rounded towards 0, and exact, as division of doubles is not."""
        return nodes.cast(exp.IntDiv(this=nodes.operand(whole), expression=nodes.literal(divisor)), exp.DType.BIGINT)

    def category(self, node: Node, column: Column) -> Node:
        """Text or a number that compares exactly."""
        if column.type is Type.BOOLEAN:
            return nodes.case([(node, nodes.literal("true")), (nodes.negate(node), nodes.literal("false"))])
        if column.type is Type.REAL:
            return self.number(node, column)
        return self.as_text(node) if column.type is Type.TEXT else node

    def as_text(self, node: Node) -> Node:
        """Text that compares and sorts by its bytes, whatever the column's collation."""
        return node  # `read` has seen to it

    def try_double(self, node: Node) -> Node:
        """A value of any type as a double, or NULL."""
        raise NotImplementedError  # only an engine that sqlrel learns in needs it

    def hash(self, values: list[Node]) -> Node:
        """A whole number that is the same on every run, though not on every engine."""
        raise NotImplementedError  # only an engine that sqlrel learns in needs it

    def record(self, values: list[Node]) -> Node:
        raise NotImplementedError  # only an engine that sqlrel learns in needs it

    # Text

    def constant(self, value: str | int | float) -> Node:
        """One that compares exactly with a category."""
        return nodes.literal(value)

    @abstractmethod
    def text_length(self, text: Node) -> Node: ...

    def translate(self, text: Node, old: str, new: str) -> Node:
        """Replaces each of some ASCII characters with the one in the same place."""
        return nodes.call("translate", text, nodes.literal(old), nodes.literal(new))

    def replace_each(self, text: Node, pairs: Iterable[tuple[str, str]]) -> Node:
        """For an engine with no `translate`."""
        return reduce(lambda inner, pair: nodes.call("replace", inner, *map(nodes.literal, pair)), pairs, text)

    def concat(self, texts: Sequence[Node]) -> Node:
        """NULL if any is."""
        return exp.Paren(this=reduce(lambda left, right: exp.DPipe(this=left, expression=right), texts))

    @abstractmethod
    def has_part(self, text: Node, part: Node) -> Node: ...

    def may_have_word(self, text: Node, word: str) -> Node | None:
        """A quick test that spares most texts the exact one, where translating them is slow."""
        return None

    def packed(self, values: Sequence[str | int | float]) -> Node | None:
        """A column with these rows, from one literal. It is unreadable, but far quicker to write and parse."""
        return None

    def each_word(self, text: Node) -> Node | None:
        """A column with a row for each different part between spaces, if the engine has one."""
        return None

    # Joins

    def key(self, node: Node, column: Column, other: Column) -> Node:
        """One side of a link, made comparable with the other: text is read as a number where it meets one."""
        if column.type is Type.TEXT and other.type.is_number:
            return self.parse(self.as_text(node), nodes.DECIMAL)
        return node

    def finds(self, stored: Node, column: Column, value: Node, other: Column) -> Node:
        """Whether a stored column equals a value read from `other`, in a form that can use the column's index."""
        return self.links(self.read(stored, column), column, value, other)

    def finds_category(self, stored: Node, column: Column, value: Node, other: Column) -> Node:
        """The same for a value as `category` gives it."""
        if column.type in (Type.TEXT, Type.INTEGER):
            return self.finds(stored, column, value, other)
        return nodes.binary(self.category(self.read(stored, column), column), "=", value)

    def indexed(self, name: Node, column: Column) -> Node:
        """A column as an index must hold it, for `finds` to use that."""
        return name

    def digest(self, text: Node) -> Node | None:
        """A short key that stands for a text, if the engine cannot look up a step's rows by a long one."""
        return None

    def links(self, node: Node, column: Column, value: Node, other: Column) -> Node:
        return nodes.binary(self.key(node, column, other), "=", self.key(value, other, column))

    def search(self, step: Node, on: Node | None) -> exp.Join:
        """An inner join that looks each row up in a step, which has no index of its own."""
        return nodes.join(step, on)

    def group_by(self, leading: Sequence[Node]) -> Sequence[Node]:
        """How to group a SELECT by its first columns."""
        return leading

    def searchable(self, constants: exp.Select, is_text: bool) -> exp.Select:
        """Rows of constants, in a form that the engine can index by their first column for a join."""
        return constants

    def same(self, left: Node, right: Node) -> Node:
        """Equal or both NULL, for two values of one type, in a form that the engine can join by."""
        return nodes.binary(left, "same", right)

    def numbers(self, values: Iterable[int], alias: str) -> Node:
        """A relation whose one column, "column1", holds the values."""
        return self.rows([[nodes.literal(value)] for value in values], alias)

    def rows(self, rows: Sequence[list[Node]], alias: str) -> Node:
        """A relation of constants, whose columns are "column1", "column2" and so on."""
        columns = [nodes.name(f"column{i + 1}") for i in range(len(rows[0]))]
        names = exp.TableAlias(this=nodes.name(alias), columns=columns)
        return exp.Values(expressions=[exp.Tuple(expressions=row) for row in rows], alias=names)

    # Time

    @abstractmethod
    def micros(self, node: Node, type: Type) -> Node:
        """Whole microseconds since 1970 in UTC."""

    @abstractmethod
    def from_micros(self, micros: Node) -> Node: ...

    @abstractmethod
    def first_of_month(self, year: Node, month: Node) -> Node: ...

    @abstractmethod
    def is_time_of_day(self, text: Node) -> Node:
        """With an hour of two digits."""

    def finite_moment(self, node: Node) -> Node:
        return node

    def day_of_micros(self, micros: Node) -> Node:
        day = exp.Floor(this=nodes.divide(micros, nodes.literal(MICROS_PER_DAY)))
        return nodes.cast(day, exp.DType.BIGINT)

    def day(self, node: Node, type: Type) -> Node:
        """Whole days since 1970 in UTC."""
        return self.day_of_micros(self.micros(node, type))

    @abstractmethod
    def calendar(self, part: str, node: Node, type: Type) -> Node: ...

    def stamp(self, type: Type = Type.ZONED) -> Node:
        """The present, as a table of scores holds it."""
        return self.convert(self.now(), Type.ZONED, type)

    def now(self) -> Node:
        """The present, as a zoned timestamp."""
        return exp.CurrentTimestamp()

    def timestamp(self, moment: datetime) -> Node:
        return self.timestamp_of(nodes.literal(moment.isoformat(" ")))

    @abstractmethod
    def timestamp_of(self, text: Node) -> Node:
        """For 2024-01-31, and that with a time of day after a space."""

    @abstractmethod
    def convert(self, node: Node, given: Type, wanted: Type) -> Node:
        """A moment as another type. It goes through UTC, whatever the time zone of the connection that runs it."""

    @abstractmethod
    def shifted(self, node: Node, type: Type, length: Length) -> Node:
        """A moment so much later, as a timestamp in UTC. A day that the month lacks becomes its last."""

    def shown(self, node: Node, type: Type) -> Node:
        """A value as the engine's users would expect it in a result."""
        return node

    # Statistics

    def greatest(self, values: list[Node]) -> Node:
        """Of values that are either all known or all NULL."""
        return nodes.call("greatest", *values)

    def least(self, values: list[Node]) -> Node:
        return nodes.call("least", *values)

    def count_distinct(self, value: Node) -> Node:
        """Over one example's rows, beside many other aggregates."""
        return nodes.count_distinct(value)

    def mode(self, value: Node) -> Node:
        """The commonest value, and of several the lowest."""
        raise NotImplementedError  # unless it is in `two_pass`

    def latest(self, value: Node, recency: Node) -> Node:
        """The value that is not NULL and has the lowest recency."""
        raise NotImplementedError  # unless it is in `two_pass`

    def median(self, value: Node) -> Node:
        raise NotImplementedError  # unless it is in `two_pass`

    def variance(self, value: Node) -> Node:
        return nodes.call("var_samp", nodes.double(value))

    def slope(self, value: Node, time: Node) -> Node:
        return nodes.call("regr_slope", value, time)

    # Nested values

    @abstractmethod
    def parsed_json(self, text: Node) -> Node:
        """The document that the text spells, or NULL. The methods below take and give documents in this form."""

    @abstractmethod
    def as_json(self, value: Node) -> Node:
        """A struct, an array, a map or the engine's own JSON, as a document."""

    def json_text(self, document: Node) -> Node:
        return nodes.cast(document, exp.DType.TEXT)

    @abstractmethod
    def member(self, document: Node, keys: Sequence[str]) -> Node:
        """What one key or more lead to, or NULL."""

    @abstractmethod
    def scalar(self, document: Node) -> Node:
        """The text of a string, a number or a boolean. Anything else gives NULL."""

    @abstractmethod
    def items(self, document: Node, alias: str) -> tuple[Node, exp.Join | None]:
        """Each item of an array, and any join that makes their rows. Anything else has no items."""

    def struct_field(self, struct: Node, name: str) -> Node:
        raise NotImplementedError  # unless it `has_structs`

    def matches(self, text: Node, pattern: str) -> Node:
        return exp.RegexpLike(this=text, expression=nodes.literal(pattern))

    def moment_in(self, text: Node, type: Type) -> Node:
        """ISO 8601 text as a stored date, or timestamp in UTC. Other text gives NULL."""

        def replaced(node: Node, *pairs: str) -> Node:
            return self.replace_each(node, zip(pairs[::2], pairs[1::2], strict=True))

        def start(node: Node, length: int) -> Node:
            return nodes.call("substr", node, nodes.literal(1), nodes.literal(length))

        def without(pattern: str) -> Node:
            return nodes.call("regexp_replace", text, nodes.literal(pattern), nodes.literal(""))

        is_moment = self.matches(text, MOMENT_PATTERN)
        if type is Type.DATE:
            return nodes.when(is_moment, self.convert(self.timestamp_of(start(text, 10)), Type.TIMESTAMP, type))
        zone = without("^[0-9-]{10}([T ][0-9:.]+)? ?")
        length = nodes.binary(self.text_length(text), "-", self.text_length(zone))
        local = nodes.call("rtrim", nodes.call("substr", text, nodes.literal(1), nodes.cast(length, exp.DType.INT)))
        after = nodes.binary(self.text_length(local), "+", nodes.literal(1))
        whole = self.concat([replaced(local, "T", " "), nodes.call("substr", nodes.literal(_MIDNIGHT), after)])
        padded = self.concat([replaced(zone, ":", "", "Z", "", "UTC", "", "+", "0"), nodes.literal("00000")])
        hhmm = nodes.cast(start(padded, 5), exp.DType.BIGINT)
        minutes = nodes.binary(hhmm, "-", nodes.binary(self.quotient(hhmm, 100), "*", nodes.literal(40)))
        micros = self.micros(self.timestamp_of(start(whole, 26)), Type.TIMESTAMP)
        in_utc = nodes.binary(micros, "-", nodes.binary(minutes, "*", nodes.literal(60_000_000)))
        return nodes.when(is_moment, self.from_micros(in_utc))
