"""Reads the options that steer a search. What an estimator leaves at None comes from the schema's `[task]`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sqlrel.errors import SqlrelError, check_choice
from sqlrel.language.terms import Value
from sqlrel.search.config import EFFORTS
from sqlrel.search.steering import Wishes
from sqlrel.task.inputs import read_names

Exclude = Sequence[str | Value] | str | None
Monotone = Mapping[Any, int] | None


def steering_options(estimator: Any) -> dict[str, Any]:
    """Those of `exclude`, `monotone` and `effort` that it has, in a form that a model file can hold."""
    task = estimator.task
    defaults = task.db.settings.task
    is_for_this_task = (defaults.table or task.table).casefold() == task.table.casefold()
    found = {}
    for option, read in (("exclude", _exclude), ("monotone", _monotone), ("effort", _effort)):
        if hasattr(estimator, option):
            given = getattr(estimator, option)
            given = getattr(defaults, option) if given is None and is_for_this_task else given
            found[option] = None if given is None else read(given)
    return found


def wishes_of(estimator: Any) -> Wishes:
    options = steering_options(estimator)
    return Wishes(
        options.get("exclude") or (), options.get("monotone") or {}, EFFORTS[options.get("effort") or "normal"]
    )


def _name(feature: Any) -> Any:
    return str(feature) if isinstance(feature, Value) else feature


def _exclude(given: Any) -> list[str]:
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    return list(map(str, read_names("exclude", list(map(_name, given)) if is_several else _name(given))))


def _monotone(given: Any) -> dict[str, int]:
    if not isinstance(given, Mapping):
        raise SqlrelError(f'monotone must be names with their directions, as in {{"price": -1}}; not {given!r}.')
    for name, sign in given.items():
        if isinstance(sign, bool) or sign not in (1, -1):
            raise SqlrelError(f"monotone for {_name(name)!r} must be 1 (rises) or -1 (falls), not {sign!r}.")
    return dict(zip(_exclude(list(given)), map(int, given.values()), strict=True))


def _effort(given: Any) -> str:
    check_choice("effort", given, tuple(EFFORTS))
    return str(given)
