"""Features and tests in plain English."""

import math
import re
from datetime import date, timedelta

from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.ranges import Range
from sqlrel.language.terms import (
    Age,
    Aggregate,
    Calendar,
    Constant,
    Day,
    Field,
    Holds,
    Literal,
    Own,
    Path,
    Ratio,
    Recency,
    Step,
    Test,
    Value,
)

_UNITS = (("year", 365.0), ("day", 1.0), ("hour", 1 / 24), ("minute", 1 / 1440))


def describe(value: Value) -> str:
    match value:
        case Field(column, via):
            return _owned(via, column)
        case Age(column, via, in_days):
            return f"{'days' if in_days else 'time'} since {_owned(via, column)}"
        case Day(column, via):
            return _owned(via, column)
        case Calendar(part):
            return "the cutoff" if part == "value" else f"{part} of the cutoff"
        case Recency():
            return "place from the latest"
        case Holds(test):
            return describe_test(test)
        case Ratio():
            return _ratio(value)
        case Aggregate():
            return _aggregate(value)
    raise TypeError(value)


def describe_test(test: Test) -> str:
    """The test as a statement."""
    value = test.value
    if isinstance(value, Holds) or (isinstance(value, Aggregate) and value.function == "exists"):
        return describe(value) if test.operator == ">" else _denied(value)
    if _counts_rows(value) and test.operator != "missing" and not isinstance(test.operand, Own):
        assert isinstance(value, Aggregate)
        return f"has {_so_many(test, value)}"
    return f"{describe(value)} is {_comparison(test).removeprefix('= ')}"


def describe_range(span: Range) -> str:
    bounds = [(">", span.low), ("<=", span.high)]
    tests = [Test(span.value, operator, bound) for operator, bound in bounds if math.isfinite(bound)]
    return " and ".join(map(describe_test, tests)) + " or missing" * span.or_missing


def describe_value(feature: Value, number: float) -> str:
    """That a feature has this value, as a statement."""
    if math.isnan(number):
        return describe_test(Test(feature, "missing"))
    if isinstance(feature, Holds) or (isinstance(feature, Aggregate) and feature.function == "exists"):
        return describe_test(Test(feature, ">" if number else "<=", 0))
    return describe_test(Test(feature, "=", float(f"{number:.6g}")))


def describe_number(number: float) -> str:
    text = f"{number:,.8g}" if abs(number) < 1e8 else f"{number:,.0f}" if abs(number) < 1e18 else f"{number:.8g}"
    # Thresholds on sums sit a hair above a round number, which for 0 would show.
    return "0" if 0 < number < 1e-7 and re.fullmatch(r"1e-\d+", text) else text


def _denied(value: Holds | Aggregate) -> str:
    if isinstance(value, Aggregate):
        return f"has no {_rows(value.clause)}"
    if value.test.operator == "missing":
        return f"{describe(value.test.value)} is known"
    if value.test.operator == "=" and not _counts_rows(value.test.value):
        return f"{describe(value.test.value)} is not {_operand(value.test)}"
    return f"not ({describe(value)})"


def _counts_rows(value: Value) -> bool:
    return isinstance(value, Aggregate) and value.function in ("exists", "count", "instances") and value.of is None


def _so_many(test: Test, counted: Aggregate, arrival: Step | None = None) -> str:
    rows = _rows(counted.clause, arrival)
    if test.operand == 0:
        return rows if test.operator == ">" else f"no {rows}"
    bound = {">": "more than", "<=": "at most", "=": "exactly"}[test.operator]
    return f"{bound} {_operand(test)} {rows}"


def _operand(test: Test) -> str:
    operand = test.operand
    if isinstance(operand, Own):
        return f"this example's {describe(operand.field)}"
    assert operand is not None
    if isinstance(_innermost(test.value), Day) and not isinstance(operand, str) and -719162 <= operand < 2932896:
        return str(date(1970, 1, 1) + timedelta(days=operand))
    return _constant(operand, grouped=test.operator != "=")


def _innermost(value: Value) -> Value:
    picks = isinstance(value, Aggregate) and FUNCTIONS[value.function].picks
    return _innermost(value.of) if picks and isinstance(value, Aggregate) and value.of else value


def _constant(constant: Constant, grouped: bool) -> str:
    if isinstance(constant, str):
        return constant if re.fullmatch(r"\w[\w.+-]*", constant) and constant != "missing" else repr(constant)
    return describe_number(constant) if grouped and not 1000 <= constant < 2200 else f"{constant:.15g}"


def _comparison(test: Test) -> str:
    if test.operator == "missing":
        return "missing"
    if isinstance(_innermost(test.value), Day) and test.operator != "=":
        return f"{'after' if test.operator == '>' else 'on or before'} {_operand(test)}"
    return {"=": "=", ">": "over", "<=": "at most", "within": "within"}[test.operator] + f" {_operand(test)}"


def _length(window: float, in_days: bool) -> str:
    if not in_days:
        return f"{describe_number(window)} time units"
    for unit, days in _UNITS:
        if window >= days and abs(window / days - (n := round(window / days))) < 1e-9:
            return unit if n == 1 else f"{n} {unit}s"
    return f"{describe_number(window)} days"


def _role(step: Step) -> str | None:
    """What the link's column calls the referenced row, where that says more than the table's name."""
    link = step.link
    if step.at_an_end and not step.up:
        return None
    own = [name for name, target in zip(link.columns, link.to_columns, strict=True) if name.lower() != target.lower()]
    role = re.sub(r"(?i)[_ ]?(id|key|code|no)$", "", own[-1]) if own else ""
    table = link.to.lower()
    return role if role and role.lower() not in (table, table.removesuffix("s"), table.removesuffix("es")) else None


def _owned(via: Path, noun: str) -> str:
    return "".join(f"{_singular(step)}'s " for step in via) + noun


def _singular(step: Step) -> str:
    noun = re.sub(r"(?<=[^aeiou])ies$", "y", step.target) if step.target.endswith("ies") else step.target
    noun = re.sub(r"(?<=[a-z]{2}[^sui])s$", "", noun)
    return (step.up and _role(step)) or noun + (f" (as {_role(step)})" if _role(step) else "")


def _plural(name: str) -> str:
    if name.lower().endswith("child"):
        return f"{name}ren"
    if name.endswith("us"):
        return f"{name}es"
    if not re.search(r"[a-rt-z]$", name):
        return name if name.lower().endswith("s") else f"{name} rows"
    if re.search(r"[^aeiou]y$", name):
        return f"{name[:-1]}ies"
    return name + ("es" if re.search(r"(x|ch|sh)$", name) else "s")


def _rows(clause: tuple[Literal, ...], arrival: Step | None = None) -> str:
    """The rows of a clause, from its last literal back to its first."""
    phrase = owners = ""
    for i, literal in enumerate(clause):
        step = literal.step
        if step.up and not literal.conditions and i + 1 < len(clause):
            owners += f"{_singular(step)}'s "
        else:
            other = "other " if arrival and arrival.source == step.target and not step.up else ""
            noun = _plural(_singular(step) if step.up else step.target)
            role = f" (as {_role(step)})" if _role(step) and not step.up else ""
            selected = f"{owners}{other}{noun}{role}{_conditions(literal)}"
            phrase = f"{selected}{',' if literal.conditions else ''} of {phrase}" if phrase else selected
            owners = ""
        arrival = step
    return phrase


def _conditions(literal: Literal) -> str:
    plain = [_condition(test, literal.step) for test in literal.conditions if not test.is_about_time]
    timed = [_time_condition(test) for test in literal.conditions if test.is_about_time]
    return (" with " + " and ".join(plain) if plain else "") + "".join(f" {text}" for text in timed)


def _condition(test: Test, arrival: Step) -> str:
    value = test.value
    if not isinstance(value, Aggregate):
        return f"{describe(value)} {_comparison(test)}"
    nested = bool(value.conditions) or len(value.clause) > 1
    if _counts_rows(value) and test.operator != "missing":
        text = _so_many(test, value, arrival)
        return f"({text})" if nested else text
    return f"({describe(value)}) {_comparison(test)}"


def _time_condition(test: Test) -> str:
    if isinstance(test.value, Age) and isinstance(test.operand, int | float):
        subject = f"with {_owned(test.value.via, test.value.column)} " if test.value.via else ""
        return f"{subject}in the last {_length(test.operand, test.value.in_days)}"
    return (
        f"among the last {_operand(test)}" if test.operator == "<=" else f"{describe(test.value)} {_comparison(test)}"
    )


def _aggregate(aggregate: Aggregate) -> str:
    rows, of = _rows(aggregate.clause), aggregate.of
    if isinstance(of, Age) and aggregate.function in ("min", "max"):
        which = "latest" if aggregate.function == "min" else "first"
        return f"{'days' if of.in_days else 'time'} since the {which} {_owned(of.via, of.column)} of {rows}"
    if isinstance(of, Day) and aggregate.function == "count_distinct":
        return f"number of days with {rows}"
    if isinstance(of, Field) and of.via and (of.column,) == of.via[-1].target_columns:
        value = _plural(_singular(of.via[-1]))
    elif isinstance(of, Aggregate):
        value = f"({describe(of)})"
        if aggregate.function != "latest":
            return (
                FUNCTIONS[aggregate.function]
                .phrase.replace(" of {rows}", " over {rows}")
                .format(rows=rows, value=value)
            )
    else:
        value = describe(of) if of else ""
    return FUNCTIONS[aggregate.function].phrase.format(rows=rows, value=value)


def _ratio(ratio: Ratio) -> str:
    part, whole = ratio.numerator, ratio.denominator
    extra = [condition for condition in part.conditions if condition not in whole.conditions]
    if not (extra and part.path == whole.path and (part.function, part.measure) == (whole.function, whole.measure)):
        return f"({describe(part)}) divided by ({describe(whole)})"
    if all(test.is_about_time for _, test in extra):
        recent = " ".join(_time_condition(test) for _, test in extra)
        if part.function == "count":
            return f"share of {_rows(whole.clause)} that are {recent}"
        return f"{describe(whole)}: those {recent} against all"
    last = len(part.clause) - 1
    if part.function == "count" and all(position == last and not test.is_about_time for position, test in extra):
        selected = " and ".join(_condition(test, part.clause[last].step) for _, test in extra)
        return f"share of {_rows(whole.clause)} that have {selected}"
    return f"{describe(part)}, as a share of {_rows(whole.clause) if part.function == 'count' else describe(whole)}"
