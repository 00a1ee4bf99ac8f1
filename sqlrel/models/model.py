"""What every learner produces: features, and trees over them whose leaves add up to a score."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from sqlrel import budget
from sqlrel.findings import Finding
from sqlrel.language.terms import Path, Value
from sqlrel.models.ranking import Ranking
from sqlrel.models.readouts import Hazard, QuantileRange
from sqlrel.models.start import Start
from sqlrel.models.training import Training
from sqlrel.models.trees import LEAF, Tree
from sqlrel.schema.problem import Problem

Label = bool | int | float | str
Option = Label | tuple[Label | tuple[Label, float], ...] | None  # pairs stand for a dict by class

# Trees are added in groups: engines limit how deep an expression nests. Python adds in the same order,
# so that both get the same double and break a tie between classes alike.
TREES_PER_GROUP = 25
_EXAMPLES_IN_CACHE = 8192
MAX_MARGIN = 700.0  # exp overflows soon after


class Output(StrEnum):
    """How scores become predictions. Two classes have one score, that of the second."""

    SUM = "sum"
    MEAN = "mean"  # of the trees: a number, or probabilities
    LOGISTIC = "logistic"  # each class against the rest, then normalised
    SOFTMAX = "softmax"
    EXP = "exp"  # the score is the log of a number


@dataclass(frozen=True, eq=False)
class Ensemble:
    features: tuple[Value, ...]
    importances: tuple[float, ...]
    trees: tuple[Tree, ...] = ()
    base: tuple[float, ...] = (0.0,)
    output: Output = Output.SUM
    start: Start | None = None
    range: QuantileRange | None = None  # then the trees give the median
    hazard: Hazard | None = None  # then they give the log of the rate

    def scores(self, values: np.ndarray) -> np.ndarray:
        """Example by output, from values that are feature by example."""
        if not self.start:
            return self._sum_of_trees(values)
        estimate = self.start.estimate(values)
        trees = self._sum_of_trees(self.start.tested(values, estimate))
        if not self.start.factor:
            return trees + estimate
        return trees + np.log(estimate) if self.output is Output.EXP else trees * estimate

    def _sum_of_trees(self, values: np.ndarray) -> np.ndarray:
        total, values = np.tile(np.array(self.base), (values.shape[1], 1)), np.ascontiguousarray(values, dtype=float)

        def add_up(first: int, end: int) -> None:
            for start in range(first, end, _EXAMPLES_IN_CACHE):
                some = slice(start, min(start + _EXAMPLES_IN_CACHE, end))
                for at in range(0, len(self.trees), TREES_PER_GROUP):
                    group = self.trees[at : at + TREES_PER_GROUP]
                    total[some] += sum(tree.value.take(tree.leaves_of(values, some), axis=0) for tree in group)

        budget.in_parts(add_up, len(total), len(total) * len(self.trees))
        return total / len(self.trees) if self.output is Output.MEAN else total

    def with_features(self, features: Sequence[Value]) -> "Ensemble":
        """The same scores from this list, which must have all the features that are used."""
        place, importance = (
            {each: i for i, each in enumerate(features)},
            dict(zip(self.features, self.importances, strict=True)),
        )
        new = np.array([*(place.get(each, LEAF) for each in self.features), LEAF])  # the last maps LEAF to itself
        start = self.start and self.start.renumbered(new.tolist())

        def renumbered(trees: tuple[Tree, ...]) -> tuple[Tree, ...]:
            return tuple(replace(tree, feature=new[tree.feature]) for tree in trees)

        quantiles = (
            replace(each, trees=renumbered(each.trees)) for each in (self.range.quantiles if self.range else ())
        )
        return replace(
            self,
            features=tuple(features),
            importances=tuple(importance.get(each, 0.0) for each in features),
            trees=renumbered(self.trees),
            start=start,
            range=self.range and replace(self.range, quantiles=tuple(quantiles)),
        )

    @cached_property
    def widened(self) -> "Ensemble":
        """With a further score for each tail of its range. A tree adds to only one of the scores."""
        if not self.range:
            return self
        parts = [self.trees, *(each.trees for each in self.range.tails)]
        places = np.eye(len(parts))
        trees = tuple(replace(tree, value=tree.value * places[k]) for k, some in enumerate(parts) for tree in some)
        return replace(self, trees=trees, base=(*self.base, *(each.base for each in self.range.tails)), range=None)

    def without_unused(self, kept: Sequence[Value] = ()) -> "Ensemble":
        used = {i for tree in self.widened.trees for i in tree.feature.tolist()}
        used.update(term.feature for term in (self.start.terms if self.start else ()))
        return self.with_features([each for i, each in enumerate(self.features) if i in used or each in kept])

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        return to_probabilities(self.scores(values), self.output)

    def numbers(self, values: np.ndarray) -> np.ndarray:
        """A regressor's predictions, in one column."""
        return to_numbers(self.scores(values), self.output)

    def outputs(self, values: np.ndarray) -> np.ndarray:
        """Example by column of the predictions view, for any model but a classifier."""
        if self.range:
            return self.range.values(self.widened.scores(values))
        return self.hazard.values(self.numbers(values)[:, 0]) if self.hazard else self.numbers(values)


def to_numbers(scores: np.ndarray, output: Output) -> np.ndarray:
    return np.exp(scores.clip(-MAX_MARGIN, MAX_MARGIN)) if output is Output.EXP else scores


def logistic(scores: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(np.minimum(-scores, MAX_MARGIN)))


def to_probabilities(scores: np.ndarray, output: Output) -> np.ndarray:
    if output is Output.LOGISTIC:
        scores = logistic(scores)
    elif output is Output.SOFTMAX:
        scores = np.exp(scores.clip(-MAX_MARGIN, MAX_MARGIN))
    if scores.shape[1] == 1:
        return np.column_stack([1 - scores[:, 0], scores[:, 0]])
    return scores if output is Output.MEAN else scores / scores.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Model:
    estimator: str
    problem: Problem
    ensemble: Ensemble
    classes: tuple[Label, ...] = ()  # none for a regressor
    long_histories: tuple[Path, ...] = ()
    options: dict[str, Option] = field(default_factory=dict)
    measures: dict[str, float] = field(default_factory=dict)  # what fitting found out, such as the out-of-bag score
    findings: tuple[Finding, ...] = ()  # of its task and its fit
    threshold: float | None = None  # of two classes, the second is predicted from this probability on
    flagged_share: float | None = None  # if the threshold was chosen by a share, that of the second class
    training: Training | None = None  # none in a file of format 1 or 2
    ranking: Ranking | None = None  # if it lists items; the ensemble then scores pairs of an example and an item
    # The names of its features' columns, if it was read from a file.
    stored_names: dict[Value, str] = field(default_factory=dict, metadata={"is_held": False})

    @property
    def output_names(self) -> list[str]:
        """The columns of its predictions, before they are made to fit an engine."""
        ensemble = self.ensemble
        if ensemble.range:
            return [each.name for each in ensemble.range.quantiles]
        deadlines = ensemble.hazard.deadlines if ensemble.hazard else ()
        return ["prediction", *(f"p_{label}" for label in self.classes), *(each.name for each in deadlines)]

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The position of each example's predicted class: with no threshold, the first of the likeliest."""
        if self.threshold is None:
            return probabilities.argmax(axis=1)
        return (probabilities[:, 1] >= self.threshold).astype(np.intp)


def ranking_of(model: Model) -> Ranking:
    assert model.ranking
    return model.ranking
