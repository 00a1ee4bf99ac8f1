"""Opens a model file as a fitted estimator."""

from typing import Any

from sqlrel.errors import SqlrelError
from sqlrel.estimators.base import ESTIMATORS
from sqlrel.export.connecting import connected
from sqlrel.export.opening import open_model, unknown_kind
from sqlrel.files import PathLike
from sqlrel.task.database import Database
from sqlrel.task.task import Task

# Another fit finds these anew. It keeps the task, and so the task's findings.
_OF_A_FIT = {
    "unchecked",
    "near_copy",
    "dominant_column",
    "no_horizon",
    "no_signal",
    "unmet_name",
    "left_out",
    "identifiers",
    "foreign_columns",
    "sampled_examples",
    "time_limit",
}


def load(path: PathLike, db: Database | None = None) -> Any:
    """The estimator that was saved, ready to predict from `db`. With no database it can still be read and exported."""
    if not isinstance(db, Database | None):
        raise SqlrelError(f"load needs a database from sqlrel.connect(), not a {type(db).__name__}.")
    model = open_model(path)
    kind = ESTIMATORS.get(model.estimator)
    if kind is None or not set(model.options) <= set(kind(None).get_params()) - {"task"}:
        raise unknown_kind(path, model)
    if db is not None:
        model = connected(model, db).model
    options = {name: _as_given(name, value) for name, value in model.options.items()}
    of_task = (found for found in model.findings if found.kind not in _OF_A_FIT)
    estimator = kind(Task.of_problem(db, model.problem, of_task) if db else None, **options)
    estimator.adopt(model)
    return estimator


def _as_given(name: str, value: Any) -> Any:
    if name == "monotone" and value is not None:
        return {feature: int(sign) for feature, sign in value}
    return (dict if name == "class_weight" else list)(value) if isinstance(value, tuple) else value
