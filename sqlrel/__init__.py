"""sqlrel learns from a multi-table database, and exports what it learned as SQL."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sqlrel.errors import SqlrelError, SqlrelWarning
from sqlrel.wording import english as _english  # noqa: F401 (it gives features their str and repr)

if TYPE_CHECKING:
    from sqlrel.compute.shared_joins import shared_joins
    from sqlrel.estimators.boosted_trees import BoostedTreesClassifier, BoostedTreesRegressor
    from sqlrel.estimators.evaluating import evaluate
    from sqlrel.estimators.feature_learner import FeatureLearner
    from sqlrel.estimators.forest import ForestClassifier, ForestRegressor
    from sqlrel.estimators.loading import load
    from sqlrel.estimators.ranker import BoostedTreesRanker
    from sqlrel.estimators.rules import RuleBoostClassifier, mine_rules
    from sqlrel.estimators.summary import SummaryClassifier, SummaryRegressor
    from sqlrel.estimators.survival import BoostedTreesSurvival
    from sqlrel.monitoring.checkup import monitor
    from sqlrel.monitoring.retraining import retrain
    from sqlrel.report.writing import write_report
    from sqlrel.task.database import connect
    from sqlrel.task.inspection import inspect
    from sqlrel.task.task import Task

__version__ = "0.1.0"

__all__ = [
    "BoostedTreesClassifier",
    "BoostedTreesRanker",
    "BoostedTreesRegressor",
    "BoostedTreesSurvival",
    "FeatureLearner",
    "ForestClassifier",
    "ForestRegressor",
    "RuleBoostClassifier",
    "SqlrelError",
    "SqlrelWarning",
    "SummaryClassifier",
    "SummaryRegressor",
    "Task",
    "connect",
    "evaluate",
    "inspect",
    "load",
    "mine_rules",
    "monitor",
    "retrain",
    "shared_joins",
    "write_report",
]

# Imported on first use, so that the command line starts without DuckDB and scikit-learn.
_MODULES = dict.fromkeys(__all__, "estimators") | {
    "Task": "task.task",
    "connect": "task.database",
    "evaluate": "estimators.evaluating",
    "inspect": "task.inspection",
    "load": "estimators.loading",
    "mine_rules": "estimators.rules",
    "monitor": "monitoring.checkup",
    "retrain": "monitoring.retraining",
    "shared_joins": "compute.shared_joins",
    "write_report": "report.writing",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'sqlrel' has no attribute {name!r}")
    return getattr(import_module(f"sqlrel.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
