"""Writes settings as the text of a schema file."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

from sqlrel.schema.file import FORMAT_VERSION, Delay, SchemaFile, TableSettings, TaskSettings
from sqlrel.toml_text import toml_key, toml_text

# Comments by table and option. Those on an option that is not set stand where it would.
Comments = Mapping[tuple[str, str], Sequence[str]]

_UNITS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
_OFTEN_ONE = ("key", "columns", "to_columns", "versions_of")
_TASK_TEMPLATE = ['# table = "TABLE"', '# target = "COLUMN or SQL expression"', '# cutoff = "COLUMN"']


def schema_file_text(file: SchemaFile, heading: Sequence[str], comments: Comments) -> str:
    lines = [*map(_comment, heading), f"format_version = {FORMAT_VERSION}", "", "[task]"]
    if file.task == TaskSettings():
        lines += _TASK_TEMPLATE
    lines += [_assignment(option, value) for option, value in _options(file.task).items()]
    for name, settings in file.tables.items():
        lines += ["", f"[tables.{toml_key(name)}]"]
        options = _options(settings)
        for option in (field.name for field in fields(TableSettings)):
            lines += map(_comment, comments.get((name, option), ()))
            if option in options:
                lines.append(_assignment(option, options[option]))
    return "\n".join(lines) + "\n"


def _options(settings: Any) -> dict[str, Any]:
    """The fields that differ from their defaults."""
    options = {}
    for field in fields(settings):
        default = field.default if field.default_factory is MISSING else field.default_factory()
        if (value := getattr(settings, field.name)) != default:
            options[field.name] = value
    return options


def _assignment(option: str, value: Any) -> str:
    if option == "links" and len(value) > 1:
        return "links = [\n" + "".join(f"    {_value(link)},\n" for link in value) + "]"
    return f"{option} = {_value(value, stays_list=option not in _OFTEN_ONE)}"


def _value(value: Any, stays_list: bool = True) -> str:
    if isinstance(value, tuple):
        items = [_value(item) for item in value]
        return items[0] if len(items) == 1 and not stays_list else f"[{', '.join(items)}]"
    if isinstance(value, Delay):
        return f"{{ after = {_delay(value)} }}"
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{toml_key(key)} = {_value(entry)}" for key, entry in value.items()) + " }"
    if is_dataclass(value):
        return "{ " + ", ".join(_assignment(option, entry) for option, entry in _options(value).items()) + " }"
    return toml_text(value)


def _delay(delay: Delay) -> str:
    if not delay.has_unit:
        return repr(delay.amount)
    unit = next((unit for unit, seconds in _UNITS.items() if delay.amount % seconds == 0), "seconds")
    return '"' + f"{delay.amount / _UNITS[unit]:.12f}".rstrip("0").rstrip(".") + f' {unit}"'


def _comment(text: str) -> str:
    return f"# {_printable(text)}".rstrip()


def _printable(text: str) -> str:
    return "".join(
        c if c.isprintable() else f"\\u{ord(c):04x}" if ord(c) < 0x10000 else f"\\U{ord(c):08x}" for c in text
    )
