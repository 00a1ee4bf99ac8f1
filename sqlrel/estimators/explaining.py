"""A fitted estimator's account of itself."""

from sqlrel.estimators.task import Task
from sqlrel.models.model import Model
from sqlrel.models.text import model_text


class Explainable:
    task: Task

    def _fitted(self) -> Model:
        raise NotImplementedError

    def to_text(self, max_trees: int | None = None) -> str:
        """The model in plain English."""
        return model_text(self._fitted(), max_trees)
