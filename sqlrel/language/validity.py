"""Checks that a feature from outside, such as a model file's, has a meaning under a task."""

import math
from collections.abc import Iterator
from itertools import chain

from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.inputs import attributes_of
from sqlrel.language.paths import (
    can_match,
    column_of,
    is_category,
    is_to_one,
    matchable_tables,
    planned_dates,
    shared_fields,
)
from sqlrel.language.terms import (
    Age,
    Aggregate,
    AsNumber,
    Calendar,
    Contains,
    Day,
    Decay,
    Earlier,
    Elapsed,
    Field,
    Formula,
    Holds,
    Own,
    Path,
    Ratio,
    Recency,
    Season,
    Step,
    Term,
    Test,
    TextLength,
    UserFeature,
    Value,
    Weight,
    Words,
    children,
    walk,
)
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind, Link, Type

MAX_SHARED = 2  # values in a match


def check_feature(problem: Problem, feature: Value) -> None:
    """Raises ValueError, with the reason."""
    for fault in chain(_misplaced_matches(feature), _faults(problem, problem.table, feature, is_last=False)):
        raise ValueError(fault)
    if is_category(problem, problem.table, feature):
        raise ValueError("a feature is not a number")


def _faults(problem: Problem, table: str, value: Value, is_last: bool) -> Iterator[str]:
    if isinstance(value, Age | Calendar | Recency) and not problem.cutoff:
        yield "a feature needs a cutoff, and the task has none"
    match value:
        case Field() | Age() | Day():
            yield from _path_faults(table, value.via)
            if any(step.coming for step in value.via):
                yield "coming rows are aggregated, and never looked up"
            column = column_of(problem, table, value)
            if not all(is_to_one(problem, step) for step in value.via):
                yield f"{column.name!r} is looked up through a to-many link"
            if isinstance(value, Age | Day) and not (column.type.is_moment or column.type.is_number):
                yield f"{column.name!r} is not a time"
        case Earlier(n_horizons, _, via):
            yield from _path_faults(table, via)
            is_counted = 0 < n_horizons <= 100 if problem.question.entity else via and not n_horizons
            is_parent = not via or (via[-1].source == problem.entities.name and all(step.up for step in via))
            if not (problem.question.computes_label and is_counted and is_parent):
                yield "an earlier outcome does not fit the task"
        case UserFeature(name) if name not in dict(problem.question.features):
            yield f"the task has no feature {name!r}"
        case Recency() if not (is_last and problem.schema.table(table).time):
            yield "only the dated rows at the end of a clause have a recency"
        case Holds(test):
            yield from _test_faults(problem, table, test, is_last=False)
        case Ratio(prior=prior) if not math.isfinite(prior * value.prior_rows):
            yield "a mean is shrunk towards no number"
        case Season(usual=usual) if not math.isfinite(usual):
            yield "a season's usual value is no number"
        case Ratio() | Formula() | Season():
            for part in (each for each in children(value) if isinstance(each, Value)):
                yield from _faults(problem, table, part, is_last=False)
                if is_category(problem, table, part):
                    yield "arithmetic needs numbers"
        case Elapsed(start, end):
            for part in (start, end):
                yield from _faults(problem, table, part, is_last=False)
                if not column_of(problem, table, part).type.is_moment:
                    yield f"{part.column!r} is not a date"
        case Decay(age, _, if_known):
            for each in filter(None, (age, if_known)):
                yield from _faults(problem, table, each, is_last=False)
        case TextLength(text) | AsNumber(text) | Contains(Words(text), _):
            yield from _text_faults(problem, table, text)
        case Weight():
            yield from _weight_faults(problem, table, value)
        case Words():
            yield "words are read only by their weights, or by whether one is there"
        case Aggregate():
            yield from _path_faults(table, value.path)
            if any(step.coming for step in value.path):
                yield from _coming_faults(problem, value)
            if value.path[0].is_match:
                yield from _match_faults(problem, value.path[0])
            if any(isinstance(term, Earlier | UserFeature) for term in walk(value)):
                yield "an earlier outcome or a user's feature is inside an aggregate"
            last = len(value.clause) - 1
            for position, test in value.conditions:
                yield from _test_faults(problem, value.path[position].target, test, position == last)
            if measure := value.measure:
                yield from _faults(problem, value.path[measure.position].target, measure.value, is_last=False)
            if Kind.MOMENT in FUNCTIONS[value.function].takes and not isinstance(value.of, Age):
                yield f"{value.function} needs an age"
            if FUNCTIONS[value.function].timed:
                yield from _faults(problem, value.path[-1].target, Recency(), is_last=True)


def _misplaced_matches(term: Term, is_outermost: bool = True) -> Iterator[str]:
    if isinstance(term, Step) and (term.is_match or term.shared):
        yield "a match can only start the path of an outermost aggregate"
    parts = list(children(term))
    if isinstance(term, Aggregate) and is_outermost and (first := term.clause[0]).step.is_match:
        parts[:1] = [*first.step.shared, *first.conditions]
    for part in parts:
        yield from _misplaced_matches(part, is_outermost and not isinstance(term, Aggregate))


def _coming_faults(problem: Problem, aggregate: Aggregate) -> Iterator[str]:
    step, last = aggregate.path[-1], len(aggregate.clause) - 1
    if not step.coming or step.up or any(each.coming for each in aggregate.path[:-1]):
        yield "only the last rows of a clause can be coming ones"
        return
    if step.coming.horizon != problem.question.horizon:
        yield "coming rows need the task's horizon"
    if step.coming.column not in planned_dates(problem, problem.schema.table(step.target)):
        yield f"{step.target!r} has no rows that are known before their {step.coming.column!r}"
    read = [value for at, value in attributes_of(problem, aggregate) if at == last]
    if FUNCTIONS[aggregate.function].timed or Recency() in read:
        yield "coming rows have no latest"
    if not all(each.up for value in read for each in _first_steps(value)):
        yield "the children of a coming row are not known"


def _first_steps(term: Term) -> Iterator[Step]:
    """Those by which it leaves its row."""
    if isinstance(term, Aggregate | Field | Age | Day):
        yield from (term.path if isinstance(term, Aggregate) else term.via)[:1]
    elif not isinstance(term, Own):
        yield from (step for child in children(term) for step in _first_steps(child))


def _match_faults(problem: Problem, step: Step) -> Iterator[str]:
    if step.up or step.link != Link(step.target, (), problem.table, ()) or len(step.shared) > MAX_SHARED:
        yield "a match is damaged"
    if not step.coming and step.target not in matchable_tables(problem):
        yield f"a match needs a cutoff, and stored rows with a time, which {step.target!r} lacks"
    for test in step.shared:
        if not (test.operator == "=" and isinstance(test.value, Field) and isinstance(test.operand, Own)):
            yield "a match compares only columns with the example's, for equality"
            return
        yield from _test_faults(problem, step.target, test, is_last=False)
    for theirs, own in shared_fields(step):
        sides = (step.target, theirs), (problem.table, own)
        for table, field in sides:
            if not can_match(problem, table, field):
                yield f"a match cannot share {field.column!r}, as it is no category or link"
        if len({column_of(problem, table, field).type for table, field in sides}) > 1:
            yield f"{theirs.column!r} and {own.column!r} differ in type"
        if not set(own.via[0].source_columns if own.via else [own.column]).isdisjoint(problem.outcome):
            yield "a match reads the example's outcome"


def _text_faults(problem: Problem, table: str, text: Field) -> Iterator[str]:
    yield from _faults(problem, table, text, is_last=False)
    column = column_of(problem, table, text)
    if column.type is not Type.TEXT or column.kind is Kind.NUMBER:
        yield f"{column.name!r} is not text"


def _weight_faults(problem: Problem, table: str, weight: Weight) -> Iterator[str]:
    if isinstance(weight.of, Words):
        yield from _text_faults(problem, table, weight.of.text)
        if not all(isinstance(word, str) and word and " " not in word for word in weight.table.values):
            yield "a table of words holds something else"
    else:
        yield from _faults(problem, table, weight.of, is_last=False)
        if not is_category(problem, table, weight.of):
            yield "only a category or a text has weights"


def _test_faults(problem: Problem, table: str, test: Test, is_last: bool) -> Iterator[str]:
    yield from _faults(problem, table, test.value, is_last)
    if isinstance(test.operand, Own):
        yield from _faults(problem, problem.table, test.operand.field, is_last=False)


def _path_faults(table: str, path: Path) -> Iterator[str]:
    for step in path:
        if step.source != table:
            yield f"the link {step.link} does not start at {table!r}"
        table = step.target
