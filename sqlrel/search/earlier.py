"""The earlier outcomes that a search is offered, where the target is computed from raw rows."""

from collections.abc import Sequence

from sqlrel.language.paths import is_copied, is_to_one, next_steps
from sqlrel.language.terms import Constant, Earlier, Path, Step
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Type
from sqlrel.search.config import LIMITS
from sqlrel.search.plan import Plan
from sqlrel.sql.labels.questions import inspect_label


def outcome_classes(problem: Problem, classes: Sequence[Constant]) -> Sequence[Constant | None]:
    """Those whose share stands for an earlier outcome; or just None, where the outcome is a number or yes or no."""
    type = inspect_label(problem)[0]
    if type is Type.TEXT:
        return [each for each in classes if isinstance(each, str)]
    if type.is_number and len(classes) > 2 and not isinstance(classes[0], str):
        return classes
    return [None] * (type.is_number or type is Type.BOOLEAN)


def earlier_outcomes(problem: Problem, plan: Plan, classes: Sequence[Constant]) -> list[Earlier]:
    """None for a target that some engine could compute otherwise, as every feature must export exactly."""
    if not problem.question.computes_label or not inspect_label(problem)[1]:
        return []
    link = problem.entity_link
    entity: Path = (Step(link, True, naming=problem.naming),) if link else ()
    parents = [(*entity, step) for step in next_steps(problem, entity) if step.up]
    parents = [via for via in parents if not is_to_one(problem, Step(via[-1].link, False))]
    parents = [via for via in parents if is_copied(problem, Step(via[-1].link, False))]
    if link:
        own, peers = LIMITS.earlier_horizons
        wanted = [*((n, ()) for n in own), *((n, via) for via in parents for n in peers)]
    else:  # each example joins its peers anew
        sizes = {via: plan.paths.get((*via, Step(via[-1].link, False))) for via in parents}
        wanted = [(0, via) for via, size in sizes.items() if size and size.per_example <= LIMITS.max_peers]
    labels = outcome_classes(problem, classes)
    if len(labels) > LIMITS.max_equalities:
        return []
    return [Earlier(n, str(problem.question.horizon), via, label) for n, via in wanted for label in labels]
