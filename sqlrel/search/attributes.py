"""Chooses what a path's conditions may test, and whether the examples share its history. No label is read."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from sqlrel.compute.costs import COSTS
from sqlrel.compute.examples import Examples
from sqlrel.language import refinement
from sqlrel.language.bias import Bias
from sqlrel.language.derivations import age_along, durations, row_arithmetic
from sqlrel.language.paths import column_of, is_category, is_to_one, readable_steps
from sqlrel.language.terms import Aggregate, Attribute, Condition, Field, Formula, Holds, Own, Path, Test, Value, over
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Link
from sqlrel.search.config import LIMITS, TUNING
from sqlrel.search.left_out import Omission
from sqlrel.search.plan import Plan, Reach
from sqlrel.wording.english import describe

Kinds = Mapping[Link, list[Test]]  # the few kinds of row that a link leads down to


def choose_attributes(
    examples: Examples, bias: Bias, plan: Plan, path: Path, own: list[Field], kinds: Kinds
) -> tuple[list[Attribute], bool]:
    """`own` are the example's fields to compare with."""
    problem, size = examples.problem, plan.paths[path]
    is_match, is_crowded = size.reach is Reach.MATCH, size.per_example > LIMITS.compared_coming_rows
    tiers: dict[tuple[int, ...], list[Attribute]] = defaultdict(list)
    for each in refinement.attributes(problem, bias, path, plan.paths, own):
        if isinstance(each.value, Holds) and path[-1].coming and (path[0].is_match or is_crowded):
            continue  # a comparison would join the coming rows to each example, and not just to each cutoff
        is_needed = each == age_along(problem, path) or not any(tier := _tier(each.value))
        tiers[() if is_needed else tier].append(each)
    tested = tiers.pop((), [])
    if bias.rich and size.reach is not Reach.CHAIN:
        tested += _arithmetic(problem, path, size.reach)
        tested += [Attribute(len(path) - 1, each) for each in _roll_ups(problem, path, kinds) if bias.nested]
    is_large = is_match or size.per_example * len(examples) >= COSTS.shared_rows
    is_shared = is_match or (is_large and examples.sharing(path) >= COSTS.shared_cutoffs)
    room = int(bias.breadth * TUNING.further_columns)
    if size.reach is not Reach.OWN and not size.multiplies:  # fewer examples would not make it any smaller
        n_rows = size.held if is_shared else size.per_example * len(examples)
        room = min(room, int(LIMITS.shared_cells / (n_rows + 1)) - len(tested))
    for _, alike in sorted(tiers.items()) if not is_match else ():
        if len(alike) <= room:
            tested, room = tested + alike, room - len(alike)
        else:
            for each in alike:
                plan.left_out.add(path, Omission.TOO_MANY_COLUMNS, describe(each.value, problem.table))
    tested = list(dict.fromkeys(tested))
    # Joined for each cutoff, a path that repeats rows has histograms too.
    if not is_shared or (size.multiplies and size.per_example <= COSTS.joined_per_cutoff):
        return tested, False
    apart = examples.unshareable(path, tested)
    apart |= {each for each in tested if _is_ordered_comparison(each) and size.per_example > COSTS.joined_per_cutoff}
    for each in (each for each in tested if each in apart and not is_match):
        plan.left_out.add(path, Omission.PER_EXAMPLE, describe(each.value, problem.table))
    return [each for each in tested if each not in apart], True


def _tier(value: Value) -> tuple[int, ...]:
    """Zeros for a row's own columns. Attributes of one tier are kept together or not at all."""
    if isinstance(value, Holds) and isinstance(own := value.test.operand, Own):
        return 1 + len(getattr(value.test.value, "via", ())), 1, value.test.operator != "=", len(own.field.via)
    if isinstance(value, Aggregate):
        return len(value.clause), 2, value.of is not None
    return (len(getattr(value, "via", ())),)


def _is_ordered_comparison(attribute: Attribute) -> bool:
    return isinstance(attribute.value, Holds) and attribute.value.test.operator != "="


def _arithmetic(problem: Problem, path: Path, reach: Reach) -> list[Attribute]:
    """Within the path's last row, where there are few ways to combine its columns."""
    table, last = path[-1].target, len(path) - 1
    near = refinement.row_values(problem, path, 1)
    numbers = _numbers(problem, path)
    # A number that comes late is often the outcome of one that was known, as hours spent are of an estimate.
    late = [each for each in numbers if column_of(problem, table, each).late]
    outcomes = [Formula(each, "/", known) for each in late for known in numbers if known not in late]
    looked_up = [
        each for each in near if isinstance(each, Field) and each.via and not is_category(problem, table, each)
    ]
    products = row_arithmetic(numbers, "*") or row_arithmetic([*numbers, *looked_up] * (reach is Reach.OWN), "*")
    found = (some for some in (outcomes or products, durations(problem, table, near)) if len(some) <= LIMITS.formulas)
    return [Attribute(last, each) for some in found for each in some]


def _numbers(problem: Problem, path: Path) -> list[Field]:
    values = refinement.row_values(problem, path, 0)
    return [each for each in values if isinstance(each, Field) and not is_category(problem, path[-1].target, each)]


def _roll_ups(problem: Problem, path: Path, kinds: Kinds) -> Iterator[Aggregate]:
    """An undated child takes its parent's time, so its totals are as good as columns of the parent."""
    for step in readable_steps(problem, path) if refinement.own_age(problem, path) else ():
        if not is_to_one(problem, step) and not problem.schema.table(step.target).time:
            count, numbers = over((step,)), _numbers(problem, (*path, step))
            products = row_arithmetic(numbers, "*")
            measures: list[Value] = [*numbers, *products] if len(products) <= LIMITS.formulas else []
            yield count
            yield from (replace(count, function="sum", of=each) for each in measures)
            yield from (over((step,), "exists").where(Condition(0, test)) for test in kinds.get(step.link, ()))
