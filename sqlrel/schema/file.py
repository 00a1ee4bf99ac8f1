"""Reads a schema file into plain settings, without yet comparing them with a database."""

import math
import re
import reprlib
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from sqlrel.errors import SqlrelError, suggest
from sqlrel.files import PathLike, read_text
from sqlrel.schema.question import SECONDS, read_length
from sqlrel.schema.tables import Constant, TimeUnit

FORMAT_VERSION = 1
EXCEL_DAYS = "excel"  # in place of a date format: the day numbers that spreadsheets store
_BRIEF = reprlib.Repr()
_BRIEF.maxlevel, _BRIEF.maxstring = 2, 80


@dataclass(frozen=True)
class Delay:
    amount: float
    has_unit: bool  # with a unit the amount is in seconds; without, in the time column's own unit


@dataclass(frozen=True)
class LinkSettings:
    columns: tuple[str, ...]
    to: str
    to_columns: tuple[str, ...] | None = None
    at_cutoff: bool = False
    where: Mapping[str, Constant] = field(default_factory=dict)  # a polymorphic link's type column, and its value


@dataclass(frozen=True)
class TableSettings:
    implied_by: str | None = None
    key: tuple[str, ...] | None = None
    time: str | tuple[str, ...] | bool | None = None
    time_units: Mapping[str, TimeUnit] = field(default_factory=dict)
    versions_of: tuple[str, ...] = ()
    valid_from: str | None = None
    valid_to: str | None = None
    links: tuple[LinkSettings, ...] | None = None
    categorical: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    free_text: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    symmetric: tuple[str, ...] = ()
    late: Mapping[str, str | Delay] = field(default_factory=dict)
    planned: tuple[str, ...] = ()
    trusted: tuple[str, ...] = ()
    derived: Mapping[str, str] = field(default_factory=dict)
    missing: tuple[Constant, ...] | Mapping[str, tuple[Constant, ...]] = ()
    skip: bool = False
    # How to read a text file or a sheet.
    header_row: int | None = None  # False if there is none
    encoding: str | None = None
    delimiter: str | None = None
    escape: str | None = None
    decimal: str | None = None
    dates: Mapping[str, str] = field(default_factory=dict)
    text: tuple[str, ...] = ()

    def missing_in(self, column: str) -> tuple[Constant, ...]:
        """The values that mean missing in this column."""
        if isinstance(self.missing, tuple):
            return self.missing
        return next((words for name, words in self.missing.items() if name.casefold() == column.casefold()), ())


@dataclass(frozen=True)
class TaskSettings:
    table: str | None = None
    target: str | None = None
    cutoff: str | bool | None = None
    inclusive: bool | None = None
    outcome: tuple[str, ...] | None = None
    horizon: Any = None
    where: str | None = None
    lookback: Any = None
    every: Any = None
    cutoffs: Any = None
    new_only: bool | None = None
    items: str | None = None
    features: Any = None
    # What an estimator's options default to.
    exclude: Any = None
    monotone: Any = None
    effort: str | None = None


@dataclass(frozen=True)
class SchemaFile:
    name: str = "the schema"
    task: TaskSettings = TaskSettings()
    tables: Mapping[str, TableSettings] = field(default_factory=dict)

    @property
    def skipped(self) -> set[str]:
        """The case-folded names of the tables to leave out."""
        return {name.casefold() for name, settings in self.tables.items() if settings.skip}

    @property
    def implied(self) -> set[str]:
        """The case-folded names of the tables that the database does not hold."""
        return {name.casefold() for name, settings in self.tables.items() if settings.implied_by}


Reader = Callable[[Any, str], Any]


def leaving_out(file: SchemaFile, table: str | None, columns: Iterable[str], tables: Iterable[str]) -> SchemaFile:
    """With more columns ignored and tables skipped. A column that is named without a table is of `table`."""
    entries = dict(file.tables)

    def entry_of(name: str) -> tuple[str, TableSettings]:
        name = next((each for each in entries if each.casefold() == name.casefold()), name)
        return name, entries.get(name, TableSettings())

    for text in columns:
        owner, _, column = text.rpartition(".")
        if not (owner := owner or table or file.task.table or ""):
            raise SqlrelError(f"To ignore {text}, name its table too, as in --ignore TABLE.{text} (ignore=).")
        name, entry = entry_of(owner)
        entries[name] = replace(entry, ignore=(*entry.ignore, column))
    for name, entry in map(entry_of, tables):
        if name.casefold() == (table or file.task.table or "").casefold():
            raise SqlrelError(f"To skip {name} would leave out the examples. Name another table (--table).")
        entries[name] = replace(entry, skip=True)
    if entries == file.tables:
        return file
    return replace(file, tables=entries, name=f"{file.name}, " * (file != SchemaFile()) + "ignore or skip")


def read_schema_file(schema: PathLike | Mapping[str, Any] | None) -> SchemaFile:
    """From a schema file, or from a dict with the same sections."""
    if schema is None:
        return SchemaFile()
    name, document = ("the schema", schema) if isinstance(schema, Mapping) else (str(schema), _read_toml(schema))
    try:
        found = _section(document, "", {"format_version": _version, "task": _task, "tables": _tables})
    except SqlrelError as error:
        raise SqlrelError(f"{name}: {error}") from None
    return SchemaFile(name, found.get("task", TaskSettings()), found.get("tables", {}))


def _read_toml(path: PathLike) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, "schema file"))
    except tomllib.TOMLDecodeError as error:
        raise SqlrelError(f'{path} is not valid TOML: {error}. Text needs straight quotes: key = "id".') from None
    except RecursionError:
        raise SqlrelError(f"{path} is nested too deeply to be a schema file. Check its brackets.") from None


def _section(value: Any, where: str, readers: Mapping[str, Reader], required: tuple[str, ...] = ()) -> dict[str, Any]:
    entries = _mapping(value, where)
    for option in entries:
        if option not in readers:
            raise SqlrelError(f"{where or 'the top level'} has no option {option!r}; {suggest(option, readers)}")
    for option in required:
        if option not in entries:
            raise SqlrelError(f"{where} needs {option} = ...")
    return {option: readers[option](entry, f"{where}.{option}".lstrip(".")) for option, entry in entries.items()}


def _expect(holds: object, value: Any, where: str, wanted: str) -> Any:
    if not holds:
        raise SqlrelError(f"{where} must be {wanted}, not {_BRIEF.repr(value)}.")
    return value


def _reader(wanted: str, holds: Callable[[Any], object]) -> Reader:
    """For a value that is taken as it is."""
    return lambda value, where: _expect(holds(value), value, where, wanted)


_mapping = _reader(
    "a table of options", lambda value: isinstance(value, Mapping) and all(type(k) is str for k in value)
)
_text = _reader("text in quotes", lambda value: isinstance(value, str) and value.strip())
_flag = _reader("true or false", lambda value: isinstance(value, bool))
_name_or_false = _reader("a column name or false", lambda value: isinstance(value, str) or value is False)
_sign = _reader("1 or -1", lambda value: value is not True and value in (1, -1))
_decimal = _reader('"." or ","', lambda value: value in (".", ","))
_escape = _reader("a backslash or a double quote", lambda value: value in ("\\", '"'))
_delimiter = _reader(
    'text with no quote or line break, such as "|" or "\\t"',
    lambda value: isinstance(value, str) and value and not set(value) & set('"\r\n'),
)
_header_row = _reader("a row's number, counted from 1, or false", lambda n: n is False or (type(n) is int and n >= 1))
_version = _reader(
    f"{FORMAT_VERSION} (a higher one needs a newer sqlrel)", lambda value: value is not True and value == FORMAT_VERSION
)


def _names(value: Any, where: str) -> tuple[str, ...]:
    names = value if isinstance(value, list | tuple) else [value]
    _expect(all(isinstance(name, str) for name in names), value, where, "a column name or a list of them")
    _expect(len(set(names)) == len(names), value, where, "a list without repeats")
    return tuple(names)


def _time(value: Any, where: str) -> str | tuple[str, ...] | bool:
    if value is False:
        return False
    _expect(
        value and isinstance(value, str | list | tuple), value, where, "a column name, a list of its parts, or false"
    )
    names = _names(value, where)
    return names if names[1:] else names[0]


def _by_column(reader: Reader, example: str) -> Reader:
    def read(value: Any, where: str) -> dict[str, Any]:
        _expect(isinstance(value, Mapping), value, where, f"columns with their values, such as {{ {example} }}")
        return {column: reader(entry, f"{where}.{column}") for column, entry in value.items()}

    return read


def _unit(value: Any, where: str) -> TimeUnit:
    _expect(str(value).lower() in list(TimeUnit), value, where, " or ".join(f'"{unit}"' for unit in TimeUnit))
    return TimeUnit(value.lower())


def _words(value: Any, where: str) -> tuple[Constant, ...]:
    listed = value if isinstance(value, list | tuple) else [value]
    words = tuple(each.isoformat() if isinstance(each, date) else each for each in listed)
    holds = all(type(each) in (str, int) or (type(each) is float and math.isfinite(each)) for each in words)
    _expect(holds, value, where, 'a list of words or numbers, such as ["n/a", -999]')
    return words


def _missing(value: Any, where: str) -> Any:
    return (_by_column(_words, "") if isinstance(value, Mapping) else _words)(value, where)


def _link_type(value: Any, where: str) -> dict[str, Constant]:
    holds = isinstance(value, Mapping) and [type(each) for each in value.values()] in ([str], [int])
    return _expect(holds, value, where, 'one column with its value, such as { owner_type = "User" }')


def _delay(value: Any, where: str) -> Delay:
    if type(value) in (int, float) and 0 <= value < math.inf:
        return Delay(float(value), has_unit=False)
    match = re.fullmatch(rf"\s*(\d+(?:\.\d+)?)\s*({'|'.join(SECONDS)})s?\s*", str(value).lower())
    _expect(match, value, where, 'a length in seconds, minutes, hours, days or weeks, such as "7 days"')
    assert match is not None
    return Delay(float(match[1]) * SECONDS[match[2]], has_unit=True)


def _late(value: Any, where: str) -> dict[str, str | Delay]:
    return {
        column: entry
        if isinstance(entry, str)
        else _section(entry, f"{where}.{column}", {"after": _delay}, ("after",))["after"]
        for column, entry in _mapping(value, where).items()
    }


def _links(value: Any, where: str) -> tuple[LinkSettings, ...]:
    _expect(
        isinstance(value, list | tuple), value, where, 'a list, such as [{ columns = "account_id", to = "account" }]'
    )
    readers: dict[str, Reader] = {"columns": _names, "to": _text, "to_columns": _names, "at_cutoff": _flag}
    readers["where"] = _link_type
    links = tuple(LinkSettings(**_section(entry, where, readers, ("columns", "to"))) for entry in value)
    _expect(all(link.columns for link in links), [], f"{where}.columns", "at least one column")
    return links


def _encoding(value: Any, where: str) -> str:
    name = _text(value, where)
    try:
        "a".encode(name)
    except (LookupError, UnicodeError):
        _expect(False, value, where, 'the name of an encoding, such as "cp1250"')
    return value


def _dates(value: Any, where: str) -> dict[str, str]:
    _expect(isinstance(value, Mapping), value, where, 'columns with their formats, such as { day = "%d/%m/%Y" }')
    for column, form in value.items():
        holds = form == EXCEL_DAYS or (isinstance(form, str) and re.search("%-?[Yy]", form) is not None)
        if form == "%s" or form in list(TimeUnit):
            unit = "seconds" if form == "%s" else form
            raise SqlrelError(f'{where} is for text. For numbers write time_units = {{ "{column}" = "{unit}" }}.')
        _expect(holds, form, f"{where}.{column}", f'a format with a year, such as "%d/%m/%Y", or "{EXCEL_DAYS}"')
        lone_minute = "%M" in form and not re.search("%-?[HI]", form)
        _expect(not lone_minute, form, f"{where}.{column}", "a format in which %m is the month and %M the minute")
    return value


def _tables(value: Any, where: str) -> dict[str, TableSettings]:
    readers: dict[str, Reader] = {
        **dict.fromkeys(("key", "categorical", "numeric", "ignore", "symmetric", "planned", "text"), _names),
        **dict.fromkeys(("free_text", "versions_of", "trusted"), _names),
        **dict.fromkeys(("implied_by", "valid_from", "valid_to"), _text),
        "time": _time,
        "time_units": _by_column(_unit, 'sent = "seconds"'),
        "derived": _by_column(_text, 'total = "price * quantity"'),
        "missing": _missing,
        "links": _links,
        "late": _late,
        "skip": _flag,
        "header_row": _header_row,
        "encoding": _encoding,
        "delimiter": _delimiter,
        "escape": _escape,
        "decimal": _decimal,
        "dates": _dates,
    }
    tables: dict[str, TableSettings] = {}
    for name, entry in _mapping(value, where).items():
        for part, inner in _mapping(entry, f"{where}.{name}").items():
            if part not in readers and isinstance(inner, dict) and readers.keys() & inner.keys():
                raise SqlrelError(f'A table name with a dot needs quotes: [{where}."{name}.{part}"].')
        tables[name] = settings = TableSettings(**_section(entry, f"{where}.{name}", readers))
        listed = [{column.casefold() for column in columns} for columns in (settings.text, settings.numeric)]
        if both := {column.casefold() for column in settings.dates} & (listed[0] | listed[1]):
            raise SqlrelError(f"{where}.{name} lists {min(both)!r} under dates and under text or numeric; keep one.")
    return tables


def _length(value: Any, where: str) -> Any:
    read_length(where, value)
    return value


def _cutoffs(value: Any, where: str) -> tuple[Any, ...]:
    _expect(isinstance(value, list | tuple) and value, value, where, 'a list, such as ["2024-01-01", "2024-02-01"]')
    return tuple(each.isoformat() if isinstance(each, date) else each for each in value)


def _task(value: Any, where: str) -> TaskSettings:
    readers = {"table": _text, "target": _text, "cutoff": _name_or_false, "inclusive": _flag, "outcome": _names}
    readers |= {"where": _text, "cutoffs": _cutoffs, **dict.fromkeys(("horizon", "lookback", "every"), _length)}
    readers |= {"new_only": _flag, "items": _text, "features": _by_column(_text, 'orders = "count(orders.*)"')}
    readers |= {"exclude": _names, "monotone": _by_column(_sign, "price = -1"), "effort": _text}
    return TaskSettings(**_section(value, where, readers))
