"""The model's ideas in the one order that their table and their cards share, and what their features' values mean."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sqlrel.language.terms import Age, Aggregate, Day, Earlier, Field, Ratio, Value, walk
from sqlrel.report.effects import Effect, effect_of
from sqlrel.report.schema_map import paths_behind
from sqlrel.report.scored_sample import ScoredSample
from sqlrel.schema.problem import Problem
from sqlrel.wording.outline import Idea, group_by_idea

_N_CARDS = (5, 8)
_MIN_IMPORTANCE = 0.01  # of an idea past the fewest


@dataclass(frozen=True)
class Card:
    idea: Idea
    effect: Effect  # of its leading feature


def leading_ideas(sample: ScoredSample, class_names: Sequence[str]) -> list[Card]:
    ideas = group_by_idea(sample.model.ensemble.features, sample.model.ensemble.importances)
    n_shown = np.clip(sum(idea.amount >= _MIN_IMPORTANCE for idea in ideas), *_N_CARDS)
    return [Card(idea, effect_of(sample, idea.members[0], class_names)) for idea in ideas[:n_shown]]


def why_missing(feature: Value) -> str:
    """It completes "The value is missing where ..."."""
    match feature:
        case Aggregate(function="gap" | "stddev" | "trend"):
            return "there are fewer than two such rows to work it out from"
        case Aggregate(function="overdue"):
            return "there are not yet two such rows at different times, and so no usual gap"
        case Aggregate():
            return "there is no such row, or none with a value"
        case Ratio():
            return "there is nothing to divide by, as with no such rows"
        case Earlier():
            return "no earlier outcome is known yet"
        case Field(via=via) | Age(via=via) | Day(via=via):
            return "the column is empty or not known yet" + ", or no row is linked" * bool(via)
    return "something that it is worked out from is empty"


def tables_behind_outcomes(problem: Problem, feature: Value) -> list[str]:
    """Those that a feature's earlier outcomes are worked out from; none if it has none."""
    paths = (path for term in walk(feature) if isinstance(term, Earlier) for path in paths_behind(problem, term))
    return list(dict.fromkeys(path[-1].target if path else problem.entities.name for path in paths))
