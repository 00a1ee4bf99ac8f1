"""Which aggregates can be kept as running totals, so that a hub's history is read once and not per example."""

from sqlrel.language.paths import is_oriented, is_to_one, n_leading_lookups
from sqlrel.language.terms import Age, Aggregate, Field, Own, Path, Step, Value
from sqlrel.schema.problem import Problem


def path_has_totals(problem: Problem, path: Path) -> bool:
    """Lookups, then one plain to-many step to rows that appear at a time of their own or were always there."""
    step = path[-1]
    table = problem.schema.table(step.target)
    return (
        n_leading_lookups(problem, path) == len(path) - 1
        and not is_to_one(problem, step)
        and not is_oriented(problem, step)
        and not all(each.link.at_cutoff for each in path)
        and not _is_late(problem, step)
        and (table.time is not None or table.name not in problem.timed_tables)
    )


def value_has_totals(problem: Problem, path: Path, value: Value) -> bool:
    """Whether every example that sees the value at all sees the same one."""
    if not isinstance(value, Field):
        return False
    changing = {*problem.timed_tables, problem.table, path[-1].source}
    if any(step.target in changing or _is_late(problem, step) for step in value.via):
        return False
    table = problem.schema.table((path + value.via)[-1].target)
    return table.column(value.column).late is None or (not value.via and table.time is not None)


def has_totals(problem: Problem, aggregate: Aggregate) -> bool:
    path = aggregate.path
    if (
        aggregate.function not in ("exists", "count", "instances", "sum", "avg")
        or aggregate.back
        or not path_has_totals(problem, path)
    ):
        return False
    if aggregate.of is not None and not value_has_totals(problem, path, aggregate.of):
        return False
    table = problem.schema.table(path[-1].target)
    for position, test in aggregate.conditions:
        if position != len(path) - 1 or isinstance(test.operand, Own):
            return False
        if test.operator == "within":
            if test.value != Age(table.time or "", in_days=problem.has_calendar):
                return False
        elif not isinstance(test.value, Field) or not value_has_totals(problem, path, test.value):
            return False
        elif test.operator == "missing" and not test.value.via and table.column(test.value.column).late:
            return False  # such a row would count first, and stop counting later
    return True


def _is_late(problem: Problem, step: Step) -> bool:
    sides = ((step.source, step.source_columns), (step.target, step.target_columns))
    return any(problem.schema.table(table).column(name).late for table, names in sides for name in names)
