"""Boosted descriptive ILP, and its miner on its own."""

import math
from copy import deepcopy
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from sqlrel import budget
from sqlrel.compute.values import batch_size
from sqlrel.errors import SqlrelError, check_choice
from sqlrel.estimators.budgeted import opened
from sqlrel.estimators.class_weights import ClassWeight
from sqlrel.estimators.learning import Learned, TrainingSet
from sqlrel.estimators.predictors import Classifier
from sqlrel.estimators.wishes import Exclude
from sqlrel.explain.text import split_test, threshold_lines
from sqlrel.language.terms import Test
from sqlrel.learners.adaboost import Damping, as_truth, choose_rules_and_rounds, fit_adaboost, held_out_scores
from sqlrel.learners.calibration import calibrated
from sqlrel.learners.miner import Rule, mine
from sqlrel.models.model import Label, Model
from sqlrel.notebook.results import Rules
from sqlrel.search.config import LIMITS
from sqlrel.search.context import open_search
from sqlrel.search.options import SearchOptions, search_options
from sqlrel.task import inputs
from sqlrel.task.frames import input_columns
from sqlrel.task.task import Task
from sqlrel.trees.pool import Pool

MAX_CONDITIONS = 8
_miner_options = partial(search_options, class_blind=True, n_thresholds=6)
_MAX_COUNTS = 30_000_000  # rules times examples
_BYTES_PER_COUNT = 48  # the miner holds a few times as many as it keeps
_RULES_AT_ONCE = 250


@dataclass(frozen=True)
class Vote:
    """A boosted rule: where its test holds it adds `weight` to a class's log-odds, and elsewhere takes it away."""

    test: Test
    label: Label
    weight: float

    def __str__(self) -> str:
        return f"{self.weight:+.2f} for {self.label} if {self.test}"


def _check_miner(max_conditions: int, min_support: float, max_rules: int) -> None:
    inputs.check_whole("max_conditions", max_conditions, 0, MAX_CONDITIONS)
    inputs.check_whole("max_rules", max_rules, 1)
    if isinstance(min_support, Integral):
        inputs.check_whole("min_support", min_support, 1)
    else:
        inputs.check_share("min_support", min_support)


def _support(min_support: float, n_examples: int, n_searched: int) -> int:
    """A whole number counts examples, and a fraction is their share."""
    share = min_support / n_examples if isinstance(min_support, Integral) else min_support
    return max(1, math.ceil(share * n_searched - 1e-9))


def mine_rules(
    task: Task,
    max_depth: int = 2,
    max_conditions: int = 3,
    min_support: float = 0.05,
    *,
    max_rules: int = 5000,
    language: str = "rich",
    backend: str = "sql",
    search_examples: int | str | None = None,
) -> list[Rule]:
    """The clauses that at least `min_support` examples satisfy, simplest first. No label is read.

    `min_support` is a number of examples or, as a fraction, their share. Each rule has its `support`.
    """
    if not isinstance(task, Task):
        raise SqlrelError("The first argument of mine_rules must be a sqlrel.Task.")
    _check_miner(max_conditions, min_support, max_rules)
    options = _miner_options(max_depth, language, backend, search_examples)
    rows = inputs.read_x(task.all_rows(), input_columns(task.problem))
    if not rows.num_rows:
        raise SqlrelError(f"Table {task.table!r} has no rows.")
    with opened(task, rows) as examples:
        fit, n = open_search(examples, options, None, np.random.default_rng(0)), len(examples)
        rules, _ = mine(fit.space, max_conditions, _support(min_support, n, len(fit.searched)), max_rules)
        if not fit.is_sampled:
            return Rules(rules, "support")
        recounted: list[Rule] = []
        size = batch_size(n, fewest=1)
        for start in range(0, len(rules), size):
            features = [rule.feature for rule in rules[start : start + size]]
            supports = np.count_nonzero(fit.columns.values(np.arange(n), features), axis=1)
            recounted += map(Rule, features, supports.tolist())
        return Rules((rule for rule in recounted if rule.support >= _support(min_support, n, n)), "support")


@dataclass(eq=False, repr=False)
class RuleBoostClassifier(Classifier):
    """AdaBoost over the rules of `mine_rules`, whose options it takes.

    With `conversion="count"` a rule is tested by how many instantiations it has, with "truth" by whether it has any.
    `n_rounds=1` gives the best single rule. `learning_rate=1` and `max_features=1`, the share of rules tried in a
    round, give the paper's undamped AdaBoost. After `fit`, `rules_` lists the rules with their votes.
    """

    task: Task
    _: KW_ONLY
    conversion: str = "count"
    n_rounds: int | str = "cv"
    learning_rate: float = 0.3
    max_features: float | None = None
    max_depth: int = 2
    max_conditions: int = 3
    min_support: float = 0.05
    max_rules: int = 5000
    language: str = "rich"
    time_limit: float | None = None
    random_state: Any = None
    backend: str = "sql"
    search_examples: int | str | None = None
    class_weight: ClassWeight = None
    exclude: Exclude = None

    def _search_options(self) -> SearchOptions:
        check_choice("conversion", self.conversion, ("count", "truth"))
        inputs.check_whole("n_rounds", self.n_rounds, 1, also=("cv",))
        inputs.check_share("learning_rate", self.learning_rate)
        inputs.check_share("max_features", self.max_features, also=(None,))
        _check_miner(self.max_conditions, self.min_support, self.max_rules)
        return _miner_options(self.max_depth, self.language, self.backend, self.search_examples)

    def _learn(self, training: TrainingSet) -> Learned:
        fit, labels = training.open_search(), training.labels
        space = fit.space
        support = _support(self.min_support, len(labels), space.n_examples)
        room = min(_MAX_COUNTS, budget.memory() // _BYTES_PER_COUNT) // space.n_examples
        _, counts = mine(space, self.max_conditions, support, max(1, min(self.max_rules, room)))
        pool = Pool(space.n_examples)
        pool.add(as_truth(counts) if self.conversion == "truth" else counts)
        damping = Damping(self.learning_rate, self.max_features, fit.random)
        if fit.is_sampled:
            sample = labels.take(fit.searched)
            useful = fit_adaboost(
                pool, sample.targets, sample.weights, _RULES_AT_ONCE, damping, LIMITS.picking_time
            ).features
            pool, kept = fit.pool_of(useful, labels)
            labels = labels.take(kept)
        if isinstance(n_rounds := self.n_rounds, str):
            pool, n_rounds = choose_rules_and_rounds(pool, labels, damping)
        ensemble = fit_adaboost(pool, labels.targets, labels.weights, n_rounds, deepcopy(damping))
        if ensemble.trees and (held_out := held_out_scores(pool, labels, n_rounds, damping)):
            # The paper predicts by the sign of the votes, which a shift would change.
            ensemble = calibrated(ensemble, *held_out, may_shift=self.language != "papers")
        return training.conclude(fit, ensemble, {"n_rounds": float(n_rounds)})

    def adopt(self, model: Model) -> None:
        super().adopt(model)
        ensemble = model.ensemble
        votes = [
            Vote(split_test(ensemble.features, stump, 0), label, weight)
            for stump in ensemble.trees
            for label, weight in zip(model.classes[-len(ensemble.base) :], stump.value[-1].tolist(), strict=True)
            if weight
        ]
        self.rules_: list[Vote] = Rules(votes, "label", "weight", text="test")

    def to_text(self, max_trees: int | None = None) -> str:
        model = self.fitted_model()
        shifts = zip(model.classes[-len(model.ensemble.base) :], model.ensemble.base, strict=True)
        always = [f"{shift:+.2f} for {label} always" for label, shift in shifts if round(shift, 2) and self.rules_]
        return "\n".join([*map(str, self.rules_[:max_trees]), *always, *threshold_lines(model)])
