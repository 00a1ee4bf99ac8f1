"""Chooses what a path's conditions may test, and whether the examples share its history."""

from collections.abc import Callable, Iterable

from sqlrel.compute.costs import COSTS
from sqlrel.compute.examples import Examples
from sqlrel.language import refinement
from sqlrel.language.bias import Bias
from sqlrel.language.derivations import durations, row_arithmetic
from sqlrel.language.paths import is_category
from sqlrel.language.terms import Aggregate, Attribute, Field, Holds, Path, Value, operands_of
from sqlrel.schema.problem import Problem
from sqlrel.search.config import SEARCH
from sqlrel.search.left_out import Reason
from sqlrel.search.plan import Plan
from sqlrel.search.probe import Probe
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
        each for each, its in plan.paths.items() if not its.multiplies or its.per_example <= SEARCH.repeating_rows
    ]
    tested = refinement.attributes(problem, bias, path, nestable, own)
    if bias.rich and size.is_own:
        tested += _arithmetic(problem, probe, path, size.per_example, tested)
    compares = any(isinstance(each.value, Holds) for each in tested)

    def leave_out(dropped: list[Attribute], reason: Reason) -> None:
        for each in dropped:
            plan.left_out.add(path, reason, describe(each.value, problem.table))
            tested.remove(each)

    def is_too_costly(attribute: Attribute) -> bool:
        value = attribute.value
        if attribute not in apart:
            return (
                isinstance(value, Holds) and value.test.operator != "=" and size.per_example > SEARCH.joined_per_cutoff
            )
        joined = plan.paths.get(path + value.path, size) if isinstance(value, Aggregate) else size
        return max(size.per_example, joined.per_example) > SEARCH.joined_per_cutoff

    is_large = size.per_example * len(searched) >= SEARCH.shared_rows
    is_shared = is_large and examples.sharing(path, compares) >= COSTS.shared_cutoffs
    apart = examples.unshareable(path, tested) if is_shared else set()
    leave_out(list(filter(is_too_costly, tested)) if is_shared else [], Reason.PER_EXAMPLE)
    kinds = [([each for each in tested if is_of(each.value)], most()) for is_of, most in _CAPS]
    if not size.is_own and not size.multiplies:  # fewer examples would not make it any smaller
        times = refinement.time_attributes(problem, bias, path)
        fewest, cells = SEARCH.shared_cells
        n_rows = size.held if is_shared and apart.isdisjoint(tested) else size.per_example * len(searched)
        kinds.append(([each for each in tested if each not in times], max(fewest, int(cells / (n_rows + 1)))))
    if kinds := [(kind, most) for kind, most in kinds if len(kind) > most]:
        evidence = probe.column_evidence(path, [each for kind, _ in kinds for each in kind], size.per_example)
        for kind, most in kinds:
            leave_out(sorted(filter(tested.__contains__, kind), key=lambda each: -evidence[each])[most:], Reason.WEAKER)
    # Joined for each cutoff, a path that repeats rows has histograms too.
    prefers_joining = size.multiplies and size.per_example <= SEARCH.joined_per_cutoff
    is_shared = is_shared and apart.isdisjoint(tested) and not prefers_joining
    return tested, is_shared and searched.sharing(path, compares) >= COSTS.shared_cutoffs


def _arithmetic(problem: Problem, probe: Probe, path: Path, n_rows: float, tested: list[Attribute]) -> list[Attribute]:
    """Within the path's last row. Of many, it keeps those that tell more on a sample than their operands do."""
    table, last = path[-1].target, len(path) - 1
    values = [value for position, value in tested if position == last and len(getattr(value, "via", ())) < 2]
    numbers = [each for each in values if isinstance(each, Field) and not is_category(problem, table, each)]
    elapsed = durations(problem, table, values)

    def evidence_of(some: Iterable[Value]) -> dict[Value, float]:
        attributes = [Attribute(last, each) for each in some]
        found = probe.column_evidence(path, attributes, n_rows)
        return {each.value: found[each] for each in attributes}

    if len(few := [*row_arithmetic(numbers, "*"), *elapsed]) <= SEARCH.max_arithmetic:
        return [Attribute(last, each) for each in few]
    if probe.is_blind:
        return []
    if len(numbers) > SEARCH.max_operands:
        numbers = sorted(numbers, key=evidence_of(numbers).__getitem__, reverse=True)[: SEARCH.max_operands]
    formulas = row_arithmetic(numbers, "*-")
    evidence = evidence_of([*numbers, *formulas, *elapsed])
    to_beat: dict[Value, float] = {
        each: SEARCH.min_improvement * max(map(evidence.__getitem__, operands_of(each))) for each in formulas
    }
    better = [each for each in (*formulas, *elapsed) if evidence[each] > max(to_beat.get(each, 0), SEARCH.min_evidence)]
    return [Attribute(last, each) for each in sorted(better, key=lambda each: -evidence[each])[: SEARCH.max_arithmetic]]
