"""Which tables and columns a feature reads, and how the mere passing of time bears on it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sqlrel.language.paths import end_of, is_category, is_to_one
from sqlrel.language.terms import (
    Age,
    Aggregate,
    Attribute,
    Calendar,
    Constant,
    Day,
    Earlier,
    Elapsed,
    Field,
    Own,
    Step,
    Term,
    Test,
    UserFeature,
    Value,
    aggregates_in,
    children,
    over,
    walk,
)
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind
from sqlrel.sql.features import columns_read
from sqlrel.sql.labels.example_rows import define_candidates
from sqlrel.sql.statement import Statement

Place = tuple[str, str]  # a table and a column


class ColumnRead(NamedTuple):
    place: Place
    category: Constant | None = None  # that the column is compared with


def readings(problem: Problem, term: Term, table: str | None = None) -> Iterator[ColumnRead]:
    """Of a term on a row of `table`, by default the example. They include the columns that it joins by."""
    table = table or problem.table
    if isinstance(term, Step) and term.coming:
        yield ColumnRead((term.target, term.coming.column))
    match term:
        case Step(is_match=True):
            if time := problem.schema.table(term.target).time:  # a count of all its rows reads nothing else
                yield ColumnRead((term.target, time))
            for test in term.shared:
                yield from readings(problem, test, term.target)
        case Step():
            yield from (ColumnRead((term.link.table, name)) for name in term.link.columns)
            yield from (ColumnRead((term.link.to, name)) for name in term.link.to_columns)
        case Aggregate():
            for literal in term.clause:
                for part in children(literal):
                    yield from readings(problem, part, literal.step.target)
            if term.measure:
                yield from readings(problem, term.measure.value, term.path[term.measure.position].target)
        case UserFeature():
            reads = columns_read(problem, [term])
            yield from map(
                ColumnRead,
                sorted({*reads.stored, *((table, name) for name in reads.own if not problem.question.entity)}),
            )
        case Own():
            yield from readings(problem, term.field)
        case _:
            if isinstance(term, Field | Age | Day):
                yield ColumnRead(_place(problem, table, term))
            if isinstance(term, Test) and term.operator == "=" and isinstance(term.value, Field):
                yield ColumnRead(
                    _place(problem, table, term.value), None if isinstance(term.operand, Own) else term.operand
                )
            for child in children(term):
                yield from readings(problem, child, table)


def _place(problem: Problem, table: str, value: Field | Age | Day) -> Place:
    return end_of(problem, value.via, table).name, value.column


def places_read(problem: Problem, feature: Value) -> set[Place]:
    places = {each.place for each in readings(problem, feature)}
    return places | places_of_question(problem) if any(isinstance(t, Earlier) for t in walk(feature)) else places


def places_of_question(problem: Problem) -> set[Place]:
    """Those that decide who is an example, and a computed label."""
    statement = Statement(problem)
    define_candidates(statement, (), None, is_labelled=problem.question.computes_label)
    return statement.reads


def column_summaries(problem: Problem, features: Iterable[Value]) -> dict[Place, Value]:
    """For each number or category that the features read, one value per example that shows the column as it is."""
    found: dict[Place, Value] = {}
    summaries = (summary for feature in features for summary in _summaries(problem, feature))
    # Many examples share a match's rows, so an average over them shows a change less surely than any other.
    for summary in sorted(summaries, key=lambda each: isinstance(each, Aggregate) and each.path[0].is_match):
        if place := summarised_column(problem, summary):
            found.setdefault(place, summary)
    return found


def _summaries(problem: Problem, feature: Value) -> Iterator[Value]:
    yield from _own_fields(feature)
    for aggregate in aggregates_in(feature):
        yield from matched_by(aggregate.path[0])
        attributes = [Attribute(position, test.value) for position, test in aggregate.conditions]
        for position, value in filter(None, [aggregate.measure, *attributes]):
            path = aggregate.path[: position + 1]
            for field in _own_fields(value):
                if all(is_to_one(problem, step) for step in path):
                    yield Field(field.column, (*path, *field.via))
                elif not is_category(problem, path[-1].target, field):
                    yield over(path, "avg", Attribute(position, field))


def matched_by(step: Step) -> list[Field]:
    """The example's fields whose values a match's rows share."""
    return [test.operand.field for test in step.shared if isinstance(test.operand, Own)]


def _own_fields(term: Term) -> Iterator[Field]:
    """Those of the row itself and of its lookups."""
    if isinstance(term, Field):
        yield term
    elif not isinstance(term, Aggregate | Own):
        for child in children(term):
            yield from _own_fields(child)


def summarised_column(problem: Problem, value: Value) -> Place | None:
    """The number or category that the value simply shows, or averages."""
    table = problem.table
    if isinstance(value, Aggregate) and value.function == "avg" and value.of and not (value.conditions or value.back):
        table, value = value.path[-1].target, value.of
    if not isinstance(value, Field):
        return None
    table, name = _place(problem, table, value)
    return (table, name) if problem.schema.table(table).column(name).kind in (Kind.NUMBER, Kind.CATEGORY) else None


def tells_the_time(term: Term) -> bool:
    """Whether it is a date or a part of the cutoff, which is bound to move on."""
    if isinstance(term, Elapsed):
        return False
    return isinstance(term, Calendar | Day) or any(map(tells_the_time, children(term)))


def accumulates(problem: Problem, feature: Value) -> bool:
    """Whether it looks back without a bound, as an age or an all-time count does, and so moves as history grows."""
    aggregates = list(aggregates_in(feature))
    if not aggregates:
        return any(isinstance(term, Age | Earlier | UserFeature) for term in walk(feature))
    dated = [each for each in aggregates if any(step.target in problem.timed_tables for step in each.path[-1:])]
    dated = [each for each in dated if not each.path[-1].coming]
    return any(all(test.operator != "within" for _, test in each.conditions) for each in dated)
