"""Which attributes of a path's joined rows an aggregate reads."""

from sqlrel.language.functions import ENDS, FUNCTIONS, PICKS, Statistic
from sqlrel.language.paths import repeats_rows
from sqlrel.language.terms import Age, Aggregate, Attribute, Field, Holds, Own, Recency, Step, walk
from sqlrel.schema.problem import Problem


def time_attribute(problem: Problem, aggregate: Aggregate, statistic: Statistic) -> Attribute | None:
    """What places a row in time, for the statistics that ask."""
    last = len(aggregate.clause) - 1
    if statistic is Statistic.SLOPE:
        time = problem.schema.table(aggregate.clause[last].step.target).time
        return Attribute(last, Age(time or "", in_days=problem.has_calendar))
    return Attribute(last, Recency()) if statistic in ENDS else None


def attributes_of(problem: Problem, aggregate: Aggregate) -> list[Attribute]:
    times = (time_attribute(problem, aggregate, each) for each in FUNCTIONS[aggregate.function].statistics)
    needed = [*(each.attribute for each in aggregate.conditions), aggregate.measure, *times]
    return [attribute for attribute in needed if attribute is not None]


def comparison_of(attribute: Attribute) -> tuple[Attribute, Field] | None:
    """For a comparison with the example: the row's side, and the example's."""
    position, value = attribute
    if isinstance(value, Holds) and isinstance(value.test.operand, Own):
        return Attribute(position, value.test.value), value.test.operand.field
    return None


def branches_of(aggregate: Aggregate) -> list[Attribute]:
    """The nested counts by which an "instances" aggregate multiplies each joined row."""
    if aggregate.function != "instances":
        return []
    tested = dict.fromkeys(Attribute(position, test.value) for position, test in aggregate.conditions)
    return [each for each in tested if isinstance(each.value, Aggregate) and each.value.function == "instances"]


def is_same_on_every_way(problem: Problem, aggregate: Aggregate) -> bool:
    """Whether the aggregated value of a row does not depend on how the path reached it."""
    of = aggregate.of
    if of is None or not repeats_rows(problem, aggregate.path):
        return True
    return not aggregate.back and not any(isinstance(term, Step | Own | Recency) for term in walk(of))


def can_share(problem: Problem, aggregate: Aggregate) -> bool:
    """Whether each row counts for ranges of cutoffs, given that a shared history can hold the attributes."""
    statistics = set(FUNCTIONS[aggregate.function].statistics)
    merges_rows = bool(statistics & {Statistic.DISTINCT, Statistic.MODE}) or repeats_rows(problem, aggregate.path)
    for _, test in aggregate.conditions:
        if isinstance(test.value, Recency) and not (test.operator == "<=" and isinstance(test.operand, int)):
            return False
        if isinstance(test.value, Age) and test.operator == "=":
            return False
        if merges_rows and isinstance(test.operand, Own) and test.operator != "=":
            return False
    adds_ages = isinstance(aggregate.of, Age) and not statistics <= {*PICKS, Statistic.COUNT}
    if adds_ages or isinstance(aggregate.of, Recency) or Statistic.MEDIAN in statistics:
        return False
    return is_same_on_every_way(problem, aggregate)
