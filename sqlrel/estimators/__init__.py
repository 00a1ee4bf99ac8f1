"""The scikit-learn face: the estimators, and `load`."""

from sqlrel.estimators.base import ESTIMATORS
from sqlrel.estimators.boosted_trees import BoostedTreesClassifier, BoostedTreesRegressor
from sqlrel.estimators.feature_learner import FeatureLearner
from sqlrel.estimators.forest import ForestClassifier, ForestRegressor
from sqlrel.estimators.ranker import BoostedTreesRanker
from sqlrel.estimators.rules import RuleBoostClassifier
from sqlrel.estimators.summary import SummaryClassifier, SummaryRegressor
from sqlrel.estimators.survival import BoostedTreesSurvival

_CLASSIFIERS = (BoostedTreesClassifier, ForestClassifier, RuleBoostClassifier, SummaryClassifier)
_REGRESSORS = (BoostedTreesRegressor, ForestRegressor, SummaryRegressor)
_OTHERS = (BoostedTreesRanker, BoostedTreesSurvival, FeatureLearner)
ESTIMATORS.update({kind.__name__: kind for kind in (*_CLASSIFIERS, *_REGRESSORS, *_OTHERS)})
