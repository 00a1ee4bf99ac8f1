"""Compares a shared history's times with cutoffs, in arrays."""

import numpy as np

from sqlrel.sql.compile.histories import Instant
from sqlrel.sql.dialect import MICROS_PER_DAY


def passed_after(instant: Instant, times: np.ndarray) -> tuple[np.ndarray, bool]:
    """Per row, the cutoff after which its time has passed; and whether it has also passed at that very cutoff."""
    moments = np.fmax(times, -np.inf)  # nothing waits for a NULL
    if instant.by_day:
        moments += not instant.inclusive
        moments *= MICROS_PER_DAY
    return moments, instant.by_day or instant.inclusive
