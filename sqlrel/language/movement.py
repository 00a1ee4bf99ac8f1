"""Which way a value moves when something that it is made from rises."""

from collections.abc import Callable, Iterable, Iterator

from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.paths import column_of, end_of
from sqlrel.language.terms import Age, Aggregate, AsNumber, Day, Field, Formula, Holds, Own, Test, Value, children
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Type

Place = tuple[str, str]  # a table and a column
Sign = int | None  # 1 for up, -1 for down, 0 for not at all, and None for either way
SignOf = Callable[[Value, str | None], Sign]  # of a value of a row of that table; with no table, of the example

_FOLLOWING = ("sum", "avg", "min", "max", "latest", "first", "median")  # they never fall when a row's value rises


def place_of(problem: Problem, table: str | None, value: Value) -> Place | None:
    if isinstance(value, Field | Age | Day):
        return end_of(problem, value.via, table or problem.table).name, value.column
    return None


def parts_of(value: Value, table: str | None) -> Iterator[tuple[str | None, Value]]:
    """The values that it is directly made from, each with the table of its row."""
    if isinstance(value, Aggregate):
        for literal in value.clause:
            for test in (*literal.step.shared, *literal.conditions):
                yield from _sides(test, literal.step.target)
        if value.measure:
            yield value.path[value.measure.position].target, value.measure.value
    elif isinstance(value, Holds):
        yield from _sides(value.test, table)
    else:
        yield from ((table, each) for each in children(value) if isinstance(each, Value))


def _sides(test: Test, table: str | None) -> Iterator[tuple[str | None, Value]]:
    yield table, test.value
    if isinstance(test.operand, Own):
        yield None, test.operand.field


def agreed(signs: Iterable[Sign]) -> Sign:
    moving = set(signs) - {0}
    return None if len(moving) > 1 else next(iter(moving), 0)


def _times(sign: Sign, factor: Sign) -> Sign:
    return 0 if sign == 0 else None if sign is None or factor is None else sign * factor


def movement(problem: Problem, value: Value, given: SignOf, table: str | None = None) -> Sign:
    """`given` says which way the things that move do so, and is 0 for all else."""

    def of(part: Value, row: str | None = table) -> Sign:
        return movement(problem, part, given, row)

    def of_test(test: Test, row: str | None) -> Sign:
        way: Sign = {">": 1, "<=": -1}.get(test.operator)
        if isinstance(test.value, Field) and test.operator == "missing":
            return 0
        if isinstance(test.value, Field) and test.operator == "=" and not isinstance(test.operand, Own):
            is_flag = column_of(problem, row or problem.table, test.value).type is Type.BOOLEAN
            way = (1 if test.operand == "true" else -1) if is_flag else None
        own = of(test.operand.field, None) if isinstance(test.operand, Own) else 0
        return _times(agreed([of(test.value, row), _times(own, -1)]), way)

    match value:
        case Holds(test):
            of_parts = of_test(test, table)
        case Formula(left, "+" | "-" as operator, right):
            of_parts = agreed([of(left), _times(of(right), 1 if operator == "+" else -1)])
        case AsNumber(text):
            of_parts = of(text)
        case Aggregate(function, clause):
            tests = (
                of_test(test, each.step.target) for each in clause for test in (*each.step.shared, *each.conditions)
            )
            measure = of(value.measure.value, value.path[value.measure.position].target) if value.measure else 0
            # A highest value is missing until it has a row, and a missing value has no place in the order.
            by_rows = _times(agreed(tests), 1 if FUNCTIONS[function].grows and FUNCTIONS[function].whole else None)
            way = 1 if function in _FOLLOWING else 0 if function == "count" else None
            of_parts = agreed([by_rows, _times(measure, way)])
        case _:
            of_parts = _times(agreed(of(part, row) for row, part in parts_of(value, table)), None)
    return agreed([given(value, table), of_parts])
