"""Which of a path's rows its aggregates can use, so that the others need be neither sorted nor grouped."""

from collections.abc import Iterable, Sequence

from sqlrel.language.refinement import own_age
from sqlrel.language.terms import Age, Aggregate, Attribute, Condition, Recency
from sqlrel.schema.problem import Problem


def limits_of(aggregate: Aggregate) -> list[Condition]:
    """Its conditions that keep only recent rows: the last few, and then windows."""
    limits = [
        each
        for each in aggregate.conditions
        if isinstance(each.test.value, Age | Recency)
        and each.test.operator in ("within", "<=")
        and isinstance(each.test.operand, int | float)
    ]
    return sorted(limits, key=lambda each: isinstance(each.test.value, Age))


def widest(limits: Iterable[Condition]) -> list[Condition]:
    """A row that meets any of the limits meets one of these."""
    in_order = sorted(limits, key=lambda each: (each.test.operand, each.test.operator == "<="))
    return list({each.attribute: each for each in in_order}.values())


def _reads_places(aggregate: Aggregate) -> bool:
    """Whether it needs each row's very place from the latest, and not just their order."""
    return any(isinstance(each, Recency) for each in (aggregate.of, *(test.value for _, test in aggregate.conditions)))


def longest_windows(problem: Problem, aggregates: Sequence[Aggregate]) -> list[Condition]:
    """Windows outside of which no row counts for any of these aggregates of one path. Empty if any row may."""
    path = aggregates[0].path
    windows = [[each for each in limits_of(a) if isinstance(each.test.value, Age)] for a in aggregates]
    if any(map(_reads_places, aggregates)):
        # The rows keep their places only if the oldest go, and an age that is known late would take newer ones.
        table, age = problem.schema.table(path[-1].target), own_age(problem, path)
        if age is None or table.column(age.column).late or table.awaited_by(age.column):
            return []
        windows = [[each for each in some if each.attribute == Attribute(len(path) - 1, age)] for some in windows]
    return widest(some[0] for some in windows) if all(windows) else []
