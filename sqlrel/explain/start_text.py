"""A model's linear start as text and as clauses, and what its trees test in those words."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sqlrel.language.ranges import may_be_missing
from sqlrel.language.terms import Field, Formula, Value
from sqlrel.models.model import Ensemble, Output
from sqlrel.models.start import LinearTerm, Start
from sqlrel.wording.notation import floored_sum_clause, linear_clause
from sqlrel.wording.quantities import describe_number

IN_TEXT, IN_CLAUSES = "the start", "model_start"  # the second is unlikely to be a column's name too


def as_tested(ensemble: Ensemble, start_name: str) -> Ensemble:
    """For showing only: a feature that the trees test as a multiple of the start becomes that quotient."""
    divided, features = ensemble.start.divided if ensemble.start else (), list(ensemble.features)
    always_known = [i for i in divided if not may_be_missing(features[i])]
    for i in divided:
        features[i] = Formula(features[i], "/", Field(start_name))
    trees = (
        replace(tree, missing_right=tree.missing_right & ~np.isin(tree.feature, always_known))
        for tree in ensemble.trees
    )
    return replace(ensemble, features=tuple(features), trees=tuple(trees))


def start_lines(ensemble: Ensemble, start: Start, amounts: Callable[[np.ndarray], str]) -> list[str]:
    """`amounts` words a number for each output of the score."""
    if factor := start.factor:
        lines = [f"Start: {_short(factor.level)} plus these terms, and at least {_short(factor.floor)}"]
    else:
        lines = ["Start: these terms add to the score, as the trees do"]
    for term in start.terms:
        feature = ensemble.features[term.feature]
        slopes = f"{term.slopes[0]:+.3g}" if factor else amounts(np.array(term.slopes))
        lines += [f"  {feature}", f"    {slopes} per unit over {_short(term.centre)}{_guards(feature, term)}"]
    if factor:
        total = f"{_short(ensemble.base[0])} plus the trees"
        lines.append(f"The prediction is the start times {'exp' * (ensemble.output is Output.EXP)}({total})")
    return lines


def _guards(feature: Value, term: LinearTerm) -> str:
    limits = [(words, limit) for words, limit in (("at least", term.low), ("at most", term.high)) if limit is not None]
    guards = [f"{words} {_short(limit)}" for words, limit in limits]
    guards += [f"{_short(term.if_missing)} if missing"] * may_be_missing(feature)
    return f" (taken as {', '.join(guards)})" if guards else ""


def _short(number: float) -> str:
    return describe_number(float(f"{number:.4g}"))


def start_clauses(ensemble: Ensemble, start: Start) -> list[str]:
    """`term_1(X, amounts...)` for each term and, where the trees are a factor, the amount that they multiply."""
    terms = {f"term_{number}": term for number, term in enumerate(start.terms, start=1)}
    clauses = [
        linear_clause(name, ensemble.features[t.feature], t.slopes, t.centre, t.if_missing, (t.low, t.high))
        for name, t in terms.items()
    ]
    if start.factor:
        clauses.append(floored_sum_clause(IN_CLAUSES, start.factor.level, list(terms), start.factor.floor))
    return clauses
