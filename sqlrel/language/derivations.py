"""Features that are worked out from others: arithmetic and earlier windows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from sqlrel.language.paths import column_of, next_steps
from sqlrel.language.refinement import own_age
from sqlrel.language.terms import (
    Age,
    Aggregate,
    Attribute,
    Condition,
    Day,
    Elapsed,
    Field,
    Formula,
    Literal,
    Path,
    Ratio,
    Step,
    Test,
    Value,
    aggregates_in,
)
from sqlrel.schema.problem import Problem

_YEAR = 365


def durations(problem: Problem, table: str, values: Sequence[Value]) -> list[Elapsed]:
    """Between the dates among a row's values, both ways round. At least one of each pair is the row's own."""
    days = [Day(each.column, each.via) for each in values if isinstance(each, Age | Day)]
    days = [each for each in days if column_of(problem, table, each).type.is_moment]
    return [Elapsed(start, end) for start in days for end in days if start != end and not (start.via and end.via)]


def row_arithmetic(numbers: Sequence[Field], operators: str) -> list[Formula]:
    """Of two numbers, at least one of which is the row's own."""
    pairs = [(left, right) for left, right in combinations(numbers, 2) if not (left.via and right.via)]
    found = [Formula(left, operator, right) for left, right in pairs for operator in operators]
    return found + [Formula(right, "/", left) for left, right in pairs if "/" in operators]


def between_features(problem: Problem, features: Sequence[Value], own: Sequence[Field]) -> list[Formula]:
    """Differences and ratios of features in one unit, and each amount against the example's own numbers."""
    found = row_arithmetic(own, "*/-")
    aggregates = [each for each in features if isinstance(each, Aggregate) and _unit(each)]
    for left, right in combinations(aggregates, 2):
        found += [Formula(left, operator, right) for operator in "/-" if _unit(left) == _unit(right)]
    found += [Formula(each, "/", field) for each in aggregates for field in own if isinstance(_unit(each), Field)]
    return found + [Formula(each, "-", other) for each in features for other in counterparts(problem, each)]


def _unit(aggregate: Aggregate) -> object:
    if aggregate.of is None or aggregate.function == "count_distinct":
        return aggregate.function != "exists" and "rows"
    if aggregate.function in ("trend", "overdue", "until"):
        return None
    if isinstance(aggregate.of, Field):
        return Field(aggregate.of.column)
    return "days" if isinstance(aggregate.of, Age) else aggregate.of


def counterparts(problem: Problem, feature: Value) -> Iterator[Value]:
    """The same feature of the other side, where a row links to one table twice: the away team's for the home team's."""
    first = next(aggregates_in(feature), None)
    path: Path = first.path if first else getattr(feature, "via", ())
    for i, step in enumerate(path):
        if not step.up:
            return
        for other in next_steps(problem, path[:i]):
            if (
                other.up
                and other != step
                and (other.target, other.target_columns) == (step.target, step.target_columns)
            ):
                yield from _through(feature, i, other)


def _through(feature: Value, position: int, step: Step) -> Iterator[Value]:
    if isinstance(feature, Field | Age | Day):
        yield replace(feature, via=(*feature.via[:position], step, *feature.via[position + 1 :]))
    elif isinstance(feature, Aggregate):
        clause = list(feature.clause)
        clause[position] = Literal(step, clause[position].conditions)
        yield replace(feature, clause=tuple(clause))
    elif isinstance(feature, Ratio):
        [above], [below] = (_through(each, position, step) for each in (feature.numerator, feature.denominator))
        assert isinstance(above, Aggregate) and isinstance(below, Aggregate)
        yield replace(feature, numerator=above, denominator=below)


def age_along(problem: Problem, path: Path) -> Attribute | None:
    """That of the last row with a time of its own, among those that the path descends to or else that date its rows."""
    if path[-1].coming:
        return None
    ages = [(i, own_age(problem, path[: i + 1])) for i in reversed(range(len(path))) if not path[i].up]
    dating = [step for step in next_steps(problem, path) if step.up and own_age(problem, (*path, step))]
    if len(dating) == 1 and dating[0].link in problem.dating_links(path[-1].target):
        ages.append((len(path) - 1, replace(own_age(problem, (*path, *dating)), via=(*dating,))))  # type: ignore[type-var]
    return next((Attribute(i, age) for i, age in ages if age), None)


def _timeless(aggregate: Aggregate) -> Aggregate:
    for condition in (each for each in aggregate.conditions if each.test.is_about_time):
        aggregate = aggregate.without(condition)
    return aggregate


def earlier_windows(feature: Value, longest: float) -> list[Value]:
    """Of an aggregate over one window: the window before it, the change from that, its older half, and a year ago."""
    windows = [each for each in getattr(feature, "conditions", ()) if each.test.is_about_time]
    if not isinstance(feature, Aggregate) or [each.test.operator for each in windows] != ["within"]:
        return []
    (position, window), plain = windows[0], _timeless(feature)
    age, length = window.value, window.operand
    if not isinstance(age, Age) or not isinstance(length, int | float) or isinstance(feature.of, Age):
        return []

    def between(start: int | float, end: int | float) -> Aggregate:
        return plain.where(Condition(position, Test(age, ">", start))).where(
            Condition(position, Test(age, "within", end))
        )

    found: list[Value] = [before := between(length, 2 * length), Formula(feature, "-", before)]
    if length % 2 == 0:
        found.append(between(length // 2, length))
    if age.in_days and 7 <= length <= _YEAR / 2 and longest >= _YEAR:
        found.append(between(_YEAR - length, _YEAR))  # the days that follow the cutoff, a year ago
    return found
