"""Chooses the type of a SQLite column from its declaration and from all of its values, which may be of any type."""

import re
from enum import IntFlag, auto

from sqlglot import exp

from sqlrel.errors import SqlrelError, warn
from sqlrel.schema.tables import Cleaning, Column, Table, Type
from sqlrel.sources.cleaning import FALSE_WORDS, TRUE_WORDS, between, is_word, spells_number, starts_with_date
from sqlrel.sources.reader import Hints, Reader, retyped
from sqlrel.sql import nodes
from sqlrel.sql.nodes import Node, binary, call, literal

_MISSING_WORDS = ("", "na", "n/a", "nan", "null", "none", "?", "-", "\\n", "0000-00-00", "0000-00-00 00:00:00")

_UNSUPPORTED = r"^time\b|json|\[\]|interval|^point"
_DECLARED = (
    (r"bool|^bit\b", Type.BOOLEAN),
    (r"datetime|timestamp", Type.TIMESTAMP),
    (r"^date\b", Type.DATE),
    (_UNSUPPORTED, Type.OTHER),
    (r"real|floa|doub|^num|^dec|money", Type.REAL),
    (r"int|serial", Type.INTEGER),
    (r"char|clob|text|string|uuid|guid", Type.TEXT),
)

# The sizes at which a number in a date column can have only one unit: the years 1973 to 2286, or 1600 to 3000.
_UNITS = (
    (Cleaning.UNIX_SECONDS, 1e8, 1e10, "seconds since 1970"),
    (Cleaning.UNIX_MILLISECONDS, 1e11, 1e13, "milliseconds since 1970"),
    (Cleaning.JULIAN_DAYS, 2_305_447, 2_816_788, "Julian days"),
)


class Form(IntFlag):
    """What one stored value looks like."""

    BIT = auto()  # the integer 0 or 1
    INTEGER = auto()
    LONG = auto()  # an integer that a double would round
    REAL = auto()
    BLOB = auto()
    MISSING = auto()  # from here on they are text
    INTEGER_TEXT = auto()
    REAL_TEXT = auto()
    DAY = auto()
    MIDNIGHT = auto()
    TIME = auto()
    TRUTH = auto()
    OTHER_TEXT = auto()


_NUMBERS = Form.BIT | Form.INTEGER | Form.LONG | Form.REAL
_SPELLED_NUMBERS = _NUMBERS | Form.INTEGER_TEXT | Form.REAL_TEXT
_MOMENTS = Form.DAY | Form.MIDNIGHT | Form.TIME


def declared_type(declared: str) -> Type:
    return next((kind for pattern, kind in _DECLARED if re.search(pattern, declared)), Type.OTHER)


def forms_held(stored: Node) -> Node:
    """An aggregate: the forms that occur in a column, as flags."""
    return exp.Sum(this=exp.Distinct(expressions=[_form(stored)]))


def _form(stored: Node) -> Node:
    def flag(form: Form) -> Node:
        return literal(int(form))

    def either(condition: Node, form: Form, otherwise: Form) -> Node:
        return nodes.when(condition, flag(form), flag(otherwise))

    day, moment = call("substr", stored, literal(1), literal(10)), call("julianday", stored)
    # julianday accepts 30 February, and moves it to March.
    is_real_day = binary(call("date", call("julianday", day)), "=", day)
    date = nodes.case(
        [
            (nodes.negate(nodes.coalesce(is_real_day, False)), flag(Form.OTHER_TEXT)),
            (nodes.is_null(moment), flag(Form.OTHER_TEXT)),
            (binary(call("length", stored), "=", literal(10)), flag(Form.DAY)),
        ],
        either(binary(moment, "=", call("julianday", day)), Form.MIDNIGHT, Form.TIME),
    )
    is_whole = binary(stored, "=", nodes.cast(stored, exp.DType.INT))
    text = nodes.case(
        [
            (is_word(stored, _MISSING_WORDS), flag(Form.MISSING)),
            (starts_with_date(stored), date),
            (spells_number(stored), either(is_whole, Form.INTEGER_TEXT, Form.REAL_TEXT)),
        ],
        either(is_word(stored, TRUE_WORDS + FALSE_WORDS), Form.TRUTH, Form.OTHER_TEXT),
    )
    is_short = between(stored, -(2**53), 2**53)
    by_class = {
        "integer": nodes.when(between(stored, 0, 1), flag(Form.BIT), either(is_short, Form.INTEGER, Form.LONG)),
        "real": flag(Form.REAL),
        "text": text,
        "blob": flag(Form.BLOB),
    }
    return exp.Case(this=call("typeof", stored), ifs=[exp.If(this=literal(k), true=v) for k, v in by_class.items()])


def settle_column(reader: Reader, table: Table, column: Column, flags: int, hints: Hints) -> Column:
    """The column with the type and cleaning that read all of its values; Type.OTHER if it is to be left out."""
    held = Form(flags)
    joins = column.name in hints.joining
    parent = hints.parents.get(column.name)
    # A link column is read as its parent is, or '7' would never match 7.
    wanted = Type.INTEGER if column.name in hints.numeric else (parent or column).type
    if Form.BLOB in held:
        return retyped(column, Type.TEXT, Cleaning.HEX) if joins and held == Form.BLOB else _left_out(column)
    if column.name in hints.text or (parent and wanted is Type.TEXT):
        return _as_text(column, held)
    if settled := _by_values(column, held, wanted, joins):
        return settled
    if wanted.is_moment and _only(held, _MOMENTS | _NUMBERS) and (unit := _unit(reader, table, column)):
        return retyped(column, Type.TIMESTAMP, unit)
    if joins and not parent and not wanted.is_moment:
        return _as_text(column, held)
    if column.name in hints.ignored:
        return _left_out(column)
    raise _refusal(reader, table, column, held, wanted)


def _by_values(column: Column, held: Form, wanted: Type, joins: bool) -> Column | None:
    """None where the values do not suit the type wanted."""
    assert column.storage
    declared = column.storage.declared
    if wanted is Type.OTHER and (re.search(_UNSUPPORTED, declared) or (not held and "blob" in declared)):
        return _left_out(column)
    if _only(held, _MOMENTS) and (wanted.is_moment or held & _MOMENTS):
        days = Form.DAY | Form.MIDNIGHT if wanted is Type.DATE else Form.DAY
        is_day = wanted is not Type.TIMESTAMP and _only(held, days)
        return retyped(column, Type.DATE if is_day else Type.TIMESTAMP, Cleaning.ISO_TIME)
    if wanted is Type.TEXT or (wanted is Type.OTHER and not held & _NUMBERS):
        return _as_text(column, held)
    if wanted is Type.BOOLEAN and _only(held, Form.BIT | Form.TRUTH):
        return retyped(column, Type.BOOLEAN, Cleaning.TRUTH)
    if wanted.is_moment or not _only(held, _SPELLED_NUMBERS):
        return None
    if held & (Form.REAL | Form.REAL_TEXT) or (wanted is Type.REAL and not joins and Form.LONG not in held):
        return retyped(column, Type.REAL, Cleaning.NUMBER)
    # A clean key is left bare, so that exported joins can use its index.
    return retyped(column, Type.INTEGER, None if joins and not held & ~_NUMBERS else Cleaning.NUMBER)


def _only(held: Form, forms: Form) -> bool:
    return not held & ~(forms | Form.MISSING)


def _as_text(column: Column, held: Form) -> Column:
    return retyped(column, Type.TEXT, Cleaning.TEXT if held & _NUMBERS else None)


def _left_out(column: Column) -> Column:
    return retyped(column, Type.OTHER, None)


def _unit(reader: Reader, table: Table, column: Column) -> Cleaning | None:
    """The one unit that suits the numbers in a date column."""
    stored = nodes.column("t", column.name)
    size = nodes.when(spells_number(stored), call("abs", nodes.double(stored)))
    tests = {unit.value: exp.Max(this=between(size, low, high)) for unit, low, high, _ in _UNITS}
    found = reader.summarise(table, {"least": exp.Min(this=size), "most": exp.Max(this=size), **tests})
    for unit, low, high, words in _UNITS:
        # Unix times near 1970 are small, so only a value in another unit's range makes those ambiguous.
        rivals = [Cleaning.UNIX_SECONDS] if unit is Cleaning.UNIX_MILLISECONDS else []
        is_mixed = any(found[rival] for rival in rivals) or (unit is Cleaning.JULIAN_DAYS and found["least"] < low)
        if low <= found["most"] <= high and not is_mixed:
            warn(
                f"The numbers in the date column {table.name}.{column.name} are read as {words}. "
                f'If they are not, set numeric = ["{column.name}"] for that table in the schema file.'
            )
            return unit
    return None


def _refusal(reader: Reader, table: Table, column: Column, held: Form, wanted: Type) -> SqlrelError:
    if wanted.is_moment:
        readable, meant = _MOMENTS, "dates, which must look like 2024-12-31 or 2024-12-31 23:59:59"
    elif wanted is Type.BOOLEAN:
        readable, meant = Form.BIT | Form.TRUTH, "true or false"
    else:
        readable, meant = _SPELLED_NUMBERS, "numbers"
    stored = nodes.column("t", column.name)
    odd = exp.In(this=_form(stored), expressions=[literal(int(form)) for form in held & ~readable & ~Form.MISSING])
    # Text sorts after numbers, and is the likelier culprit.
    example = reader.summarise(table, {"value": exp.Max(this=nodes.when(odd, stored))})["value"]
    option, reading = ("numeric", "plain numbers") if _only(held, _SPELLED_NUMBERS) else ("text", "text")
    return SqlrelError(
        f"{table.name}.{column.name} holds {example!r:.60} where there should be {meant}. Correct such values, "
        f'or in the schema file give that table {option} = ["{column.name}"] to read the column as {reading}, '
        f'or ignore = ["{column.name}"] to leave it out.'
    )
