"""Reads a moment as a user writes it."""

import math
from datetime import date
from numbers import Real

import numpy as np
import pandas as pd

from sqlrel.task.coverage import Time


def read_moment(given: object, is_calendar: bool) -> Time | None:
    """A timestamp in UTC or, with no calendar, a number. None if it is no such thing."""
    try:
        if is_calendar and isinstance(given, str | date | np.datetime64):
            moment = pd.to_datetime(given, format="ISO8601", utc=True)
            return None if pd.isna(moment) else moment.tz_localize(None)
        if not is_calendar and isinstance(given, str | Real) and math.isfinite(float(given)):
            return float(given)
    except ValueError:
        pass
    return None
