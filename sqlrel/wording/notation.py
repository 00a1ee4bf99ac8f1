"""Features and rules as logical clauses, in the notation of first-order trees with aggregates.

    a(X) :- count(C, (child(X,C), sex(C,female)), N), N > 2.

A link is a predicate over two rows, and a column is one over a row and its value. X is the example.
A match has no link: its table is a predicate over one row, which is then compared with X.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from sqlrel.language.ranges import Range
from sqlrel.language.terms import (
    Age,
    Aggregate,
    AsNumber,
    Calendar,
    Constant,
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
    Test,
    TextLength,
    UserFeature,
    Value,
    Weight,
    Words,
)
from sqlrel.wording.nouns import role_of
from sqlrel.wording.quantities import as_chosen, describe_constant, describe_number, is_date

_EXAMPLE = "X"
_OPERATORS = {">": ">", "<=": "=<", "=": "=:="}


def feature_clause(feature: Value) -> str:
    body, result = _Writer().value(feature, _EXAMPLE)
    return f"feature({_EXAMPLE},{result}) :- {', '.join(body)}."


def rule_clause(name: str, arguments: Iterable[Constant], conditions: Iterable[Range | Test]) -> str:
    """`name(X, arguments...)` holds where all the conditions do."""
    writer = _Writer()
    body = [
        goal
        for each in conditions
        for goal in (writer.range(each) if isinstance(each, Range) else writer.test(each, _EXAMPLE))
    ]
    head = _goal(name, _EXAMPLE, *map(_constant, arguments))
    return f"{head} :- {', '.join(body)}." if body else f"{head}."


def linear_clause(
    name: str,
    feature: Value,
    slopes: Sequence[float],
    centre: float,
    if_missing: float,
    limits: tuple[float | None, float | None],
) -> str:
    """`name(X, amounts...)`: each slope times how far the feature, held within its limits, lies above the centre."""
    writer = _Writer()
    goals, limited = writer.value(feature, _EXAMPLE)
    for function, limit in zip(("max", "min"), limits, strict=True):
        limited = limited if limit is None else _goal(function, limited, _rounded(limit))
    held, *amounts = (writer.variable(letter) for letter in ("V", *"T" * len(slopes)))
    body = [f"({', '.join(goals)} -> {held} is {limited} ; {held} = {_rounded(if_missing)})"]
    offset = f"({held} {'+' if centre < 0 else '-'} {_rounded(abs(centre))})"
    body += [f"{amount} is {_rounded(slope)}*{offset}" for amount, slope in zip(amounts, slopes, strict=True)]
    return f"{_goal(name, _EXAMPLE, *amounts)} :- {', '.join(body)}."


def floored_sum_clause(name: str, level: float, terms: Sequence[str], floor: float) -> str:
    """`name(X, S)`: the level plus what those predicates give, and at least the floor."""
    amounts = [f"T{number + 1}" for number in range(len(terms))]
    goals = [_goal(term, _EXAMPLE, amount) for term, amount in zip(terms, amounts, strict=True)]
    total = _goal("max", " + ".join([_rounded(level), *amounts]), _rounded(floor))
    return f"{_goal(name, _EXAMPLE, 'S')} :- {', '.join(goals)}, S is {total}."


def _rounded(number: float) -> str:
    return _constant(float(f"{number:.4g}"))


class _Writer:
    """Writes the goals of one clause, in which no variable is used for two things."""

    def __init__(self) -> None:
        self._used = Counter([_EXAMPLE])

    def value(self, value: Value, row: str) -> tuple[list[str], str]:
        """Goals that bind a variable to the row's value, and fail where it is missing."""
        match value:
            case Field() | Age() | Day():
                goals, owner = self._follow(value.via, row)
                goals.append(_goal(value.column, owner, result := self.variable("V")))
                if not isinstance(value, Field):
                    arguments = (_EXAMPLE, result) if isinstance(value, Age) else (result,)
                    goals.append(_goal(type(value).__name__.lower(), *arguments, result := self.variable("V")))
                return goals, result
            case Calendar(part):
                return [_goal(f"cutoff_{part}", _EXAMPLE, result := self.variable("V"))], result
            case Recency():
                return [_goal("recency", _EXAMPLE, row, result := self.variable("N"))], result
            case Earlier(n_horizons, _, via, label):
                goals, owner = self._follow(via, row)
                given = (owner, str(n_horizons), *(() if label is None else (_constant(label),)))
                return [*goals, _goal("earlier_outcome", *given, result := self.variable("V"))], result
            case UserFeature(name):
                return [_goal(name, _EXAMPLE, result := self.variable("V"))], result
            case Holds(test):
                return self._truth(self.test(test, row))
            case Aggregate(function="exists"):
                return self._truth(self._rows(value, row)[0])
            case Aggregate():
                return self._aggregate(value, row)
            case Ratio(numerator, denominator, _, 0):
                return self.value(Formula(numerator, "/", denominator), row)
            case Ratio(numerator, denominator, prior, n):
                (goals, total), (more, count) = self.value(numerator, row), self.value(denominator, row)
                result = self.variable("V")
                return [*goals, *more, f"{result} is ({total} + {n}*{_constant(prior)})/({count} + {n})"], result
            case Formula(left, operator, right):
                (goals, first), (more, second) = self.value(left, row), self.value(right, row)
                guard, result = [f"{second} =\\= 0"] * (operator == "/"), self.variable("V")
                return [*goals, *more, *guard, f"{result} is {first}{operator}{second}"], result
            case Season():
                return self._season(value, row)
            case Elapsed(start, end):
                return self._applied("days_between", [Field(each.column, each.via) for each in (start, end)], row)
            case Decay(age, half_life, if_known):
                known = [] if if_known is None else self.value(if_known, row)[0]
                goals, result = self._applied("decay", [age], row, half_life)
                return [*known, *goals], result
            case TextLength(text):
                return self._applied("text_length", [text], row)
            case AsNumber(text):
                return self._applied("as_number", [text], row)
            case Words(text):
                return self._applied("words", [text], row)
            case Contains(words, word):
                goals, found = self.value(words, row)
                truth, result = self._truth([_goal("member", _constant(word), found)])
                return [*goals, *truth], result
            case Weight(of, _, label, names_class):
                name = "likeliest_class" if names_class else "weight"
                return self._applied(name, [of], row, *(() if label is None else (label,)))
        raise TypeError(value)

    def test(self, test: Test, row: str) -> list[str]:
        value, operand = test.value, test.operand
        if operand == 0 and (goals := self._existence(value, row)) is not None:
            return goals if test.operator == ">" else [_negated(goals)]
        if isinstance(value, Contains) and operand == 0 and test.operator in (">", "<="):
            goals, found = self.value(value.words, row)
            member = _goal("member", _constant(value.word), found)
            return [*goals, member if test.operator == ">" else _negated([member])]
        if isinstance(value, Field) and test.operator == "=" and isinstance(operand, str | int | float):
            goals, owner = self._follow(value.via, row)
            return [*goals, _goal(value.column, owner, _constant(operand))]
        goals, result = self.value(value, row)
        if operand is None:
            return [_negated(goals)]
        if isinstance(operand, Own):
            own, other = self.value(operand.field, _EXAMPLE)
            return [*goals, *own, f"{result} {'==' if test.operator == '=' else _OPERATORS[test.operator]} {other}"]
        if test.operator == "within":
            return [*goals, _goal("within", result, _constant(operand))]
        operator = "==" if isinstance(operand, str) else _OPERATORS[test.operator]
        return [*goals, f"{result} {operator} {_bound(value, operand)}"]

    def range(self, span: Range) -> list[str]:
        bounds = [(operator, bound) for operator, bound in ((">", span.low), ("<=", span.high)) if math.isfinite(bound)]
        if span.is_empty:
            return self.test(Test(span.value, "missing"), _EXAMPLE) if span.or_missing else ["fail"]
        if len(bounds) == 1 and not span.or_missing:
            return self.test(Test(span.value, *bounds[0]), _EXAMPLE)
        goals, result = self.value(span.value, _EXAMPLE)
        if not span.or_missing:
            return [
                *goals,
                *(f"{result} {_OPERATORS[operator]} {_bound(span.value, bound)}" for operator, bound in bounds),
            ]
        outside = [
            f"{result} {'=<' if operator == '>' else '>'} {_bound(span.value, bound)}" for operator, bound in bounds
        ]
        return [_negated([*goals, outside[0] if len(outside) == 1 else f"({' ; '.join(outside)})"])] if bounds else []

    def _existence(self, value: Value, row: str) -> list[str] | None:
        """Goals that hold just where a truth value or a count of rows is over 0."""
        if isinstance(value, Holds):
            return self.test(value.test, row)
        is_count = isinstance(value, Aggregate) and value.function in ("exists", "count", "instances")
        return self._rows(value, row)[0] if is_count and isinstance(value, Aggregate) else None

    def _applied(self, name: str, values: list[Value], row: str, *constants: Constant) -> tuple[list[str], str]:
        """A predicate over the row's values, the constants and a result."""
        read = [self.value(each, row) for each in values]
        goal = _goal(name, *(each for _, each in read), *map(_constant, constants), result := self.variable("V"))
        return [*(each for goals, _ in read for each in goals), goal], result

    def _season(self, season: Season, row: str) -> tuple[list[str], str]:
        """Each year gives a pair, which is 0-0 where the year does not count."""
        goals, pairs = [], []
        for year in zip(season.then, season.before, strict=True):
            (first, then), (second, before) = (self.value(each, row) for each in year)
            pairs.append(pair := self.variable("Y"))
            goals.append(f"({', '.join([*first, *second])}, {before} > 0 -> {pair} = {then}-{before} ; {pair} = 0-0)")
        result = self.variable("V")
        return [*goals, _goal("season", f"[{','.join(pairs)}]", _rounded(season.usual), result)], result

    def _truth(self, goals: list[str]) -> tuple[list[str], str]:
        result = self.variable("V")
        return [f"({', '.join(goals)} -> {result} = 1 ; {result} = 0)"], result

    def _aggregate(self, aggregate: Aggregate, row: str) -> tuple[list[str], str]:
        goals, rows = self._rows(aggregate, row)
        counted = rows[-1]
        if measure := aggregate.measure:
            reading, counted = self.value(measure.value, rows[measure.position])
            goals += reading
        elif aggregate.function == "instances" and len(rows) > 1:
            counted = f"[{','.join(rows)}]"
        result = self.variable("N" if measure is None else "V")
        return [f"{aggregate.function}({counted}, {_grouped(goals)}, {result})"], result

    def _rows(self, aggregate: Aggregate, row: str) -> tuple[list[str], list[str]]:
        """The clause's goals, and the variable of each literal's row."""
        goals, rows = [], []
        for literal in aggregate.clause:
            link, row = self._follow((literal.step,), row)
            goals += [*link, *(goal for test in literal.conditions for goal in self.test(test, row))]
            rows.append(row)
        return goals, rows

    def _follow(self, path: Path, row: str) -> tuple[list[str], str]:
        goals = []
        for step in path:
            initial = re.search("[A-Z]", step.target.upper())
            given, row = () if step.is_match else (row,), self.variable(initial[0] if initial else "R")
            goals.append(_goal(_link_name(step), *given, row))
            goals += [goal for test in step.shared for goal in self.test(test, row)]
            if step.coming:
                horizon, date = step.coming.horizon, self.variable("V")
                length = _constant(str(horizon) if horizon.unit else horizon.amount)
                goals += [_goal(step.coming.column, row, date), _goal("coming", _EXAMPLE, date, length)]
        return goals, row

    def variable(self, letter: str) -> str:
        self._used[letter] += 1
        return letter if self._used[letter] == 1 else f"{letter}{self._used[letter]}"


def _link_name(step: Step) -> str:
    """The table reached, with the link's role where two links could be meant."""
    role, table = role_of(step), step.naming.short(step.target)
    return table if not role else role if step.up else f"{table}_as_{role}"


def _goal(name: str, *arguments: str) -> str:
    return f"{_constant(name)}({','.join(arguments)})"


def _grouped(goals: list[str]) -> str:
    return goals[0] if len(goals) == 1 else f"({', '.join(goals)})"


def _negated(goals: list[str]) -> str:
    return f"\\+ {_grouped(goals)}"


def _bound(value: Value, bound: Constant) -> str:
    if is_date(value):
        return _goal("day", _constant(describe_constant(value, bound)))
    return _constant(as_chosen(value, bound))


def _constant(constant: Constant) -> str:
    if isinstance(constant, bool):
        return str(constant).lower()
    if not isinstance(constant, str):
        return str(constant) if isinstance(constant, int) else describe_number(constant).replace(",", "")
    if re.fullmatch(r"[a-z][A-Za-z0-9_]*", constant):
        return constant
    quoted = constant.replace("\\", "\\\\").replace("'", "\\'")
    return "'" + "".join(each if each.isprintable() else f"\\x{ord(each):x}\\" for each in quoted) + "'"
