"""From a model file and a source to something that scores."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlrel
from sqlrel.errors import SqlrelError

if TYPE_CHECKING:
    from sqlrel.export.scoring import Scorer
    from sqlrel.models.model import Model
    from sqlrel.task.database import Database


def open_scorer(
    model_file: Path, source: str, schema: Path | None, table: str | None, threads: int | None, memory_limit: str | None
) -> "Scorer":
    """Scoring needs no estimator, and so is spared the second that scikit-learn and SciPy take to import."""
    from sqlrel.export.connecting import connected

    return connected(*_opened(model_file, source, schema, table, threads, memory_limit))


def open_estimator(
    model_file: Path, source: str, schema: Path | None, threads: int | None, memory_limit: str | None
) -> Any:
    return sqlrel.load(model_file, _opened(model_file, source, schema, None, threads, memory_limit)[1])


def _opened(
    model_file: Path, source: str, schema: Path | None, table: str | None, threads: int | None, memory_limit: str | None
) -> "tuple[Model, Database]":
    from sqlrel.export.opening import open_model

    if source.lower().endswith(".json") and model_file.suffix.lower() != ".json":
        raise SqlrelError(f"The model file comes first. Put {source} before the database.")
    entities = (model := open_model(model_file)).problem.entities
    starts = [each.name for each in entities.sources] + ([table] if table and table != entities.name else [])
    return model, sqlrel.connect(source, schema, table=starts, threads=threads, memory_limit=memory_limit)
