"""The checks for leaks that need a fit's features: near copies of the target, and columns that tell too much."""

from dataclasses import replace

from sqlrel import budget
from sqlrel.checks.dominance import find_suspects, own_columns, question
from sqlrel.checks.leaks import near_copies, near_copy
from sqlrel.errors import warn
from sqlrel.language.paths import end_of
from sqlrel.language.terms import Value, aggregates_in
from sqlrel.models.model import Ensemble
from sqlrel.schema.problem import Problem
from sqlrel.search.config import LIMITS
from sqlrel.search.context import FitContext
from sqlrel.search.sampling import evenly
from sqlrel.trees.labels import Labels

_MOST_NAMED = 3
_QUESTIONED_EXAMPLES = 5000


def warn_of_leaks(fit: FitContext, labels: Labels, ensemble: Ensemble, trusted: frozenset[tuple[str, str]]) -> None:
    space, problem, classify = fit.space, fit.examples.problem, bool(fit.classes)
    some = evenly(len(fit.searched), _QUESTIONED_EXAMPLES)
    labels = labels.take(fit.searched[some])
    if fit.leading is None:
        fit.note_leading(ensemble.features)
    assert fit.leading is not None
    direct, leading = (replace(block, values=block.values[:, some]) for block in (space.direct, fit.leading))
    copies: list[Value] = [each for block in (direct, leading) for each in near_copies(block, labels.targets)]
    copies = [each for each in copies if trusted.isdisjoint(own_columns(problem, each))]
    copies = [each for each in dict.fromkeys(copies) if classify or not _is_history(problem, each)][:_MOST_NAMED]
    for feature in copies:
        warn(near_copy(problem, feature))
    settled = trusted.union(*(own_columns(problem, feature) for feature in copies))
    suspects = find_suspects(problem, ensemble, direct, labels.targets, classify)
    suspects = [each for each in suspects if (each.table, each.column) not in settled]
    if not suspects or budget.must_stop(LIMITS.computing_time):
        return
    if finding := question(suspects, [direct, leading], labels, classify):
        warn(finding)


def _is_history(problem: Problem, feature: Value) -> bool:
    """Whether it sums up dated rows before the cutoff. An amount such as a price is rightly close to its own past."""
    paths = [each.path for each in aggregates_in(feature)]
    if any(path[-1].coming for path in paths):
        return False
    return bool(problem.cutoff and paths) and all(any(end_of(problem, (step,)).time for step in path) for path in paths)
