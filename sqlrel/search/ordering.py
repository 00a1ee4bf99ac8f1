"""Puts features in an order that their form and values decide. It breaks ties in a search, and names must not."""

from zlib import crc32

import numpy as np

from sqlrel.language.terms import Value, walk


def by_form(value: Value) -> tuple[int, list[str]]:
    """The simplest first."""
    terms = list(walk(value))
    return len(terms), [getattr(term, "function", getattr(term, "operator", type(term).__name__)) for term in terms]


def digest(values: np.ndarray) -> int:
    """Of the leading digits only, as sums differ in their last ones."""
    return crc32(np.nan_to_num(values.astype(np.float32) + np.float32(0)).tobytes())
