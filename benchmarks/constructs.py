"""What each construct of the language is worth: `python -m benchmarks.constructs`.

The search finds the same candidates each time, and the model is chosen and fitted without those of one construct.
It is scored on the validation rows or, where a task has none, on a third of the first training rows. A cell has the
score lost, and is empty if the full model does not use the construct.
"""

import argparse
import warnings
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.contestant import make_model
from benchmarks.markdown import header, row
from benchmarks.shops import positive
from benchmarks.tasks import TASKS, PublicTask, open_task
from sqlrel import SqlrelWarning
from sqlrel.language import terms
from sqlrel.search import fit
from sqlrel.search.sizing import choose_features
from sqlrel.trees.block import Block
from tests.learners.planted import earlier_window, one_against_the_other


def _has(*kinds: type) -> Callable[[terms.Value], bool]:
    return lambda feature: any(isinstance(term, kinds) for term in terms.walk(feature))


def _with_function(*names: str) -> Callable[[terms.Value], bool]:
    return lambda feature: any(each.function in names for each in terms.aggregates_in(feature))


def _has_row_arithmetic(feature: terms.Value) -> bool:
    inner = [term for each in terms.aggregates_in(feature) for term in terms.walk(each)]
    formulas = [each for each in inner if isinstance(each, terms.Formula) and not isinstance(each.right, terms.Decay)]
    return bool(formulas) or _has(terms.Elapsed)(feature)


def _is_per_category(feature: terms.Value) -> bool:
    if not isinstance(feature, terms.Aggregate) or not isinstance(feature.of, terms.Field):
        return False
    return [test.operator for _, test in feature.conditions] == ["="]


def _has_earlier_window(feature: terms.Value) -> bool:
    tests = (test for each in terms.aggregates_in(feature) for _, test in each.conditions)
    return any(isinstance(test.value, terms.Age) and test.operator == ">" for test in tests)


CONSTRUCTS: dict[str, Callable[[terms.Value], bool]] = {
    "Weights": _has(terms.Weight),
    "Text": _has(terms.Contains, terms.TextLength, terms.AsNumber),
    "Row arithmetic": _has_row_arithmetic,
    "Feature arithmetic": lambda feature: isinstance(feature, terms.Formula),
    "Per category": _is_per_category,
    "First, median": _with_function("first", "median"),
    "Gaps": _with_function("gap", "overdue"),
    "Decay": _has(terms.Decay),
    "Earlier windows": _has_earlier_window,
    "Seasons": _has(terms.Season),
}


SYNTHETIC = {"synthetic-matches": one_against_the_other, "synthetic-payments": earlier_window}


def open_any(name: str) -> PublicTask:
    if name not in SYNTHETIC:
        return open_task(name, threads=1)
    warnings.simplefilter("ignore", SqlrelWarning)
    X, y = (task := SYNTHETIC[name]().task).examples()
    everything = np.ones(len(y), dtype=bool)
    return PublicTask(task, X, y, "accuracy", [(everything, ~everything)])


def validation_split(public: PublicTask, seed: int) -> tuple[np.ndarray, np.ndarray]:
    training = public.splits[0][0]
    if "split" in public.X and (validation := (public.X.split == "val").to_numpy()).any():
        return training, validation
    third = np.arange(len(training)) % 3 == seed % 3
    return training & ~third, training & third


def scores(public: PublicTask, seed: int) -> list[float]:
    """The full model's score, and the loss without each construct."""
    training, validation = validation_split(public, seed)
    model: Any = make_model("boosting", public.task, public.metric == "MAE", random_state=seed)

    def without(is_of: Callable[[terms.Value], bool]) -> float:
        def choose_among_the_rest(candidates: Block, *given: Any) -> tuple[Block, int, int]:
            rest = np.flatnonzero([not is_of(candidates.feature(i)) for i in range(len(candidates))])
            return choose_features(candidates.take(rest), *given)

        with patch.object(fit, "choose_features", choose_among_the_rest):
            model.fit(public.X[training], public.y[training])
        return public.score(model, validation)

    full, sign, used = without(lambda _: False), -1 if public.metric == "MAE" else 1, model.features_
    return [full, *(sign * (full - without(each)) if any(map(each, used)) else np.nan for each in CONSTRUCTS.values())]


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=[*TASKS, *SYNTHETIC], default=[*TASKS, *SYNTHETIC])
    parser.add_argument("--seeds", type=positive, default=1)
    options = parser.parse_args(arguments)
    header("Task", "Score", *CONSTRUCTS)
    for name in options.tasks:
        public = open_any(name)
        full, *lost = np.array([scores(public, seed) for seed in range(options.seeds)]).T
        cells = ("" if np.isnan(each).all() else f"{np.nan_to_num(each).mean():+.3f}" for each in lost)
        row(name, f"{full.mean():.3f}", *cells)


if __name__ == "__main__":
    main()
