"""Reads a column of text as numbers."""

import re
from collections import Counter

from sqlglot import exp

from sqlrel.errors import warn
from sqlrel.sources.tabular.values import Reading, Values, matches, substitute, try_cast
from sqlrel.sql import nodes
from sqlrel.sql.nodes import Node
from sqlrel.toml_text import toml_text

MARKS = (".", ",")

_MINUS = "\\-\u2212"
_SPACES = " \u00a0\u202f"
_GROUPING = f"{_SPACES}'\u2019"
_CURRENCY = "$€£¥₹₽₩"
_SMALL_INTEGER = r"-?(?:0|[1-9]\d{0,17})"
# Zip codes, padded keys, phone numbers and codes such as 12E3 would lose their identity as numbers.
_CODE = r"0\d+|\+\d{8,}|\d+E\d+"
_UNIT = re.compile(rf"[{_CURRENCY}]|%|(?<=\d[{_SPACES}])(?:[^\W\d]|[°/])+$")


def number_readings(values: Values, marks: tuple[str, ...], forced: bool) -> list[Reading]:
    """The readings that fit every value. If `forced`, values that are no numbers become missing instead."""
    unit = _unit(values)
    codes_or_numbers = "|".join([_CODE, *(_pattern(mark, unit) for mark in MARKS)])
    if not (forced or values.mostly(codes_or_numbers)):
        return []
    if values.first_unlike(_SMALL_INTEGER) is None:
        return [Reading(nodes.when(matches(values.text, _SMALL_INTEGER), try_cast(values.text, exp.DType.BIGINT)))]
    if not forced and (code := values.first(matches(values.text, _CODE))):
        if values.first(matches(values.text, r"-?\d+[.,]\d+")):
            _warn_of_text(values, f"{code!r} looks like a code")
        return _as_digits(values)
    spellings = {mark: standard_spelling(values.text, mark, unit) for mark in MARKS}
    is_number = nodes.any_of(map(nodes.is_known, spellings.values())) if forced else None
    misfits = {mark: values.first(nodes.all_of([nodes.is_null(spellings[mark]), is_number])) for mark in marks}
    fitting = [mark for mark in marks if misfits[mark] is None]
    if not fitting:
        reason = _misfit_reason(misfits)
        if forced:
            raise values.target.refusal(f"{values.name} is listed under numeric, but {reason}. Correct the file.")
        _warn_of_text(values, reason)
        return []
    agree = len(fitting) == 2 and values.first(nodes.binary(spellings["."], "<>", spellings[","])) is None
    readings = []
    for mark in fitting[:1] if agree else fitting:
        # pandas writes whole numbers as 12.0 wherever one is missing.
        is_whole = values.first(nodes.negate(matches(spellings[mark], r"-?\d+(?:\.0)?"))) is None
        value = try_cast(spellings[mark], exp.DType.BIGINT if is_whole else exp.DType.DOUBLE)
        if is_whole and values.first(nodes.all_of([nodes.is_null(value), nodes.is_known(spellings[mark])])):
            if not forced:  # beyond 64 bits they are keys, which a double would merge
                return _as_digits(values)
            value = nodes.try_double(spellings[mark])
        readings.append(Reading(value, None if agree else mark))
    return readings


def _as_digits(values: Values) -> list[Reading]:
    """Among codes made of digits, as among numbers, NA is no value."""
    if values.first_unlike(r"\d+") is not None:
        return []
    return [Reading(nodes.when(matches(values.text, r"\d+"), values.text))]


def standard_spelling(text: Node, mark: str, unit: str = "") -> Node:
    """The number as SQL spells it, or NULL if the text is not a number with that decimal mark and unit."""
    digits = nodes.call("regexp_extract", text, nodes.literal(_magnitude(mark)))
    digits = substitute(digits, f"[{_GROUPING}{_other(mark)}]", "")
    digits = nodes.call("replace", digits, nodes.literal(","), nodes.literal("."))
    is_negative = matches(text, rf"\D*[({_MINUS}].*|.*[{_MINUS}]\D*")
    signed = nodes.call("concat", nodes.when(is_negative, nodes.literal("-")), digits)
    plain = [] if unit else [(matches(text, r"-?\d+(?:\.\d+)?" if mark == "." else r"-?\d+"), text)]  # for speed
    return nodes.case([*plain, (matches(text, _pattern(mark, unit)), signed)])


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def _magnitude(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{_GROUPING}{_other(mark)}]\d{{3}})+"
    lakhs = r"[1-9]\d?(?:,\d\d)+,\d{3}|" if mark == "." else ""
    return rf"(?:(?:{lakhs}{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"


def _pattern(mark: str, unit: str) -> str:
    number = _magnitude(mark)
    signed = rf"(?:[{_MINUS}+]?{number}|{number}[{_MINUS}]|\({number}\))"
    if not unit:
        return signed
    unit, gap = re.escape(unit), f"[{_SPACES}]*"
    amount = f"(?:{unit}{gap}{number}|{number}{gap}{unit})"
    return rf"(?:{unit}{gap}{signed}|{signed}{gap}{unit}|[{_MINUS}+]{amount}|\({amount}\))"


def _unit(values: Values) -> str:
    """The usual unit, which all values must then carry: 5 kg and 5 g are not the same number."""
    units = Counter(found[0] if (found := _UNIT.search(text)) else "" for text in values.sample)
    return max(units, key=units.__getitem__, default="")


def _misfit_reason(misfits: dict[str, str | None]) -> str:
    """`misfits` has, for each decimal mark, a value that it does not fit."""
    for text in misfits.values():
        if not re.fullmatch(r"[-\d.,]+", text or ""):
            return f"{text!r} is not a number"
    return " and ".join(f"{text!r} is not a number with decimal mark {mark!r}" for mark, text in misfits.items())


def _warn_of_text(values: Values, reason: str) -> None:
    listed = f"[{toml_text(values.name)}]"
    warn(
        f"{values.label} holds mostly numbers but is read as text: {reason}. Correct the file, or "
        f"{values.target.section} set numeric = {listed} to read words as missing, or text = {listed}."
    )
