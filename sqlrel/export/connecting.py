"""Gives a saved model the database that it is to score."""

from dataclasses import replace

from sqlrel.export.model_query import reads_of
from sqlrel.export.scoring import Scorer
from sqlrel.models.model import Model
from sqlrel.task.binding import bind
from sqlrel.task.database import Database
from sqlrel.task.samples import refuse_inexact


def connected(model: Model, db: Database) -> Scorer:
    """Refuses a database that lacks what the model reads."""
    model = replace(model, problem=bind(model.problem, reads_of(model), db))
    refuse_inexact(model.problem, model.ensemble.features)
    return Scorer(model, reads_of(model), db)
