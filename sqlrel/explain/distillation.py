"""Distils a model into a few rules whose amounts add up to a score.

The rules are fitted to the model's predictions, which are smoother than the labels, and are made of its own splits
and of cuts through the features that its start reads. Each is found by beam search, for the most that it can add
once all amounts are fitted again.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from sqlrel.explain.scorecard import Scorecard, fit_scorecard, ridge_of
from sqlrel.explain.split_sums import SplitSums
from sqlrel.language.paths import is_exact
from sqlrel.language.terms import length_of
from sqlrel.models.model import Ensemble, Output
from sqlrel.models.rule_trees import Branch, branch_at, rule_tree
from sqlrel.models.trees import LEAF
from sqlrel.trees.thresholds import noise_of, quantile_thresholds, threshold_between

_MAX_SPLITS = 600
_MAX_CUTS = 16  # of a feature that has no thresholds of its own in the trees
_MAX_EXAMPLES = 10_000
_BEAM = 5
_MIN_SUPPORT = 0.01
_MIN_GAIN = 0.005  # for each condition, of what there is to explain
_CONDITION_DISCOUNT = 0.85  # on a rule's gain, for each further condition
_LENGTH_DISCOUNT = 0.98  # and for each unit of its features' lengths

_Rule = tuple[int, ...]  # positions among the candidate branches


def distil(model: Ensemble, values: np.ndarray, classify: bool, max_rules: int, max_conditions: int) -> Ensemble:
    """A tree per rule, the weightiest first. `values` is the model's features by example."""
    n = values.shape[1]
    searched = values
    if n > _MAX_EXAMPLES:
        searched = values[:, np.random.default_rng(0).choice(n, _MAX_EXAMPLES, replace=False)]
    targets = model.probabilities(searched)[:, -len(model.base) :] if classify else model.numbers(searched)
    output = Output.SUM if not classify else Output.LOGISTIC if len(model.base) == 1 else Output.SOFTMAX
    centre, spread = (0.0, 1.0) if classify else (float(targets.mean()), float(np.ptp(targets)) or 1.0)
    search = _Search(model, searched, (targets - centre) / spread, output, max_conditions)
    rules = search.best_rules(max_rules)
    amounts = search.fit(rules).amounts * spread
    amounts[0] += centre
    branches = [_tidied(model, values, [search.branches[i] for i in rule]) for rule in rules]
    return _assemble(model, values, branches, amounts, output)


def _candidate_splits(model: Ensemble, values: np.ndarray) -> list[Branch]:
    """A linear term has no threshold, and one on a multiple of the start is none on the feature. Both get cuts."""
    linear = {term.feature: term for term in model.start.terms} if model.start else {}
    tested = {int(i) for tree in model.trees for i in tree.feature}
    uncut = sorted(linear.keys() | tested.intersection(model.start.divided if model.start else ()))
    cuts, n_each = [], int(np.clip(_MAX_SPLITS // 2 // max(len(uncut), 1), 2, _MAX_CUTS))
    for i in uncut:
        known, counts = np.unique(values[i, np.isfinite(values[i])], return_counts=True)
        noise = 0.0 if is_exact(model.features[i]) else noise_of(float(np.abs(known).max(initial=0)))
        for cut in quantile_thresholds(
            known, counts, _MAX_CUTS if i in linear else n_each, not (known % 1).any(), noise
        ):
            cuts.append(Branch(i, float(cut), i in linear and linear[i].if_missing > cut, True))
    return list(dict.fromkeys([*cuts, *_main_splits(model)]))[:_MAX_SPLITS]


def _main_splits(model: Ensemble) -> list[Branch]:
    """The splits on the features' own values, those that move the model's scores most first."""
    moved: dict[Branch, float] = defaultdict(float)
    for tree in model.trees:
        inner = np.flatnonzero(~np.isin(tree.feature, [LEAF, *(model.start.divided if model.start else ())]))
        children = tree.left[inner, None] + [0, 1]
        spread = (tree.weight[children] * ((tree.value[children] - tree.value[inner, None]) ** 2).sum(axis=2)).sum(1)
        for node, amount in zip(inner.tolist(), spread.tolist(), strict=True):
            moved[branch_at(tree, node, True)] += amount
    return sorted(moved, key=lambda split: -moved[split])


class _Search:
    def __init__(
        self, model: Ensemble, values: np.ndarray, targets: np.ndarray, output: Output, max_conditions: int
    ) -> None:
        splits = _candidate_splits(model, values)
        self.branches = [*splits, *(split._replace(right=False) for split in splits)]
        self.targets, self.output, self.max_conditions = targets, output, max_conditions
        self.rights = np.array([split.holds(values) for split in splits], dtype=bool).reshape(-1, len(targets))
        self.sums = SplitSums(splits, values)
        lengths = np.array([length_of(model.features[branch.feature]) for branch in self.branches])
        self.discounts = _CONDITION_DISCOUNT * _LENGTH_DISCOUNT**lengths
        self.price = _MIN_GAIN * self.fit([]).loss + 1e-9 * len(targets)

    def best_rules(self, max_rules: int) -> list[_Rule]:
        """Adds rules one by one, and then looks for a better one in each one's place."""
        rules: list[_Rule] = []
        while len(rules) < max_rules and (found := self._best_next(rules, ())):
            rules.append(found)
        for rule in list(rules):
            rules.remove(rule)
            rules += filter(None, [self._best_next(rules, rule)])
        return rules

    def _best_next(self, rules: list[_Rule], rival: _Rule) -> _Rule:
        """The rule that is best worth its conditions, or the empty one if none is."""
        fit = self.fit(rules)
        found = (self._search(fit), rival)
        parts = [part for rule in found for n in range(len(rule)) for part in combinations(rule, n + 1)]

        def net_gain(rule: _Rule) -> float:
            gain = fit.loss - self.fit([*rules, rule]).loss
            return gain * self.discounts[list(rule)].prod() / _CONDITION_DISCOUNT - self.price * len(rule)

        gains = {(): 0.0} | {rule: net_gain(rule) for rule in dict.fromkeys(parts) if self._is_new(fit, rule)}
        rule = max(gains, key=lambda each: np.float32(gains[each]))
        if len(rule) == 1 and self.covers(rule).mean() > 0.5:  # either side says the same, and the smaller is sharper
            return ((rule[0] + len(self.rights)) % len(self.branches),)
        return rule

    def _is_new(self, fit: Scorecard, rule: _Rule) -> bool:
        """A rule that the others add up to would gain only by sharing their ridge."""
        covered = self.covers(rule)
        return bool(np.square(covered - fit.design @ np.linalg.lstsq(fit.design, covered)[0]).sum() > 0.1)

    def covers(self, rule: _Rule) -> np.ndarray:
        covered = np.ones(len(self.targets), dtype=bool)
        for is_left, split in (divmod(i, len(self.rights)) for i in rule):
            covered &= ~self.rights[split] if is_left else self.rights[split]
        return covered

    def fit(self, rules: Sequence[_Rule]) -> Scorecard:
        design = np.column_stack([self.covers(rule) for rule in [(), *rules]]).astype(float)
        return fit_scorecard(design, self.targets, self.output)

    def _search(self, fit: Scorecard) -> _Rule:
        """The empty rule if none gains anything."""
        beam: list[_Rule] = [()]
        best: tuple[float, _Rule] = (0.0, ())
        weighted = fit.design * fit.curvature.mean(axis=1, keepdims=True)
        columns = np.column_stack([np.ones(len(weighted)), weighted, fit.residuals])
        gram = fit.design.T @ weighted + np.diag(fit.ridge)
        for _ in range(self.max_conditions):
            found: dict[frozenset[int], tuple[float, _Rule]] = {}
            for rule in beam:
                gains = self._gains(columns, gram, self.covers(rule)) * self.discounts
                gains *= self.discounts[list(rule)].prod()
                for i in np.argsort(-gains.astype(np.float32), kind="stable")[: 2 * _BEAM].tolist():
                    if gains[i] > 0:
                        found.setdefault(frozenset((*rule, i)), (float(gains[i]), (*rule, i)))
            ranked = sorted(found.values(), key=lambda each: -np.float32(each[0]))
            best = max([best, *ranked[:1]], key=lambda each: each[0])
            beam = [rule for _, rule in ranked[: 2 * _BEAM]]
        return best[1]

    def _gains(self, columns: np.ndarray, gram: np.ndarray, covered: np.ndarray) -> np.ndarray:
        """For each branch, what the examples that it leaves of `covered` would gain as one more rule."""
        right = self.sums.of(columns, np.flatnonzero(covered))
        sums = np.vstack([right, covered @ columns - right])
        counts, overlaps, pulls = np.split(sums, [1, 1 + len(gram)], axis=1)
        # What the other rules can already express is no gain.
        own = overlaps[:, 0] - (overlaps * np.linalg.solve(gram, overlaps.T).T).sum(axis=1)
        gains = (pulls**2).sum(axis=1) / (own.clip(0) + ridge_of(self.output))
        least = max(2, _MIN_SUPPORT * len(covered))
        return gains * ((counts[:, 0] >= least) & (counts[:, 0] < covered.sum()))


def _tidied(model: Ensemble, values: np.ndarray, rule: list[Branch]) -> list[Branch]:
    """The rule with rounder constants, and silent on missing values, as far as it then covers the same examples."""
    rule = list(rule)
    for i, branch in enumerate(rule):
        reached = np.ones(values.shape[1], dtype=bool)
        for other in rule[:i] + rule[i + 1 :]:
            reached &= other.holds(values)
        decided = values[branch.feature, reached]
        if not np.isnan(decided).any():
            rule[i] = branch = branch._replace(missing_right=not branch.right)
        below, above = decided[decided <= branch.threshold], decided[decided > branch.threshold]
        if len(below) and len(above):
            known = values[branch.feature, ~np.isnan(values[branch.feature])]
            noise = 0.0 if is_exact(model.features[branch.feature]) else noise_of(float(np.abs(known).max()))
            rounded = threshold_between(below.max(), above.min(), bool((known % 1 == 0).all()), noise, margin=0.0137)
            rule[i] = branch._replace(threshold=min(branch.threshold, float(rounded), key=_n_digits))
    return rule


def _n_digits(number: float) -> int:
    return len(f"{abs(number):.7e}".partition("e")[0].replace(".", "").rstrip("0"))


def _assemble(
    model: Ensemble, values: np.ndarray, rules: list[list[Branch]], amounts: np.ndarray, output: Output
) -> Ensemble:
    """A model with just the features that the rules test."""
    shares = [np.all([branch.holds(values) for branch in rule], axis=0).mean() for rule in rules]
    sway = [float(np.abs(amount).sum() * (p * (1 - p)) ** 0.5) for amount, p in zip(amounts[1:], shares, strict=True)]
    importances: dict[int, float] = defaultdict(float)
    for rule, amount in zip(rules, sway, strict=True):
        for branch in rule:
            importances[branch.feature] += amount / len(rule) / sum(sway)
    used = sorted(importances, key=lambda feature: -importances[feature])
    trees = [
        rule_tree([b._replace(feature=used.index(b.feature)) for b in rules[i]], amounts[i + 1], values[used])
        for i in np.argsort(np.negative(sway), kind="stable")
    ]
    features = tuple(model.features[i] for i in used)
    return Ensemble(features, tuple(importances[i] for i in used), tuple(trees), tuple(amounts[0].tolist()), output)
