"""A few examples with the reasons for their scores. Only on request do they show who they are."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sqlrel import progress
from sqlrel.explain.explanation import Explanation, Reason
from sqlrel.explain.reading import with_dates
from sqlrel.models.model import Label
from sqlrel.report import phrases
from sqlrel.report.study import Study
from sqlrel.wording.outline import outline
from sqlrel.wording.quantities import is_date

_N_REASONS = 5
_N_WITH_ROWS = 3
_N_ROWS = 8
_N_COLUMNS = 12


@dataclass(frozen=True)
class Rows:
    table: str
    n_rows: int
    columns: list[str]
    marked: set[str | None]  # the columns that the feature's value comes from
    cells: list[list[str]]
    sql: str


@dataclass(frozen=True)
class Push:
    text: str
    amount: float
    rows: Rows | None = None
    parts: tuple["Push", ...] = ()  # an idea's leading reasons


@dataclass(frozen=True)
class Example:
    title: str
    identity: dict[str, str]
    actual: Label
    why: Explanation
    pushes: list[Push]  # with its base, they add up to its score


def explain_examples(study: Study, evidence: bool) -> list[Example]:
    progress.report("Explaining examples")
    titles, examples = _chosen(study), []
    problem = study.model.problem
    names = [name for name in dict.fromkeys([*problem.example_identity, problem.cutoff]) if name in study.X]
    explanations = study.estimator.explain(study.X.iloc[list(titles)])
    for (position, title), why in zip(titles.items(), explanations, strict=True):
        identity = {str(name): _cell(study.X[name].iloc[position]) for name in names} if evidence else {}
        pushes = _pushes(why, evidence, study.estimator.task.db._dialect)
        actual = study.y.iloc[[position]].item()
        examples.append(Example(title, identity, actual, why, pushes))
    return examples


def _chosen(study: Study) -> dict[int, str]:
    """Clear cases and a miss. None is the most extreme, as the extreme ones are easy to recognise."""
    classes, truth, predicted = study.model.classes, study.truth, study.predict(study.values)

    def typical(scores: np.ndarray, among: np.ndarray, quantile: float) -> list[int]:
        ranked = np.flatnonzero(among)[np.argsort(scores[among], kind="stable")]
        return ranked[int(quantile * (len(ranked) - 1)) :][:1].tolist()

    if classes:
        is_right = predicted.argmax(axis=1) == truth.argmax(axis=1)
        if len(classes) == 2:
            shown = {"A high score": 1, "A low score": 0}
        else:
            first, second, *_ = np.argsort(-truth.sum(axis=0), kind="stable")
            shown = {"A clear case": first, "A clear case of another class": second}
        found = {title: typical(predicted[:, k], truth[:, k] == 1, 0.8) for title, k in shown.items()}
        found["A mistake"] = typical(predicted.max(axis=1), ~is_right, 0.5)
    else:
        everyone = np.ones(len(truth), dtype=bool)
        found = {
            "A high prediction": typical(predicted[:, 0], everyone, 0.95),
            "A low prediction": typical(predicted[:, 0], everyone, 0.05),
            "A large miss": typical(np.abs(truth - predicted)[:, 0], everyone, 0.95),
        }
    return {position: title for title, positions in found.items() for position in positions}


def _pushes(why: Explanation, evidence: bool, dialect: str) -> list[Push]:
    reasons = [reason for reason in why.reasons if reason.contribution]

    def part(i: int) -> Push:
        rows = _rows(why, reasons[i], dialect) if evidence and i < _N_WITH_ROWS else None
        return Push(_statement(reasons[i], exact=evidence), reasons[i].contribution, rows)

    pushes = []
    for idea in outline([each.feature for each in reasons], [each.contribution for each in reasons], _N_REASONS):
        parts = tuple(map(part, idea.leading))
        is_plain = parts and idea.is_said_by(parts[0].text)
        pushes.append(parts[0] if is_plain else Push(idea.heading, idea.amount, parts=parts))
    return pushes


def _statement(reason: Reason, exact: bool) -> str:
    feature, value = reason.feature, reason.value
    if exact or math.isnan(value) or (phrases.rounded(value, 2) == value and not is_date(feature)):
        return str(reason)
    return f"{feature} is {phrases.coarse_value(feature, value)}"


def _rows(why: Explanation, reason: Reason, dialect: str) -> Rows:
    found = why.evidence(reason)
    marked = {found.measure, found.part}
    columns = [name for i, name in enumerate(found.rows.columns) if i < _N_COLUMNS or name in marked]
    shown = with_dates(found.rows[columns].head(_N_ROWS))
    marked = {heading for name, heading in zip(columns, shown.columns, strict=True) if name in marked}
    cells = [list(map(_cell, row)) for row in shown.itertuples(index=False)]
    return Rows(found.table, len(found.rows), list(shown.columns), marked, cells, found.to_sql(dialect))


def _cell(value: object) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float):
        return f"{value:.12g}"
    return str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else str(value)
