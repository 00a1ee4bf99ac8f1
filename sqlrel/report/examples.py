"""A few examples with the reasons for their scores. Only on request do they show who they are."""

import math
from dataclasses import dataclass

import numpy as np

from sqlrel import progress
from sqlrel.explain.explanation import Explanation, Reason
from sqlrel.models.model import Label
from sqlrel.report import phrases
from sqlrel.report.evidence import ShownRows, cell, rows_of
from sqlrel.report.question import Asked
from sqlrel.report.scored_sample import ScoredSample
from sqlrel.wording.english import voice_of
from sqlrel.wording.outline import outline
from sqlrel.wording.quantities import is_date
from sqlrel.wording.statements import subject

_N_REASONS = 5
_N_WITH_ROWS = 3
_CLOSE = 0.2  # a clear case misses by at most this share of the outcomes' spread, or of its distance from their mean


@dataclass(frozen=True)
class Push:
    text: str
    amount: float  # rounded, so that the amounts add up as they are shown
    rows: ShownRows | None = None
    parts: tuple["Push", ...] = ()  # an idea's reasons


@dataclass(frozen=True)
class Example:
    title: str
    identity: dict[str, str]
    actual: Label
    predicted: Label
    why: Explanation
    decimals: int
    start: float
    pushes: list[Push]
    runner_up: tuple[Label, float] | None  # among several classes, the next likeliest and its score

    @property
    def score(self) -> float:
        return self.start + sum(push.amount for push in self.pushes)


def explain_examples(sample: ScoredSample, asked: Asked, evidence: bool) -> list[Example]:
    progress.report("Explaining examples")
    model, predicted = sample.model, sample.predict(sample.values)
    titles = (
        _of_classes(sample, predicted, asked) if model.classes else _of_numbers(sample.truth[:, 0], predicted[:, 0])
    )
    if model.ensemble.hazard:
        titles = _of_waits(sample.truth[:, 0] > 0, predicted[:, 0])
    identity = dict.fromkeys([*model.problem.example_identity, model.problem.cutoff]) if evidence else {}
    explanations, examples = sample.estimator.explain(sample.X.iloc[list(titles)]) if titles else (), []
    for (position, title), why in zip(titles.items(), explanations, strict=True):
        keys = {str(name): cell(sample.X[name].iloc[position]) for name in identity if name in sample.X}
        guess = model.classes[model.decide(predicted[[position]])[0]] if model.classes else why.prediction
        ledger = _ledger(why, asked.named(model.classes), evidence, sample.estimator.task.db.dialect)
        runner_up = _runner_up(sample, position, why) if model.classes[2:] else None
        examples.append(Example(title, keys, sample.y.iloc[[position]].item(), guess, why, *ledger, runner_up))
    return examples


def _runner_up(sample: ScoredSample, position: int, why: Explanation) -> tuple[Label, float]:
    scores = zip(
        sample.model.classes, sample.model.ensemble.scores(sample.values[:, [position]])[0].tolist(), strict=True
    )
    return max((each for each in scores if each[0] != why.label), key=lambda each: each[1])


def _typical(scores: np.ndarray, among: np.ndarray, quantile: float) -> list[int]:
    """One example, if any. It is not the most extreme, as those are easy to recognise."""
    ranked = np.flatnonzero(among)[np.argsort(scores[among], kind="stable")]
    return ranked[int(quantile * (len(ranked) - 1)) :][:1].tolist()


def _by_position(found: dict[str, list[int]]) -> dict[int, str]:
    return {position: title for title, positions in found.items() for position in positions}


def _of_classes(sample: ScoredSample, chances: np.ndarray, asked: Asked) -> dict[int, str]:
    """Two that it gets right and is sure of, and a mistake."""
    classes, actual, decided = sample.model.classes, sample.truth.argmax(axis=1), sample.model.decide(chances)
    is_right = decided == actual
    shown = (1, 0) if len(classes) == 2 else np.argsort(-np.bincount(actual, is_right), kind="stable")[:2]
    # A low threshold predicts a class that is not even likely, which is no clear case of it.
    is_clear = is_right & (chances.argmax(axis=1) == actual)
    found = {
        f"A clear case of {asked.quoted(classes[k])}": _typical(chances[:, k], is_clear & (actual == k), 0.8)
        for k in shown
    }
    sureness = chances[np.arange(len(decided)), decided]
    return _by_position(found | {"A mistake": _typical(sureness, ~is_right, 0.5)})


def _of_waits(has_ended: np.ndarray, chances: np.ndarray) -> dict[int, str]:
    is_likely = chances > np.median(chances)
    soon, late = _typical(chances, has_ended & is_likely, 0.8), _typical(chances, ~has_ended & ~is_likely, 0.2)
    missed = _typical(chances, ~has_ended & is_likely, 0.8)
    return _by_position({"A short wait": soon, "A long wait": late, "A longer wait than it expected": missed})


def _of_numbers(actual: np.ndarray, predicted: np.ndarray) -> dict[int, str]:
    """A high and a low prediction that came true, and a large miss."""
    errors, distance, found = np.abs(actual - predicted), predicted - actual.mean(), {}
    for title, outward in (("A clear case of a high value", distance), ("A clear case of a low value", -distance)):
        is_outer = (outward >= np.quantile(outward, 0.8)) & (outward <= np.quantile(outward, 0.99)) & (outward > errors)
        found[title] = _typical(errors, is_outer & (errors <= _CLOSE * np.maximum(outward, actual.std())), 0.1)
    is_far = errors > _CLOSE * actual.std()
    return _by_position(found | {"A large miss": _typical(errors, is_far & (errors >= np.quantile(errors, 0.9)), 0.5)})


def _ledger(why: Explanation, class_names: list[str], evidence: bool, dialect: str) -> tuple[int, float, list[Push]]:
    """The decimals, the starting score, and what each idea adds to it."""
    reasons = [reason for reason in why.reasons if reason.contribution]
    ideas = outline([each.feature for each in reasons], [each.contribution for each in reasons], _N_REASONS)
    decimals = phrases.decimals_for(max((abs(idea.amount) for idea in ideas), default=0) or 1)
    start, *amounts = phrases.adding_up([why.base, *(idea.amount for idea in ideas)], why.score, decimals)

    def part(i: int, amount: float) -> Push:
        rows = rows_of(why.evidence(reasons[i]), dialect) if evidence and i < _N_WITH_ROWS else None
        return Push(_statement(reasons[i], class_names, exact=evidence), amount, rows)

    pushes = []
    for idea, amount in zip(ideas, amounts, strict=True):
        others = [reasons[i].contribution for i in idea.members if i not in idea.leading]
        terms = [*(reasons[i].contribution for i in idea.leading), *([sum(others)] if others else [])]
        shown = phrases.adding_up(terms, amount, decimals)
        parts = tuple(map(part, idea.leading, shown))
        if parts and others:
            parts += (Push(f"{len(others):,} more feature{'s' * (len(others) > 1)}", shown[-1]),)
        is_plain = parts and idea.is_said_by(parts[0].text)
        pushes.append(parts[0] if is_plain else Push(idea.heading, amount, parts=parts))
    return decimals, start, pushes


def _statement(reason: Reason, class_names: list[str], exact: bool) -> str:
    feature, value = reason.feature, reason.value
    if phrases.names_a_class(feature) and not math.isnan(value):
        return f"{feature} is {phrases.class_at(value, class_names)}"
    if exact or math.isnan(value) or (phrases.rounded(value, 2) == value and not is_date(feature)):
        return str(reason)
    return f"{subject(voice_of(feature), feature)} is {phrases.coarse_value(feature, value)}"
