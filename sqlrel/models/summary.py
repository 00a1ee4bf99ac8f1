"""A summary model's rules, read from its trees, and their text."""

import math
from dataclasses import dataclass

import numpy as np

from sqlrel.language.ranges import Range
from sqlrel.models.model import Label, Model, Output
from sqlrel.models.rule_trees import rule_of
from sqlrel.wording.quantities import describe_number

RULE_MEASURE = "rule_"  # and its number, among the model's measures: its precision, or its mean target


@dataclass(frozen=True)
class SummaryRule:
    """Where all conditions hold, it adds `weight` to the score of `label`, or to a regressor's prediction."""

    conditions: tuple[Range, ...]
    label: Label | None  # the class that it favours most
    weight: float
    support: int  # the examples that it holds for, of those that the summary was made from
    precision: float | None  # the share of them that have `label`
    mean: float | None  # for a regressor, their mean target

    def __str__(self) -> str:
        return ", and ".join(map(str, self.conditions))


def _favoured(model: Model, amounts: np.ndarray) -> tuple[int, float]:
    """The position of the class that gains most, and by how much."""
    if len(model.classes) == 2:
        return int(amounts[0] > 0), abs(float(amounts[0]))
    return int(amounts.argmax()), float(amounts.max())


def measure_rules(model: Model, values: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """`truth` holds numbers, or positions among the classes."""
    measures = {}
    for number, tree in enumerate(model.ensemble.trees, start=1):
        leaf, _ = rule_of(model.ensemble.features, tree)
        covered = truth[tree.leaves_of(values) == leaf]
        observed = covered == _favoured(model, tree.value[leaf])[0] if model.classes else covered
        measures[f"{RULE_MEASURE}{number}"] = float(observed.mean())
    return measures


def summary_rules(model: Model) -> list[SummaryRule]:
    rules = []
    for number, tree in enumerate(model.ensemble.trees, start=1):
        leaf, conditions = rule_of(model.ensemble.features, tree)
        position, weight = _favoured(model, tree.value[leaf])
        observed = model.measures.get(f"{RULE_MEASURE}{number}", math.nan)
        label, precision, mean = (model.classes[position], observed, None) if model.classes else (None, None, observed)
        rules.append(SummaryRule(conditions, label, weight, int(tree.weight[leaf]), precision, mean))
    return rules


def summary_text(model: Model, max_rules: int | None = None) -> str:
    ensemble, lines = model.ensemble, [_opening(model)]
    for number, rule in enumerate(summary_rules(model)[:max_rules], start=1):
        if rule.mean is not None:
            effect = "+" * (rule.weight > 0) + _short(rule.weight)
            observed = f"with a mean of {_short(rule.mean)}"
        else:
            effect, observed = f"{rule.weight:+.2f} for {rule.label}", f"{rule.precision:.0%} of them {rule.label}"
        if ensemble.output is Output.SOFTMAX:
            tree = ensemble.trees[number - 1]
            effect = _by_class(model, tree.value[rule_of(ensemble.features, tree)[0]])
        lines.append(f"{number:>2}. {effect}")
        lines += [f"    {'and' if i else ' if'} {condition}" for i, condition in enumerate(rule.conditions)]
        lines.append(f"    holds for {rule.support:,} examples, {observed}")
    return "\n".join(lines)


def _opening(model: Model) -> str:
    base = np.array(model.ensemble.base)
    if not model.classes:
        return f"Start at {_short(base[0])}, and add every rule that holds."
    if len(model.classes) > 2:
        return f"Start at {_by_class(model, base)}, and add every rule that holds. The highest score wins."
    position, weight = _favoured(model, base)
    return f"Start at {weight:+.2f} for {model.classes[position]}, in log-odds, and add every rule that holds."


def _by_class(model: Model, amounts: np.ndarray) -> str:
    return ", ".join(f"{amounts[k]:+.2f} for {model.classes[k]}" for k in np.argsort(-amounts, kind="stable"))


def _short(number: float) -> str:
    return describe_number(float(f"{number:.4g}"))
