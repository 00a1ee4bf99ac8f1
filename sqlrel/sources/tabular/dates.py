"""Reads a column of text as dates or timestamps."""

import re

from sqlglot import exp

from sqlrel.errors import warn
from sqlrel.schema.file import EXCEL_DAYS
from sqlrel.sources.tabular.values import Reading, Values, matches, substitute, texts, try_cast
from sqlrel.sql import nodes
from sqlrel.sql.nodes import Node
from sqlrel.toml_text import toml_key, toml_text

_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?"
_ZONE = r" ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)"
_ISO = rf"\d{{4}}-\d\d?-\d\d?(?:[T ]{_CLOCK}(?:{_ZONE})?)?"
_CLOCK_FORMATS = ("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p")
_FIELDS = {"%Y": r"\d{4}", "%y": r"\d\d", "%m": r"\d\d?", "%d": r"\d\d?", "%b": "[A-Za-z]{3,9}"}
_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%y-%m-%d"),
    *(f"{a}{gap}{b}{gap}{year}" for a, b in (("%d", "%m"), ("%m", "%d")) for gap in "/-" for year in ("%Y", "%y")),
    *(f"%d{gap}%b{gap}{year}" for gap in " -/" for year in ("%Y", "%y")),
    *("%d%b%Y", "%b %d, %Y", "%b %d %Y"),
)
# Without a time of day these cannot be told from numbers.
_PACKED_FORMATS = {"%Y%m%d": r"(?:19|20)\d{6}", "%y%m%d": r"\d{6}", "%d%m%y": r"\d{6}"}
_OTHER_DIGITS = {"%Y%m%d%H%M%S": r"(?:19|20)\d{12}", "%Y%m": r"(?:19|20)\d{4}"}
_DATE_WORDS = re.compile(r"(?i)date|datum|(?:^|[\W_])(?:day|dob|dt)$|[\W_](?:at|on)$")
_EXCEL_EPOCH = -25569  # its day 0, counted from 1970


def date_readings(values: Values) -> list[Reading]:
    """The readings that fit every value. Several remain only if they disagree."""
    shapes = {form: _shape(form) for form in _FORMATS}
    shapes |= {form: rf"{digits} {_CLOCK}" for form, digits in _PACKED_FORMATS.items()}
    if not values.mostly("|".join([_ISO, *shapes.values()])) or _are_versions(values):
        return []
    unlike_iso = values.first_unlike(_ISO)
    moments: dict[str | None, Node] = {None: _iso(values.text)}
    if unlike_iso is not None:
        proposers = [unlike_iso, *values.sample]
        forms = [form for form, shape in shapes.items() if any(re.fullmatch(shape, text) for text in proposers)]
        for form in forms:
            moments[form] = _or_iso(nodes.when(matches(values.text, shapes[form]), _parse(values.text, form)), values)
    misfits = {form: values.first(nodes.is_null(moment)) for form, moment in moments.items()}
    fitting = [form for form in moments if misfits[form] is None]
    if not fitting:
        parsed = exp.Coalesce(this=exp.Null(), expressions=list(moments.values()))
        odd = values.first(nodes.is_null(parsed))
        shown = " and ".join(map(repr, dict.fromkeys(misfits[form] for form in moments if form)))
        reason = f"{odd!r} is not a date" if odd else f"no one format fits all its values, such as {shown}"
        option = f"{values.as_missing(odd)} or " if odd else ""
        warn(
            f"{values.label} holds mostly dates but is read as text: {reason}. Correct the file, or "
            f"{values.target.section} set {option}text = [{toml_text(values.name)}]."
        )
        return []
    first, *others = fitting
    distinct = [first, *(form for form in others if values.first(nodes.binary(moments[form], "<>", moments[first])))]
    if len(distinct) == 1 and first and "%y" in first:
        warn(
            f"{values.label} has two-digit years, which are read as 1969 to 2068. "
            f"If that is right, set {date_option(values.name, first)} {values.target.section}."
        )
    has_clock = values.first(nodes.call("contains", values.text, nodes.literal(":"))) is not None
    agree = len(distinct) < len(fitting)
    return [Reading(_typed(values, moments[form], has_clock), None if agree else form) for form in distinct]


def declared_reading(values: Values, form: str) -> Reading:
    if form == EXCEL_DAYS:
        days = nodes.when(matches(values.text, r"\d{1,7}(?:[.,]\d+)?"), substitute(values.text, ",", "."))
        since_1970 = nodes.binary(nodes.double(days), "+", nodes.literal(_EXCEL_EPOCH))
        milliseconds = nodes.cast(nodes.binary(since_1970, "*", nodes.literal(86_400_000)), exp.DType.BIGINT)
        moment, clock = nodes.call("epoch_ms", milliseconds), r".*:.*|\d+[.,]\d*[1-9]\d*"
    else:
        moment, clock = _parse(values.text, form), ".*" if re.search("%-?[HI]", form) else ".*:.*"
    moment = _or_iso(moment, values)
    is_ancient = nodes.binary(nodes.call("year", moment), "<", nodes.literal(100))  # %Y also takes two digits
    if (misfit := values.first(nodes.any_of([nodes.is_null(moment), is_ancient]))) is not None:
        raise values.target.refusal(
            f"{values.name} holds {misfit!r}, which is not a date of the form {form!r}. "
            f"Correct the value, or dates {values.target.section}, or set {values.as_missing(misfit)} there."
        )
    has_clock = values.first(matches(values.text, clock)) is not None
    return Reading(_typed(values, moment, has_clock, is_zoned="%z" in form), form)


def warn_of_dates_as_numbers(values: Values) -> None:
    settings = values.target.settings
    if not _DATE_WORDS.search(values.name) or values.name.casefold() in map(str.casefold, settings.time_units):
        return
    for form, digits in {**_OTHER_DIGITS, **_PACKED_FORMATS, EXCEL_DAYS: r"[2-5]\d{4}(?:[.,]\d+)?"}.items():
        if not values.mostly(digits) or values.first_unlike(digits) is not None:
            continue
        if form == EXCEL_DAYS or values.first(nodes.is_null(_parse(values.text, form))) is None:
            warn(
                f"{values.label} may hold dates, such as {values.sample[0]}, but is not read as dates. To change "
                f"that, set {date_option(values.name, form)} {values.target.section}; else list it under numeric."
            )
            return


def date_option(column: str, form: str) -> str:
    return f"dates = {{ {toml_key(column)} = {toml_text(form)} }}"


def _shape(form: str) -> str:
    day = re.sub(r"%\w|\.", lambda part: _FIELDS.get(part[0], r"\."), form)
    return rf"{day}(?:,? {_CLOCK}(?: [AaPp][Mm])?)?"


def _are_versions(values: Values) -> bool:
    """1.2.10 would pass for a date, but dates of that style are padded with zeros."""
    return values.mostly(r"\d\d?\.\d\d?\.\d\d") and not all(len(text) == 8 for text in values.sample)


def _parse(text: Node, form: str) -> Node:
    if re.fullmatch("(%[Yymd]){3}", form):  # a spreadsheet drops the leading zero of 010203
        text = substitute(text, r"^(\d{5}|\d{7})$", r"0\1")
    days = [form, form.replace("%b", "%B")] if "%b" in form else [form]
    if re.search("%-?[HI]", form):
        return nodes.call("try_strptime", text, texts(days))
    text = substitute(text, r", (\d\d?:)", r" \1")
    return nodes.call("try_strptime", text, texts(day + clock for clock in _CLOCK_FORMATS for day in days))


def _iso(text: Node) -> Node:
    """An instant, as a cast to a plain timestamp would drop an offset. The session's zone is UTC."""
    tidy = substitute(nodes.call("replace", text, nodes.literal(","), nodes.literal(".")), " ([-+Z])", r"\1")
    tidy = substitute(tidy, r"([T ]\d\d?:\d\d)([-+Z]| UTC)", r"\1:00\2")
    is_day = matches(text, r"\d{4}-\d\d-\d\d(?: \d\d:\d\d:\d\d)?")  # for speed
    instant = nodes.cast(try_cast(tidy, exp.DType.TIMESTAMPTZ), exp.DType.TIMESTAMP)
    return nodes.case([(is_day, try_cast(text, exp.DType.TIMESTAMP)), (matches(text, _ISO), instant)])


def _or_iso(moment: Node, values: Values) -> Node:
    """A sheet's real dates arrive in ISO form, whatever the form of those typed beside them as text."""
    return exp.Coalesce(this=moment, expressions=[_iso(values.text)])


def _typed(values: Values, moment: Node, has_clock: bool, is_zoned: bool = False) -> Node:
    if not has_clock:
        return nodes.cast(moment, exp.DType.DATE)
    is_zoned = is_zoned or values.first(matches(values.text, f".*{_CLOCK}{_ZONE}")) is not None
    return nodes.cast(moment, exp.DType.TIMESTAMPTZ if is_zoned else exp.DType.TIMESTAMP)
