"""Brings the model of an older file up to date.

Each format has added to the one before, and a field that a file leaves out has its default. So one reader opens them
all, and only what no default can say is filled in here.
"""

from dataclasses import replace
from typing import Any

from sqlrel.findings import Finding, Severity
from sqlrel.models.column_names import feature_names
from sqlrel.models.model import Model

_UNCHECKED = Finding(
    "unchecked", Severity.QUESTION, "The model's file stores no checks for leaks.", advice="Learn the model again."
)


def take_edition(document: dict[str, Any]) -> int:
    """Removes what a file with no column names has in their place: the edition of the wording that gave them."""
    edition = document.pop("wording", 1)
    if type(edition) is not int or edition not in (1, 2):
        raise ValueError(f"{edition!r} is no edition of the wording")
    return edition


def migrated(model: Model, edition: int) -> Model:
    """With the column names that it was released with. The first edition is also older than the leak audit."""
    names = dict(zip(model.ensemble.features, feature_names(model, edition), strict=True))
    return replace(model, stored_names=names, findings=model.findings if edition > 1 else (_UNCHECKED,))
