"""Errors and warnings that a user can cause, and help with wording them."""

import difflib
import inspect
import traceback
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from sqlrel.findings import Finding, record, unrecorded


class SqlrelError(ValueError):
    """Base of every error a user can cause. It is a ValueError, as scikit-learn expects of bad input."""


class SqlrelWarning(UserWarning):
    """Something in the data or the schema that may make a result misleading."""

    finding: Finding | None = None  # None for a remark on how a source was read


def warn(about: Finding | str, private: str = "") -> None:
    """Attributes the warning to the caller's own line, however deep in sqlrel it arose.

    `private` is a further sentence that quotes a row's values, and so is shown now but never stored.
    """
    warning = SqlrelWarning(f"{about} {private}".rstrip())
    if isinstance(about, Finding):
        warning.finding = about
        record(about)
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe()))
    level = next((i for i, name in enumerate(modules, start=1) if name.partition(".")[0] != __package__), 1)
    warnings.warn(warning, stacklevel=level)


@contextmanager
def unheard() -> Iterator[None]:
    """For work on the side, whose findings would mislead: they are neither shown nor recorded."""
    with unrecorded(), warnings.catch_warnings(action="ignore", category=SqlrelWarning):
        yield


def suggest(name: object, known: Iterable[str]) -> str:
    """The likely fix for a misspelled name, or else the choices."""
    choices = sorted(known)
    by_case = {choice.casefold(): choice for choice in choices}
    if close := difflib.get_close_matches(str(name).casefold(), by_case, n=1):
        return f"did you mean {by_case[close[0]]!r}?"
    if not choices:
        return "there are none."
    return "choose from " + ", ".join(map(repr, choices[:12])) + (", ..." if len(choices) > 12 else ".")


def resolve_name(name: object, known: Iterable[str], missing: str) -> str:
    """The stored spelling of a name, which may be typed in another letter case, as in SQL."""
    choices = list(known)
    if name in choices:
        return str(name)
    matches = [choice for choice in choices if choice.casefold() == str(name).casefold()]
    if len(matches) != 1:
        raise SqlrelError(f"{missing} {name!r}; {suggest(name, choices)}")
    return matches[0]


def check_choice(option: str, value: object, choices: Iterable[str]) -> None:
    known = list(choices)
    if not isinstance(value, str) or value not in known:
        raise SqlrelError(f"{option} cannot be {value!r}; {suggest(value, known)}")
