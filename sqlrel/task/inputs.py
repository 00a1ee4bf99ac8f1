"""Checks what users pass to an estimator: X, y, weights and options."""

from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from sqlrel.errors import SqlrelError
from sqlrel.models.model import Label

MAX_CLASSES = 200


def as_table(X: Any) -> pd.DataFrame | pa.Table:
    if isinstance(X, pd.DataFrame):
        return X
    # A single column can be streamed too, but has a dtype or a type of its own.
    if not hasattr(X, "__arrow_c_stream__") or hasattr(type(X), "dtype") or isinstance(X, pa.ChunkedArray):
        raise SqlrelError(
            "X must be a pandas, Polars or Arrow table with the example table's columns, "
            f"not a {type(X).__name__}. task.examples() gives one."
        )
    return pa.table(X)


def read_x(X: pd.DataFrame | pa.Table, wanted: Collection[str]) -> pa.Table:
    """Those of the wanted columns that X has. The others are never converted, so they may hold anything."""
    names = column_names(X)
    present = [name for name in names if name in wanted]
    for name in (name for name in present if names.count(name) > 1):
        raise SqlrelError(f"X has more than one column {name!r}. Keep one.")
    if not present:
        return pa.table({"": pa.nulls(len(X))}).select([])
    return pa.table({name: _column(name, X[name]) for name in present})


def column_names(X: pd.DataFrame | pa.Table) -> list[str]:
    return list(X.column_names if isinstance(X, pa.Table) else X.columns)


def in_another_case(X: pd.DataFrame | pa.Table, wanted: Collection[str]) -> list[str]:
    """The wanted columns that X has only in another letter case."""
    names = column_names(X)
    folded = {str(name).casefold() for name in names}
    return [name for name in wanted if name not in names and name.casefold() in folded]


def _column(name: str, values: Any) -> pa.ChunkedArray:
    try:
        column = (
            values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([pa.array(values, from_pandas=True)])
        )
    except (pa.ArrowException, OverflowError) as error:
        raise SqlrelError(f"Column {name!r} of X must hold values of one type: {error}") from None
    plain = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if pa.types.is_string_view(plain):  # Polars' text, which Arrow cannot select rows of
        return pa.chunked_array([pa.array(column.to_pylist(), pa.large_string())])
    return column.cast(pa.string() if pa.types.is_decimal256(plain) else plain)  # too wide for DuckDB's decimals


def read_y(y: Any, n: int) -> pd.Series:
    if y is None:
        raise SqlrelError(
            "fit needs labels: it requires y to be passed, but the target y is None. "
            "Call X, y = task.examples(), then fit(X, y)."
        )
    array = np.asarray(y)
    if array.dtype.kind == "U" and not all(isinstance(label, str) for label in np.asarray(y, dtype=object).flat):
        array = np.asarray(y, dtype=object)  # NumPy would make 1 and "1" the same class
    if array.shape not in ((n,), (n, 1)):
        raise SqlrelError(f"y must have one label for each of the {n:,} rows of X, but its shape is {array.shape}.")
    labels = pd.Series(array.ravel())
    if missing := int(labels.isna().sum()):
        raise SqlrelError(f"y is missing in {missing:,} rows. Leave those out, as task.examples() does.")
    if labels.dtype == object and all(isinstance(label, Decimal) for label in labels):
        labels = labels.map(lambda label: int(label) if label == int(label) else float(label))
    return labels.infer_objects()


def read_lists(y: Any, n: int) -> pd.Series:
    advice = "Call X, y = task.examples(), then fit(X, y)."
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    rows = y.to_pylist() if isinstance(y, pa.Array | pa.ChunkedArray) else y
    if not isinstance(rows, Collection) or len(rows) != n:
        raise SqlrelError(f"y must have a list of items for each of the {n:,} rows of X. {advice}")
    lists = [each.tolist() if isinstance(each, np.ndarray | pd.Series) else each for each in rows]
    for each in (each for each in lists if not isinstance(each, Collection) or isinstance(each, str | bytes | Mapping)):
        raise SqlrelError(f"A ranker needs a list of items for each row, but y holds {each!r}. {advice}")
    return pd.Series(lists, dtype=object)


def looks_like_classes(y: Any, n: int) -> bool:
    labels = read_y(y, n)
    if labels.dtype.kind not in "iuf":
        return True
    return labels.nunique() <= 2 or (labels.nunique() <= 10 and bool((labels % 1 == 0).all()))


def read_numbers(y: Any, n: int) -> np.ndarray:
    """A numeric target, example by output."""
    labels = read_y(y, n)
    if labels.dtype.kind not in "biuf":
        raise SqlrelError(f"A regressor needs numbers, but y holds {labels.iloc[0]!r}. Use a classifier.")
    if not np.isfinite(numbers := labels.to_numpy(float)).all():
        raise SqlrelError("y holds an infinite value. Leave those rows out, as task.examples() does.")
    return numbers[:, None]


def read_classes(y: Any, n: int) -> tuple[tuple[Label, ...], np.ndarray]:
    """The sorted classes, and targets of 1 and 0: a column per class, or for two classes just the second's."""
    labels = read_y(y, n)
    kinds = {type(label) for label in labels.drop_duplicates().tolist()}
    if len(kinds) > 1 or not kinds <= {bool, int, float, str}:
        found = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise SqlrelError(f"Classes must be all text, all numbers or all booleans, but y holds {found} values.")
    codes, classes = pd.factorize(labels, sort=True)
    if len(classes) < 2:
        raise SqlrelError(
            f"Every label is {classes.tolist()[0]!r}, and a classifier needs two classes. Check the target."
        )
    has_fractions = kinds == {float} and not all(label.is_integer() for label in classes)
    if len(classes) > MAX_CLASSES or (len(classes) > 2 and has_fractions) or len(classes) > max(20, n / 3):
        fix = "Group them into fewer." if kinds == {str} else "Use a regressor (--regression) to predict a number."
        raise SqlrelError(f"The target has {len(classes):,} different values, and does not look like classes. {fix}")
    return tuple(classes.tolist()), np.eye(len(classes))[codes][:, int(len(classes) == 2) :]


def read_weights(sample_weight: Any, n: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n)
    try:
        weights = np.asarray(sample_weight, dtype=float)
    except (TypeError, ValueError):
        weights = np.array(np.nan)
    weights = np.full(n, weights) if weights.ndim == 0 else weights
    if weights.shape != (n,) or not np.isfinite(weights).all() or (weights < 0).any() or not weights.any():
        raise SqlrelError(f"sample_weight must be {n:,} finite numbers, none negative and not all zero.")
    return weights


def check_whole(option: str, value: object, least: int, most: int | None = None, also: tuple[object, ...] = ()) -> None:
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not _is_one_of(value, also) and not (is_whole and least <= int(value) <= (most or int(value))):  # type: ignore[call-overload]
        bounds = f"from {least} to {most}" if most else f"of at least {least}"
        raise SqlrelError(f"{option} must be a whole number {bounds}{_or(also)}, not {value!r}.")


def check_share(option: str, value: object, also: tuple[object, ...] = ()) -> None:
    is_share = isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) <= 1
    if not is_share and not _is_one_of(value, also):
        raise SqlrelError(f"{option} must be a share above 0 and at most 1{_or(also)}, not {value!r}.")


def check_between(option: str, value: object, low: float, high: float) -> None:
    if not (isinstance(value, Real) and low < float(value) < high):
        raise SqlrelError(f"{option} must be a number above {low} and below {high}, not {value!r}.")


def check_seconds(option: str, value: object) -> None:
    if value is not None and not (isinstance(value, Real) and not isinstance(value, bool) and float(value) > 0):
        raise SqlrelError(f"{option} must be a number of seconds above 0, or None, not {value!r}.")


def check_flag(option: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise SqlrelError(f"{option} must be True or False, not {value!r}.")


def _is_one_of(value: object, words: tuple[object, ...]) -> bool:
    return isinstance(value, str | None) and value in words


def _or(also: tuple[object, ...]) -> str:
    return "".join(f", or {each!r}" for each in also)


def make_random(random_state: object) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise SqlrelError(f"random_state must be None or a whole number of at least 0, not {random_state!r}.") from None


def read_names(option: str, given: Any) -> list[str]:
    """One name, or any number of them."""
    names = (
        [] if given is None else list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    )
    if not all(isinstance(each, str) and each.strip() for each in names):
        raise SqlrelError(f"{option} must be a list of names, not {given!r}.")
    return names
