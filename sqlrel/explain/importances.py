"""A model's features, as a list that also knows their importances."""

import pandas as pd

from sqlrel.language.terms import Value
from sqlrel.models.column_names import feature_names
from sqlrel.models.model import Model
from sqlrel.notebook.results import Result, counted
from sqlrel.wording.ideas import idea_of


class Features(Result, list[Value]):
    def __init__(self, model: Model) -> None:
        super().__init__(model.ensemble.features)
        self._model = model

    def to_frame(self) -> pd.DataFrame:
        """A row for each feature: its English, its share of the importance, its idea and its column's name."""
        features, importances = self._model.ensemble.features, self._model.ensemble.importances
        rows = zip(map(str, features), importances, map(idea_of, features), feature_names(self._model), strict=True)
        return pd.DataFrame(rows, columns=["feature", "importance", "idea", "name"])

    def _heading(self) -> str:
        return counted(len(self), "feature")
