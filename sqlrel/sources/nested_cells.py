"""Turns the dicts and lists in a pandas column into JSON, where one Arrow type would not hold them as they are."""

import datetime
import json
import math
from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa

from sqlrel.sources.reshaping.documents import MAX_KEYS

_LISTS = list | tuple | np.ndarray


def as_json(values: pd.Series) -> pa.Array | None:
    """None if the cells are not nested, have one shape, or hold what JSON cannot."""
    if values.dtype != object or not any(isinstance(each, dict | _LISTS) for each in values):
        return None
    try:
        if _has_one_shape(values.tolist()):
            return None
        texts = [None if (held := _plain(each)) is None else json.dumps(held) for each in values]
    except (TypeError, ValueError, RecursionError):
        return None
    return pa.array(texts, pa.json_(pa.large_string()))


def _has_one_shape(values: Sequence[object]) -> bool:
    known = [each for each in values if each is not None and not (isinstance(each, float) and math.isnan(each))]
    if all(isinstance(each, _LISTS) for each in known):
        items = [item for each in known if isinstance(each, _LISTS) for item in each]
        return not items or _has_one_shape(items)
    if all(isinstance(each, dict) for each in known):
        members = defaultdict(list)
        for key, value in (pair for each in known if isinstance(each, dict) for pair in each.items()):
            members[key].append(value)
        is_record = all(isinstance(key, str) and key for key in members) and 0 < len(members) <= MAX_KEYS
        is_record = is_record and len(set(map(str.casefold, members))) == len(members)
        return is_record and all(map(_has_one_shape, members.values()))
    kinds = set(map(type, known))
    if all(issubclass(kind, Real) and kind is not bool for kind in kinds):
        return all(abs(each) < 2**53 for each in known if isinstance(each, int))
    return len(kinds) == 1


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, _LISTS):
        return list(map(_plain, value))
    if pd.isna(value) is True or value in (math.inf, -math.inf):
        return None
    if isinstance(value, datetime.date):
        return value.isoformat()
    return value.item() if isinstance(value, np.generic) else str(value) if isinstance(value, Decimal) else value
