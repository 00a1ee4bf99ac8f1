"""Why a model gave each example its score."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from sqlrel.compute.examples import require_columns
from sqlrel.errors import SqlrelError
from sqlrel.explain.evidence import Evidence, find_evidence
from sqlrel.explain.evidence_query import parts_shown
from sqlrel.export.scoring import Scorer, position_of
from sqlrel.language.terms import Value, aggregates_in
from sqlrel.models.column_names import feature_names
from sqlrel.models.contributions import contributions
from sqlrel.models.model import Label, Model, Output, to_numbers, to_probabilities
from sqlrel.notebook.results import Result
from sqlrel.sql.features import columns_read
from sqlrel.task import inputs
from sqlrel.task.binding import with_checked_keys
from sqlrel.task.frames import with_cutoff
from sqlrel.wording.english import describe_value
from sqlrel.wording.ideas import idea_of
from sqlrel.wording.outline import group_by_idea, outline

_N_SHOWN, _N_EXAMPLES_SHOWN = 5, 10


@dataclass(frozen=True)
class Reason:
    """A feature's value for one example, NaN if missing, and what that added to the score."""

    feature: Value
    value: float
    contribution: float

    @property
    def idea(self) -> str:
        """What it shares with related features, in plain words."""
        return idea_of(self.feature)

    def __str__(self) -> str:
        return describe_value(self.feature, self.value)


@dataclass(frozen=True, eq=False)
class Explanation(Result):
    """One example's score: `base` plus the contributions of its `reasons`, which are sorted by size."""

    prediction: Label
    label: Label | None  # the class whose score this is; None for a regressor
    probability: float | None  # of `label`
    scale: str
    base: float
    score: float
    reasons: list[Reason] = field(repr=False)
    outputs: dict[str, float] = field(repr=False)  # of a range or a wait, as the predictions view has them
    _source: "Explanations" = field(repr=False)
    _position: int = field(repr=False)

    @property
    def ideas(self) -> dict[str, float]:
        """The contributions added up by their reasons' ideas, and sorted by size."""
        features, amounts = [each.feature for each in self.reasons], [each.contribution for each in self.reasons]
        return {idea.text: idea.amount for idea in group_by_idea(features, amounts)}

    def evidence(self, feature: Value | Reason) -> Evidence:
        """Reads the rows behind this example's value of the feature."""
        return self._source.evidence_of(self._position, feature.feature if isinstance(feature, Reason) else feature)

    def __str__(self) -> str:
        return "\n".join(f"{amount:>10}  {text}" for amount, text in self.ledger(_N_SHOWN))

    def to_frame(self) -> pd.DataFrame:
        """A row for each reason."""
        rows = [(str(each.feature), each.value, each.contribution, each.idea, str(each)) for each in self.reasons]
        return pd.DataFrame(rows, columns=["feature", "value", "contribution", "idea", "text"])

    def _heading(self) -> str:
        chance = "" if self.probability is None else f" The probability of {self.label} is {self.probability:.1%}."
        return f"Predicted {self.prediction if self.label is not None else format(self.prediction, ',.6g')}.{chance}"

    def _tables(self) -> Mapping[str, pd.DataFrame]:
        lines = [(amount, text.replace("  ", "\N{EM SPACE}", not amount)) for amount, text in self.ledger(_N_SHOWN)]
        return {"": pd.DataFrame(lines, columns=["points", "reason"])}

    def ledger(self, n_reasons: int) -> list[tuple[str, str]]:
        """The sum as lines of an amount and what it is for, with each idea's leading reasons under it."""
        reasons = [reason for reason in self.reasons if reason.contribution]
        largest = abs(reasons[0].contribution) if reasons else 1
        decimals = max(0, 2 - math.floor(math.log10(largest)))
        lines = [(f"{self.base:,.{decimals}f}", "the average example")]
        for idea in outline([each.feature for each in reasons], [each.contribution for each in reasons], n_reasons):
            amount, first = f"{idea.amount:+,.{decimals}f}", str(reasons[idea.members[0]])
            if idea.is_said_by(first):
                lines.append((amount, first))
                continue
            lines.append((amount, idea.heading))
            for reason in (reasons[i] for i in idea.leading):
                lines.append(("", f"  {reason}" + f" ({reason.contribution:+,.{decimals}f})" * (len(idea.members) > 1)))
        total = "the prediction" if self.label is None else f"the {self.scale} of {self.label}"
        total = {"log-rate": "the log of how fast the wait ends", "median": "the median"}.get(self.scale, total)
        if self.scale == "log":
            total = f"the log of the prediction, {float(f'{self.prediction:.4g}'):,.12g}"
        return [*lines, (f"{self.score:,.{decimals}f}", f"in all: {total}")]


class Explanations(Result):
    """An `Explanation` for each row of X, by position. `values` and `contributions` hold them all as frames."""

    def __init__(self, scorer: Scorer, X: Any, label: Label | None) -> None:
        X = with_cutoff(scorer.model.problem, X)
        model, values = scorer.model, scorer.values(X)
        ensemble, n = model.ensemble, values.shape[1]
        self._model, self._db, self._values = model, scorer.db, values
        self._index = X.index if isinstance(X, pd.DataFrame) else None
        # A frame is copied, so that evidence read later is about the rows that were scored.
        self._X = X.copy() if isinstance(X, pd.DataFrame) else X
        self.scale = _scale(model)
        scores = ensemble.scores(values)
        self._shares = (to_probabilities if model.classes else to_numbers)(scores, ensemble.output)
        self._outputs = ensemble.outputs(values) if ensemble.range or ensemble.hazard else np.empty((n, 0))
        self._classes = _explained_classes(model, self._shares, label)
        outputs = self._classes if len(model.classes) > 2 else np.zeros(n, dtype=np.intp)
        self._base, self._added = contributions(ensemble, values, outputs)
        self._scores = scores[np.arange(n), outputs]
        if len(model.classes) == 2 and not self._classes.all():  # the first class's score mirrors the second's
            whole = float(ensemble.output is Output.MEAN)
            self._base, self._scores, self._added = whole - self._base, whole - self._scores, 0.0 - self._added

    @cached_property
    def values(self) -> pd.DataFrame:
        return pd.DataFrame(self._values.T, self._index, feature_names(self._model))

    @cached_property
    def contributions(self) -> pd.DataFrame:
        return pd.DataFrame(self._added.T, self._index, feature_names(self._model))

    def to_frame(self) -> pd.DataFrame:
        """A row for each example and feature, under the example's index in X."""
        features, n = self._model.ensemble.features, len(self)
        columns = {
            "feature": list(map(str, features)) * n,
            "value": self._values.T.ravel(),
            "contribution": self._added.T.ravel(),
            "idea": list(map(idea_of, features)) * n,
        }
        return pd.DataFrame(columns, self.values.index.repeat(len(features)))

    def _heading(self) -> str:
        return f"Explanations of {len(self):,} examples, on the {self.scale} scale"

    def _tables(self) -> Mapping[str, pd.DataFrame]:
        first = [self[i] for i in range(min(len(self), _N_EXAMPLES_SHOWN))]
        rows = [
            {"prediction": each.prediction}
            | ({} if each.label is None else {"label": each.label, "probability": each.probability})
            | {f"reason_{i}": f"{r} ({r.contribution:+.3g})" for i, r in enumerate(each.reasons[:2], start=1)}
            for each in first
        ]
        caption = f"The first {len(first)}" * (len(first) < len(self))
        return {caption: pd.DataFrame(rows).rename_axis("position")}

    def __len__(self) -> int:
        return len(self._scores)

    def __iter__(self) -> Iterator[Explanation]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, position: int) -> Explanation:
        if not isinstance(position, Integral):
            raise SqlrelError(f"Explanations are found by position in X, such as 0, not by {position!r}.")
        i, classes, features = range(len(self))[position], self._model.classes, self._model.ensemble.features
        values, added = self._values[:, i].tolist(), self._added[:, i].tolist()
        reasons = sorted(map(Reason, features, values, added), key=lambda reason: -abs(reason.contribution))
        score, k = float(self._scores[i]), self._classes[i]
        prediction = classes[self._model.decide(self._shares[[i]])[0]] if classes else float(self._shares[i, 0])
        label, probability = (classes[k], float(self._shares[i, k])) if classes else (None, None)
        outputs = dict(zip(self._model.output_names, self._outputs[i].tolist(), strict=False))
        prediction, base = outputs.get("prediction", prediction), float(self._base[i])
        return Explanation(prediction, label, probability, self.scale, base, score, reasons, outputs, self, i)

    def __repr__(self) -> str:
        return f"<explanations of {len(self):,} examples, on the {self.scale} scale>"

    def evidence_of(self, position: int, feature: Value) -> Evidence:
        problem, features = self._model.problem, self._model.ensemble.features
        # Any other feature could read a column that the task hides.
        if not any(feature in (each, *aggregates_in(each), *parts_shown(each)) for each in features):
            raise SqlrelError(f"evidence takes one of the reasons, or of the model's features_, not {feature!r}.")
        reads = columns_read(problem, [feature])
        require_columns(problem, reads.own, inputs.column_names(self._X))
        rows = self._X.iloc if isinstance(self._X, pd.DataFrame) else self._X
        example = inputs.read_x(rows[position : position + 1], reads.own | set(problem.example_identity))
        problem = with_checked_keys(problem, reads, self._db)
        with self._db.engine.session() as session:
            return find_evidence(session, problem, example, feature)


def _scale(model: Model) -> str:
    if model.ensemble.hazard or model.ensemble.range:
        return "log-rate" if model.ensemble.hazard else "median"
    if not model.classes:
        return "log" if model.ensemble.output is Output.EXP else "target"
    return {Output.MEAN: "probability", Output.LOGISTIC: "log-odds"}.get(model.ensemble.output, "softmax score")


def _explained_classes(model: Model, shares: np.ndarray, label: Label | None) -> np.ndarray:
    """For each example, the position of the class whose score is explained."""
    if label is not None:
        return np.full(len(shares), position_of(model, label))
    return np.ones(len(shares), dtype=np.intp) if len(model.classes) == 2 else shares.argmax(axis=1)
