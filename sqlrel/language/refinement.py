"""The refinement operator that all learners share: what may be tested, aggregated and added to a clause."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from sqlrel.language.bias import Bias
from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.paths import (
    column_of,
    end_of,
    is_category,
    is_oriented,
    is_to_one,
    lookups,
    n_leading_lookups,
    next_steps,
)
from sqlrel.language.terms import (
    Age,
    Aggregate,
    Attribute,
    Calendar,
    Condition,
    Contains,
    Day,
    Field,
    Holds,
    Literal,
    Own,
    Path,
    Ratio,
    Recency,
    Test,
    TextLength,
    Value,
    over,
)
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind, Type

EXAMPLE_LOOKUPS = 3  # to-one steps from the example
ROW_LOOKUPS = 2  # to-one steps from any other row


def free_texts(problem: Problem, path: Path, max_lookups: int) -> list[Field]:
    """Those of the row at the end of a path, and of the rows that it looks up."""
    tables = ((via, end_of(problem, path + via)) for via in lookups(problem, path, max_lookups))
    return [Field(column.name, via) for via, table in tables for column in table.columns if column.kind is Kind.TEXT]


def row_values(problem: Problem, path: Path, max_lookups: int) -> list[Field | Age | Day]:
    """The readable columns of the row at the end of a path, and of the rows that it looks up."""
    values: list[Field | Age | Day] = []
    for via in lookups(problem, path, max_lookups):
        reached = path + via
        table = problem.schema.table(reached[-1].target if reached else problem.table)
        for column in sorted(table.columns, key=lambda column: column.name):
            if column.kind in (Kind.NONE, Kind.TEXT) or (
                not reached and column.name in (*problem.outcome, problem.cutoff)
            ):
                continue
            if column.own_only and reached:
                continue
            if problem.cutoff and (column.kind is Kind.MOMENT or column.name == table.time):
                values.append(Age(column.name, via, problem.has_calendar))
            else:
                values.append(Day(column.name, via) if column.kind is Kind.MOMENT else Field(column.name, via))
    return values


def example_values(problem: Problem, bias: Bias) -> list[Value]:
    values: list[Value] = list(row_values(problem, (), EXAMPLE_LOOKUPS))
    if bias.rich:
        values += map(TextLength, free_texts(problem, (), EXAMPLE_LOOKUPS))
    if bias.rich and problem.has_calendar:
        is_date = problem.examples.column(problem.cutoff or "").type is Type.DATE
        values += map(Calendar, ("year", "month", "day", "weekday", *(() if is_date else ("hour",))))
    elif bias.rich and problem.cutoff:
        values.append(Calendar("value"))
    return values


def own_age(problem: Problem, path: Path) -> Age | None:
    """The age of the rows at the end of a path, if they have a time of their own and are not still to come."""
    time = problem.schema.table(path[-1].target).time
    return Age(time, in_days=problem.has_calendar) if time and problem.cutoff and not path[-1].coming else None


def planned_age(problem: Problem, path: Path) -> Age | None:
    """That of coming rows, by their planned date. It is at most 0."""
    return Age(coming.column, in_days=problem.has_calendar) if (coming := path[-1].coming) else None


def attributes(
    problem: Problem, bias: Bias, path: Path, affordable: Collection[Path], own: list[Field]
) -> list[Attribute]:
    """All that a condition on the path's rows may test. `own` are the example's fields to compare with."""
    found = []
    last, is_direct = len(path) - 1, n_leading_lookups(problem, path) == len(path) - 1
    for position, step in enumerate(path):
        if is_to_one(problem, step):
            continue
        reached = path[: position + 1]
        # Longer paths have many more joined rows and seldom need as many columns, so they look less far.
        max_lookups = ROW_LOOKUPS if is_direct or _starts_at_example(problem, path, position) else 1
        values: list[Value] = list(row_values(problem, reached, max_lookups))
        if bias.rich and position == last:
            values += _comparisons(problem, reached, own, max_lookups)
            values += map(TextLength, free_texts(problem, reached, 0))
        found += [Attribute(position, value) for value in values]
    if age := planned_age(problem, path):  # even where it is the key
        found.append(Attribute(last, age))
    if bias.rich and own_age(problem, path):
        found.append(Attribute(last, Recency()))
    if bias.rich and bias.nested:
        found += [Attribute(last, value) for value in _nested(problem, path, affordable)]
    return list(dict.fromkeys(found))


def _starts_at_example(problem: Problem, path: Path, position: int) -> bool:
    """Whether the position is the path's last, and the path only descends once it has started to."""
    return position == len(path) - 1 and not any(step.up for step in path[n_leading_lookups(problem, path) :])


def _nested(problem: Problem, path: Path, affordable: Collection[Path]) -> Iterator[Aggregate]:
    for via in lookups(problem, path, 1):
        for step in next_steps(problem, path + via):
            onward = (*via, step)
            if is_to_one(problem, step) or not _is_affordable(problem, path, onward, affordable):
                continue
            yield over(onward)
            values = () if via else row_values(problem, path + onward, 0)
            numbers = [v for v in values if isinstance(v, Field) and not is_category(problem, step.target, v)]
            for value in numbers:
                yield from (over(onward, function, Attribute(0, value)) for function in ("sum", "max"))


def _is_affordable(problem: Problem, path: Path, onward: Path, affordable: Collection[Path]) -> bool:
    ends = problem.schema.table(path[-1].target).symmetric
    if is_oriented(problem, path[-1]) and onward[0].up and ends[0] in onward[0].link.columns:
        # Paths leave a symmetric row by its second end only; by the first they are as large.
        mirrored = tuple(ends[1] if name == ends[0] else name for name in onward[0].link.columns)
        onward = (replace(onward[0], link=replace(onward[0].link, columns=mirrored)), *onward[1:])
    return path + onward in affordable


def _comparisons(problem: Problem, path: Path, own: list[Field], max_lookups: int) -> Iterator[Holds]:
    """A row's numbers against the example's, and its categories and links against those of the same name or parent."""
    table = path[-1].target
    fields = [value for value in row_values(problem, path, max_lookups) if isinstance(value, Field)]
    own_numbers = [field for field in own if not is_category(problem, problem.table, field)]
    numbers = [field for field in fields if not is_category(problem, table, field)]
    for field in numbers:
        for other in own_numbers:
            if not field.via and (not other.via or field.column == other.column):
                yield Holds(Test(field, ">", Own(other)))
                yield Holds(Test(field, "<=", Own(other)))
    own_categories = [field for field in own if field not in own_numbers]
    for field in (field for field in fields if field not in numbers):
        column = column_of(problem, table, field)
        for other in own_categories:
            is_near = not other.via and column.type is Type.TEXT
            if column_of(problem, problem.table, other).type is column.type and (
                is_near or field.column == other.column
            ):
                yield Holds(Test(field, "=", Own(other)))
    for field, parent in references(problem, path):
        for other, own_parent in references(problem, ()):
            same_type = column_of(problem, table, field).type is column_of(problem, problem.table, other).type
            if parent == own_parent and same_type and not column_of(problem, table, field).type.is_moment:
                yield Holds(Test(field, "=", Own(other)))


def references(problem: Problem, path: Path) -> Iterator[tuple[Field, tuple[str, ...]]]:
    """The single-column links of a row and of those it looks up, each with what it points at."""
    for via in lookups(problem, path, 1):
        for step in next_steps(problem, path + via):
            if step.up and len(step.link.columns) == 1:
                yield Field(step.link.columns[0], via), (step.target, *step.link.to_columns)


def counted(problem: Problem, bias: Bias, path: Path) -> list[Attribute]:
    """What is never tested, but whose different values are counted: the rows referred to, and the days."""
    if not bias.rich:
        return []
    values: list[Value] = [
        Field(step.link.to_columns[0], (step,))
        for step in next_steps(problem, path)
        if step.up and len(step.link.columns) == 1 and not step.at_an_end
    ]
    if (age := own_age(problem, path)) and problem.has_calendar:
        values.append(Day(age.column))
    return [Attribute(len(path) - 1, value) for value in values]


def summaries(problem: Problem, bias: Bias, path: Path, varying: Collection[Attribute]) -> list[Aggregate]:
    """The aggregates with no conditions over the attributes that vary."""
    last, table = len(path) - 1, path[-1].target
    timed = bias.rich and own_age(problem, path) is not None
    found = [over(path), *(over(path, "count_distinct", attribute) for attribute in counted(problem, bias, path))]
    for attribute in varying:
        position, value = attribute
        if isinstance(value, Recency | Holds):
            continue
        if value == planned_age(problem, path[: position + 1]):
            found.append(over(path, "until", attribute))
        elif value == own_age(problem, path[: position + 1]):
            if bias.rich and (position == last or not timed):
                found += [over(path, function, attribute) for function in ("min", "max")]
                found += [over(path, function, attribute) for function in ("gap", "overdue") if position == last]
        elif position == last:
            found += [over(path, function, attribute) for function in _functions(problem, bias, table, value, timed)]
    return found


def _functions(problem: Problem, bias: Bias, table: str, value: Value, timed: bool) -> list[str]:
    if isinstance(value, Age | Day):
        return ["min", "max"]
    if isinstance(value, Contains):  # counts and shares say the same more plainly
        return ["latest"] * timed
    if isinstance(value, TextLength):
        return ["avg"]
    kind = Kind.CATEGORY if is_category(problem, table, value) else Kind.NUMBER
    return [
        name
        for name, function in FUNCTIONS.items()
        if kind in function.takes
        and not (kind is Kind.NUMBER and function.whole)  # how many different amounts there are says little
        and (bias.rich or function.in_papers)
        and (timed or not function.timed)
        and len(getattr(value, "via", ())) <= function.max_lookups
    ]


def refined(feature: Value, condition: Condition) -> Value:
    """The feature with one more condition on the rows that it aggregates."""
    if isinstance(feature, Ratio):
        numerator, denominator = (part.where(condition) for part in (feature.numerator, feature.denominator))
        return replace(feature, numerator=numerator, denominator=denominator)
    if isinstance(feature, Holds):
        return Holds(replace(feature.test, value=refined(feature.test.value, condition)))
    assert isinstance(feature, Aggregate)
    return feature.where(condition)


def extensions(aggregate: Aggregate, paths: Collection[Path]) -> list[Aggregate]:
    """A count or an existence test with one more link from any of its rows, which keep their conditions.

    The new literal comes last. Those after the row that it leaves from become a branch of that row.
    """
    if aggregate.of is not None or any(isinstance(test.value, Recency) for _, test in aggregate.conditions):
        return []
    found = []
    for path in paths:
        shared = next((i for i, (a, b) in enumerate(zip(path, aggregate.path, strict=False)) if a != b), None)
        shared = min(len(path), len(aggregate.path)) if shared is None else shared
        onward = path[shared:]
        if not onward or sum(not step.up for step in onward) != 1 or all(step.up for step in path[:shared]):
            continue
        kept = list(aggregate.clause[:shared])
        if rest := aggregate.clause[shared:]:
            branch = Aggregate("instances" if aggregate.function == "instances" else "exists", rest)
            kept[-1] = Literal(kept[-1].step, (*kept[-1].conditions, Test(branch, ">", 0)))
        found.append(Aggregate(aggregate.function, (*kept, *map(Literal, onward))))
    return found


def regroupings(aggregate: Aggregate) -> list[Aggregate]:
    """An aggregate over two to-many steps, taken per row of the first: "orders with such an item" for "such items"."""
    downs = [i for i, literal in enumerate(aggregate.clause) if not literal.step.up]
    if len(downs) < 2 or aggregate.back or any(isinstance(test.value, Recency) for _, test in aggregate.conditions):
        return []
    split = downs[-2] + 1
    outer, inner = aggregate.clause[:split], replace(aggregate, clause=aggregate.clause[split:])
    if inner.function not in ("count", "sum", "avg", "min", "max"):
        return []
    found = [Aggregate(function, outer, inner) for function in ("avg", "max", "min")]
    if inner.function == "count":
        tests = [*(Test(inner, ">", n) for n in range(3)), Test(inner, "<=", 0)]
        found += [Aggregate("count", outer).where(Condition(split - 1, test)) for test in tests]
    return found
