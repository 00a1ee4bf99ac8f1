"""The aggregates that follow from totals over disjoint sets of rows."""

from collections.abc import Callable

import numpy as np


def from_totals(function: str, total: Callable[[str], np.ndarray], centre: float) -> np.ndarray:
    """An aggregate from its totals by name. "squares" are taken around the centre."""
    with np.errstate(all="ignore"):
        match function:
            case "exists":
                return np.minimum(total("n"), 1.0)
            case "sum" | "min" | "max":
                return total(function)
            case "avg":
                return total("sum") / total("known")
            case "stddev":
                n = total("known")
                offset = total("sum") - n * centre
                variance = np.maximum(total("squares") - offset * offset / n, 0) / (n - 1)
                return np.where(n > 1, np.sqrt(variance) * (total("min") < total("max")), np.nan)
        return total("n")
