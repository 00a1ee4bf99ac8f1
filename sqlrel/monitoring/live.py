"""Whether a source should have rows up to the present, which only the clock can hold it to."""

import pandas as pd

from sqlrel.models.model import Model
from sqlrel.task.coverage import Time, present
from sqlrel.task.database import Database

# The most that the data may have ended before the day of the training. With more, it was an archive even then.
_SERVER_LAG, _FILE_LAG = pd.Timedelta(days=365), pd.Timedelta(days=7)


def is_served(db: Database) -> bool:
    """Files and frames are often one export, but a server or a cluster is usually being loaded."""
    return db._dialect not in ("duckdb", "sqlite")


def is_live(db: Database, model: Model, last: Time | None) -> bool:
    """`last` is where its data ends."""
    if not isinstance(last, pd.Timestamp):
        return False
    if model.training:
        return pd.Timestamp(model.training.day) - last <= (_SERVER_LAG if is_served(db) else _FILE_LAG)
    return is_served(db) and present() - last <= _SERVER_LAG
