"""Lists and explanations from any kind of model, as the estimators and the commands both ask for them."""

from collections.abc import Generator
from typing import Any

import pyarrow as pa

from sqlrel.errors import SqlrelError
from sqlrel.explain.explanation import Explanations
from sqlrel.explain.item_list import explain_items, listed_items
from sqlrel.explain.score_list import listed_batches
from sqlrel.export.queries import makes_predictions
from sqlrel.export.scored_rows import Cutoff
from sqlrel.export.scoring import Scorer
from sqlrel.models.model import Label, Model
from sqlrel.task import inputs

MAX_TOP = 1000  # items in a ranker's list
_MAX_REASONS = 100


def list_rows(
    scorer: Scorer, table: str | None, cutoff: Cutoff | None, top: int | None, reasons: int, label: Label | None
) -> Generator[pa.Table, None, None]:
    inputs.check_whole("top", top, 1, MAX_TOP if scorer.model.ranking else None, also=(None,))
    inputs.check_whole("reasons", reasons, 0, _MAX_REASONS)
    if scorer.model.ranking:
        _refuse_label(label)
        return listed_items(scorer, table, cutoff, top, reasons)
    if label is not None and not (top or reasons):
        raise SqlrelError("The label is the class to rank by, or give reasons for. Ask for top rows or reasons too.")
    if top or reasons:
        require_predictions(scorer.model, "rank" if top else "give reasons for")
    return listed_batches(scorer, table, cutoff, top, reasons, label)


def explain_rows(scorer: Scorer, X: Any, label: Label | None) -> Explanations:
    if scorer.model.ranking:
        _refuse_label(label)
        return explain_items(scorer, X)
    require_predictions(scorer.model, "explain")
    return Explanations(scorer, inputs.as_table(X), label)


def require_predictions(model: Model, verb: str) -> None:
    if not makes_predictions(model):
        raise SqlrelError(f"A {model.estimator} makes no predictions to {verb}. Use a classifier or a regressor.")


def _refuse_label(label: Label | None) -> None:
    if label is not None:
        raise SqlrelError(f"A ranker has no class {label!r}. Leave the label out.")
