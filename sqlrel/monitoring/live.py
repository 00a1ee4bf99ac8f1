"""Whether a source should have rows up to the present, which only the clock can hold it to."""

import pandas as pd

from sqlrel.models.model import Model
from sqlrel.monitoring.times import first_unseen
from sqlrel.task.coverage import Time, present
from sqlrel.task.database import Database

# The most that the data may lag behind the day of the training. With more, it was an archive even then.
_SERVER_LAG, _FILE_LAG = pd.Timedelta(days=365), pd.Timedelta(days=7)


def is_served(db: Database) -> bool:
    """Files and frames are often one export, but a server or a cluster is usually being loaded."""
    return db.dialect not in ("duckdb", "sqlite")


def is_live(db: Database, model: Model, last: Time | None) -> bool:
    """`last` is where its data ends."""
    if not isinstance(last, pd.Timestamp):
        return False
    day = pd.Timestamp(model.training.day) if model.training else present()
    if is_served(db):
        return day - last <= _SERVER_LAG
    learned_until = first_unseen(model, None)
    return learned_until is not None and abs(day - learned_until) <= _FILE_LAG
