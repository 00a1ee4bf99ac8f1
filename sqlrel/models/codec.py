"""Frozen dataclasses to JSON values and back, checking each value against its field's type."""

import dataclasses
import math
import types
import typing
from collections.abc import Mapping, Sequence
from enum import Enum
from functools import cache
from typing import Any

import numpy as np

from sqlrel.language.terms import Own, Value
from sqlrel.models.file_keys import STORED
from sqlrel.schema.tables import Link

_TAGGED = {stored.name: kind for kind, stored in STORED.items() if issubclass(kind, Value | Own)}
_hints = cache(typing.get_type_hints)

Shared = Mapping[type, Sequence[Any]]  # values that are stored once elsewhere, and here by their position


def encode(value: Any, shared: Shared) -> Any:
    if value in shared.get(type(value), ()):
        return shared[type(value)].index(value)
    if dataclasses.is_dataclass(value):
        stored, defaults = STORED[type(value)], {field.name: field.default for field in dataclasses.fields(value)}
        data = {"is": stored.name} if stored.name in _TAGGED else {}
        for key, field in stored.fields.items():
            each, default = getattr(value, field), defaults[field]
            if type(each) is not type(default) or each != default:
                data[key] = encode(each, shared)
        return data
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, tuple):
        return [encode(each, shared) for each in value]
    return value.value if isinstance(value, Enum) else value


def decode(kind: Any, data: Any, shared: Shared) -> Any:
    """Raises ValueError or TypeError on data that is not of that kind."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        exact = [each for each in arguments if each is type(data)]
        others = [each for each in arguments if each not in (bool, int, float, str, type(None))]
        return decode([*exact, *others, *arguments][0], data, shared)
    if origin is tuple:
        kinds = arguments[:1] * len(_of(list, data)) if arguments[-1] is ... else arguments
        return tuple(decode(each, item, shared) for each, item in zip(kinds, _of(list, data), strict=True))
    if origin is dict:
        return {name: decode(arguments[1], item, shared) for name, item in _of(dict, data).items()}
    if kind in shared and not (kind is Link and isinstance(data, dict)):  # a match has a link of its own
        if not 0 <= _of(int, data) < len(shared[kind]):
            raise ValueError(f"there is no {STORED[kind].name} {data}")
        return shared[kind][data]
    if kind is Value or dataclasses.is_dataclass(kind):
        return _decode_dataclass(kind, dict(_of(dict, data)), shared)
    if kind is np.ndarray:
        array = np.array(_of(list, data))
        if array.dtype.kind not in "bif" or not np.isfinite(array).all():
            raise ValueError("a tree holds something that is not a number")
        return array
    if issubclass(kind, Enum):
        return kind(data)
    if kind is float and type(data) in (int, float) and math.isfinite(data):
        return float(data)
    return _of(int if kind is float else kind, data)


def _decode_dataclass(kind: Any, data: dict[str, Any], shared: Shared) -> Any:
    if issubclass(kind, Value | Own):
        tagged = _TAGGED.get(tag := data.pop("is", None))
        if tagged is None or not issubclass(tagged, kind):
            raise ValueError(f"{tag!r} is not a kind of {kind.__name__.lower()}")
        kind = tagged
    (name, fields), hints = STORED[kind], _hints(kind)
    for key in data.keys() - fields.keys():
        raise ValueError(f"a {name} has no {key!r}")
    return kind(**{fields[key]: decode(hints[fields[key]], item, shared) for key, item in data.items()})


def _of(kind: type, data: Any) -> Any:
    if type(data) is not kind:
        raise ValueError(f"expected {kind.__name__}, found {repr(data)[:40]}")
    return data
