"""Rewrites delimited text whose delimiter or escapes, as the schema file gives them, a CSV parser cannot take."""

import re

from sqlrel.schema.file import TableSettings

BLANKS = " "  # as a delimiter, any run of spaces and tabs

_STAND_IN = "\x1f"
_ESCAPED = re.compile(r'\\(["\\\n])')
_QUOTED = r'"(?:[^"\n]|"")*"'


def parsed_delimiter(settings: TableSettings) -> str | None:
    """What separates the fields after `rewritten`, if the schema file says."""
    given = settings.delimiter
    return _STAND_IN if given and (given == BLANKS or len(given.encode()) > 1) else given


def rewritten(lines: str, settings: TableSettings) -> str:
    if settings.escape == "\\":
        lines = _ESCAPED.sub(lambda found: '""' if found[1] == '"' else found[1], lines)
    if not settings.delimiter or parsed_delimiter(settings) == settings.delimiter:
        return lines
    gap = re.escape(settings.delimiter)
    if settings.delimiter == BLANKS:
        gap, lines = r"[ \t]+", re.sub(r"(?m)^[ \t]+|[ \t]+$", "", lines)
    field_start = re.compile(f"(?m)^{_QUOTED}|({gap})({_QUOTED})?")
    return field_start.sub(lambda found: _STAND_IN + (found[2] or "") if found[1] else found[0], lines)
