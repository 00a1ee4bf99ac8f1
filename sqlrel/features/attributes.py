"""Chooses what a path's conditions may test, and whether the examples share its history."""

from collections.abc import Callable

from sqlrel.features.config import SEARCH
from sqlrel.features.examples import Examples
from sqlrel.features.left_out import Reason
from sqlrel.features.planner import Plan
from sqlrel.features.probe import Probe
from sqlrel.language import refinement
from sqlrel.language.bias import Bias
from sqlrel.language.terms import Aggregate, Attribute, Field, Holds, Path, Value
from sqlrel.wording.english import describe

# The kinds that grow faster than a table's columns do, and how many of each are searched.
_CAPS: tuple[tuple[Callable[[Value], bool], Callable[[], int]], ...] = (
    (lambda value: bool(getattr(value, "via", ())), lambda: SEARCH.max_looked_up),
    (lambda value: isinstance(value, Aggregate), lambda: SEARCH.max_nested),
    (lambda value: isinstance(value, Holds), lambda: SEARCH.max_comparisons),
)


def choose_attributes(
    examples: Examples, searched: Examples, bias: Bias, plan: Plan, probe: Probe, path: Path, own: list[Field]
) -> tuple[list[Attribute], bool]:
    """`own` are the example's fields to compare with."""
    problem, size = examples.problem, plan.paths[path]
    nestable = [
        each for each, its in plan.paths.items() if not its.multiplies or its.per_example <= SEARCH.repeating_rows[2]
    ]
    tested = refinement.attributes(problem, bias, path, nestable, own)
    compares = any(isinstance(each.value, Holds) for each in tested)

    def leave_out(dropped: list[Attribute], reason: Reason) -> None:
        for each in dropped:
            plan.left_out.add(path, reason, describe(each.value, problem.table))
            tested.remove(each)

    def is_too_costly(attribute: Attribute) -> bool:
        value = attribute.value
        if attribute not in apart:
            return isinstance(value, Holds) and value.test.operator != "=" and size.per_example > SEARCH.walked
        joined = plan.paths.get(path + value.path, size) if isinstance(value, Aggregate) else size
        return max(size.per_example, joined.per_example) > SEARCH.joined_per_cutoff

    is_large = size.per_example * len(searched) >= SEARCH.shared_rows
    is_shared = is_large and examples.sharing(path, compares) >= SEARCH.shared_cutoffs
    apart = examples.unshareable(path, tested) if is_shared else set()
    leave_out(list(filter(is_too_costly, tested)) if is_shared else [], Reason.PER_EXAMPLE)
    crowded = [(kind, most()) for is_of, most in _CAPS if len(kind := [a for a in tested if is_of(a.value)]) > most()]
    if crowded:
        evidence = probe.column_evidence(path, [each for kind, _ in crowded for each in kind], size.per_example)
        for kind, most in crowded:
            leave_out(sorted(kind, key=lambda each: -evidence[each])[most:], Reason.WEAKER)
    # Joined for each cutoff, a path that repeats rows has histograms too.
    prefers_joining = size.multiplies and size.per_example <= SEARCH.joined_per_cutoff
    is_shared = is_shared and apart.isdisjoint(tested) and not prefers_joining
    return tested, is_shared and searched.sharing(path, compares) >= SEARCH.shared_cutoffs
