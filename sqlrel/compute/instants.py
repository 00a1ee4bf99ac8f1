"""Compares a shared history's times with cutoffs, in arrays."""

import numpy as np

from sqlrel.sql.compile.histories import Instant
from sqlrel.sql.dialect import MICROS_PER_DAY


def hidden_until(instant: Instant, times: np.ndarray) -> np.ndarray:
    """Per row, the last cutoff at which its time has not passed."""
    times = np.where(np.isnan(times), -np.inf, times)
    if instant.by_day:
        return np.nextafter((times + (not instant.inclusive)) * MICROS_PER_DAY, -np.inf)
    return np.nextafter(times, -np.inf) if instant.inclusive else times
