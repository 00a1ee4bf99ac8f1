"""Features and tests in plain English. Tables and columns keep their names, so that a reader can look them up."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import TypeGuard

from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.ranges import Range, may_be_missing, selects_within
from sqlrel.language.terms import (
    Age,
    Aggregate,
    Calendar,
    Day,
    Earlier,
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
    aggregates_in,
    in_english,
    over,
)
from sqlrel.wording.nouns import noun_of, owner_of, plural, role_of, singular, with_article
from sqlrel.wording.quantities import (
    describe_constant,
    describe_count,
    describe_length,
    describe_number,
    is_date,
    is_share,
)

_KIND_COLUMNS = ("type", "kind", "category", "status")  # whose value can stand before the noun: "fee payments"
_SIZE_COLUMN = "amount"  # which goes without saying: "payments over 5,000"
_PLAIN_WORD = re.compile(r"(?!(true|false|yes|none|null|other|missing|last|the|all|any|same)$)[a-z]{3,}")

Clause = tuple[Literal, ...]


@in_english.register
def describe(value: Value, example: str | None = None) -> str:
    """`example` is the example table, which a value of another table's rows does not tell."""
    return _writer(value, example).value(value)


@in_english.register
def describe_test(test: Test) -> str:
    """The test as a statement."""
    return _writer(test.value).statement([test])


@in_english.register
def describe_range(span: Range) -> str:
    if span.is_empty and span.or_missing:
        return describe_test(Test(span.value, "missing"))
    bounds = [(">", span.low), ("<=", span.high)]
    tests = [Test(span.value, operator, bound) for operator, bound in bounds if math.isfinite(bound)]
    return _writer(span.value).statement(tests) + " or missing" * span.or_missing


def describe_value(feature: Value, number: float) -> str:
    """That a feature has this value, as a statement."""
    if math.isnan(number):
        return describe_test(Test(feature, "missing"))
    if is_yes_or_no(feature):
        return describe_test(Test(feature, ">" if number else "<=", 0))
    if _counts_rows(feature):
        return describe_test(Test(feature, "=", number))
    digits = 3 if isinstance(feature, Ratio) else 4
    rounded = round(number, 2) if abs(number) >= 10 else float(f"{number:.{digits}g}")
    return f"{_writer(feature).subject(feature)} is {describe_constant(feature, rounded)}"


def describe_source(feature: Value) -> str:
    """The rows that a feature reads, before any condition."""
    if aggregate := next(aggregates_in(feature), None):
        return _writer(feature).rows(over(aggregate.path).clause)
    via = getattr(feature.test.value if isinstance(feature, Holds) else feature, "via", ())
    return f"the {owner_of(via)}" if via else "the example itself"


def _writer(value: Value, example: str | None = None) -> "_Writer":
    return _Writer(singular(example or next((each.path[0].source for each in aggregates_in(value)), "example")))


def is_yes_or_no(value: Value) -> bool:
    return isinstance(value, Holds) or (isinstance(value, Aggregate) and value.function == "exists")


def _counts_rows(value: Value) -> TypeGuard[Aggregate]:
    return isinstance(value, Aggregate) and value.function in ("exists", "count", "instances") and value.of is None


def _is_bound(test: Test) -> bool:
    return test.operator in (">", "<=") and not isinstance(test.operand, Own)


def _bounds_a_count(test: Test) -> bool:
    return _counts_rows(test.value) and isinstance(test.operand, int | float)


def _owned(via: Path, column: str) -> str:
    """A row that is named after its one column is not named twice, as in "status's status"."""
    if via and column.lower() == noun_of(via[-1]).lower():
        return _owned(via[:-1], column)
    return f"{owner_of(via)}'s {column}" if via else column


def _leading_lookups(clause: Clause) -> Path:
    return tuple(literal.step for literal in takewhile(lambda each: each.step.up and not each.conditions, clause[:-1]))


def _is_direct(clause: Clause) -> bool:
    """Whether its rows belong straight to the example, or to one row that the example references."""
    return len(_leading_lookups(clause)) == len(clause) - 1


def _by_value(tests: Sequence[Test]) -> list[list[Test]]:
    """The tests, with a value's lower and upper bound together, in that order."""
    groups: dict[object, list[Test]] = {}
    for test in tests:
        groups.setdefault(test.value if _is_bound(test) else test, []).append(test)
    return [sorted(group, key=lambda test: test.operator != ">") for group in groups.values()]


def _split_owner(test: Test) -> tuple[Path, Test]:
    """The looked-up row that a test is about, and the test as that row sees it."""
    value = test.value
    if isinstance(value, Field | Age | Day) and value.via and not isinstance(test.operand, Own):
        owner = value.via[:-1] if value.column.lower() == noun_of(value.via[-1]).lower() else value.via
        return owner, replace(test, value=replace(value, via=()))
    if _counts_rows(value) and _bounds_a_count(test) and _is_direct(value.clause):
        return value.path[:-1], replace(test, value=replace(value, clause=value.clause[-1:]))
    return (), test


def _adjective(test: Test, table: str) -> str | None:
    if not (isinstance(test.value, Field) and not test.value.via and isinstance(test.operand, str)):
        return None
    is_kind = test.value.column.lower().removeprefix(singular(table).lower()).lstrip("_") in _KIND_COLUMNS
    return test.operand if is_kind and _PLAIN_WORD.fullmatch(test.operand) else None


def _is_size(test: Test) -> bool:
    value = test.value
    return _is_bound(test) and isinstance(value, Field) and not value.via and value.column.lower() == _SIZE_COLUMN


def _when(tests: Sequence[Test]) -> str:
    """Windows and places from the latest."""
    parts = []
    for test in sorted(tests, key=lambda test: isinstance(test.value, Recency)):
        value, operand = test.value, test.operand
        if isinstance(value, Age) and isinstance(operand, int | float):
            subject = f"with {_owned(value.via, value.column)} " if value.via else ""
            parts.append(f"{subject}in the last {describe_length(operand, value.in_days).removeprefix('1 ')}")
        elif test.operator == "<=" and isinstance(operand, int | float):
            parts.append(f"among the last {describe_number(operand)}")
        else:
            parts.append(f"with {_Writer('example').condition([test])}")
    return " and ".join(parts)


def _earlier(value: Earlier) -> str:
    n, via = value.n_horizons, value.via
    what = f"share of outcome {value.label}" if value.label is not None else "average outcome" if via or n > 1 else ""
    whose = f" of the {owner_of(via)}'s {plural(via[-1].source)}" if via else ""
    period = (
        f"in the last {value.horizon.removeprefix('1 ')}" if n == 1 else f"over the last {n} periods of {value.horizon}"
    )
    return f"{what or 'outcome'}{whose} {period if n else 'so far'}"


def _ago(test: Test, age: float, in_days: bool) -> str:
    if age >= 0:
        return f"{'more than' if test.operator == '>' else 'at most'} {describe_length(age, in_days)} ago"
    return f"{'less than' if test.operator == '>' else 'at least'} {describe_length(-age, in_days)} ahead"


@dataclass(frozen=True)
class _Writer:
    example: str  # what the example is called
    names_size: bool = False  # where a bare bound would seem to be on another column

    def value(self, value: Value) -> str:
        match value:
            case Field(column, via) | Day(column, via):
                return _owned(via, column)
            case Age(column, via, in_days):
                return f"{'days' if in_days else 'time'} since {_owned(via, column)}"
            case Calendar(part):
                return "the cutoff" if part == "value" else f"{part} of the cutoff"
            case Recency():
                return "place from the latest"
            case Earlier():
                return _earlier(value)
            case Holds(test):
                return self.statement([test])
            case Ratio():
                return self._ratio(value)
            case Aggregate(function="exists"):
                return self.statement([Test(value, ">", 0)])
            case Aggregate():
                return self._aggregate(value)
        raise TypeError(value)

    def statement(self, tests: Sequence[Test]) -> str:
        """One test, or a lower and an upper bound on one value."""
        first, value = tests[0], tests[0].value
        if isinstance(value, Holds):
            return self.statement([value.test]) if first.operator == ">" else self._denial(value.test)
        if not (_counts_rows(value) and _bounds_a_count(first)):
            return f"{self.subject(value)} is {self._comparisons(tests)}"
        owner = _leading_lookups(value.clause)
        subject, onward = owner_of(owner) or singular(value.path[0].source), value.clause[len(owner) :]
        if len(onward) > 1 and (owner or any(each.step.up and not each.step.at_an_end for each in onward)):
            # Rows that far away are not the subject's own.
            count, is_one = describe_count(tests)
            rows = self.rows(onward, owner, is_one, counted=True, owner=subject)
            return " ".join(filter(None, ("there is" if is_one else "there are", count, rows)))
        return f"the {subject} has {self._so_many(tests, onward, owner)}"

    def subject(self, value: Value) -> str:
        """With a comma to close an inserted phrase, so that the verb does not seem to belong to that."""
        text = self.value(value)
        return text + "," * (isinstance(value, Aggregate | Ratio) and ", " in text)

    def _denial(self, test: Test) -> str:
        if test.operator == "missing":
            return f"{self.subject(test.value)} is known"
        if _is_bound(test):
            opposite = replace(test, operator="<=" if test.operator == ">" else ">")
            return self.statement([opposite]) + " or missing" * may_be_missing(test.value)
        return f"{self.subject(test.value)} is not {self._comparisons([test])}"

    def _comparisons(self, tests: Sequence[Test]) -> str:
        def comparison(test: Test) -> str:
            if test.operand is None:
                return "missing"
            words = {">": "after ", "<=": "on or before "} if is_date(test.value) else {">": "over ", "<=": "at most "}
            relation = {**words, "=": "", "within": "within "}[test.operator]
            if isinstance(test.operand, Own):
                return f"{relation or 'equal to '}this {self.example}'s {self.value(test.operand.field)}"
            return relation + describe_constant(test.value, test.operand, exact=test.operator == "=")

        return " and ".join(map(comparison, tests))

    def _so_many(self, tests: Sequence[Test], clause: Clause, arrival: Path) -> str:
        count, is_one = describe_count(tests)
        return f"{count} {self.rows(clause, arrival, is_one, counted=True)}".lstrip()

    def rows(
        self, clause: Clause, arrival: Path = (), is_one: bool = False, counted: bool = False, owner: str = ""
    ) -> str:
        """The rows of a clause, from its last literal back to its first. `arrival` is the way to the first."""
        lookups = _leading_lookups(clause)
        owner = owner or owner_of(lookups)
        steps = (*arrival, *(literal.step for literal in clause))
        has_one_test = sum(len(literal.conditions) for literal in clause) == 1
        phrase, joint = "", "of"
        for i, literal in list(enumerate(clause))[len(lookups) :]:
            before, is_last = steps[: len(arrival) + i], i == len(clause) - 1
            if phrase and not is_last and (sibling := self._sibling_joint(literal, clause[i + 1].step)):
                joint = sibling
                continue
            latest = ""
            if is_last and has_one_test and not counted and (n := self._last_few(literal)):
                latest, is_one, literal = "latest " if n == 1 else f"last {n:,} ", n == 1, Literal(literal.step)
            selected = latest + self._selected(literal, before, is_one and is_last, is_other=joint != "following")
            if not phrase and owner:
                phrase = f"the {owner}'s {selected}"
            else:
                selected = "the " * bool(latest) + selected
                phrase = f"{selected}{',' * bool(literal.conditions)} {joint} {phrase}" if phrase else selected
            joint = "of"
        return phrase

    @staticmethod
    def _sibling_joint(literal: Literal, onward: Step) -> str | None:
        """How to say that a path goes up to a row only to come down to other rows of the same table."""
        step = literal.step
        if not step.up or literal.conditions or onward.up or onward.target != step.source:
            return None
        if step.at_an_end and onward.at_an_end:
            return "following" if step.link != onward.link else f"sharing the {noun_of(step)} of"
        return f"sharing {with_article(noun_of(step))} with" if step.link == onward.link else None

    @staticmethod
    def _last_few(literal: Literal) -> int:
        """How many of the latest rows the literal keeps, if it does nothing else."""
        match literal.conditions:
            case [Test(Recency(), "<=", int() | float() as n)] if n >= 1:
                return int(n)
        return 0

    def _selected(self, literal: Literal, before: Path, is_one: bool = False, is_other: bool = True) -> str:
        """A literal's rows: "other fee payments over 5,000 with late delivery in the last 90 days"."""
        step, tests = literal.step, list(literal.conditions)
        returns = bool(before) and before[-1].source == step.target and not step.up
        noun = noun_of(step) if step.up else singular(step.target) if is_one else step.target
        words = ["other"] * (returns and is_other)
        if kind := next((test for test in tests if _adjective(test, step.target)), None):
            words.append(str(kind.operand))
            tests.remove(kind)
        words.append(noun if is_one else plural(noun))
        if role_of(step) and not step.up and not (returns and before[-1] == Step(step.link, True)):
            words.append(f"(as {role_of(step)})")
        sizes = [] if self.names_size else [test for test in tests if _is_size(test)]
        for size in _by_value(sizes):
            words.append("of " * (size[0].operator == "<=") + self._comparisons(size))
        return " ".join(words) + self._qualifiers([test for test in tests if test not in sizes], step)

    def _qualifiers(self, tests: Sequence[Test], step: Step) -> str:
        by_owner: dict[Path, list[Test]] = {(): []}
        for owner, test in (_split_owner(test) for test in tests if not test.is_about_time):
            by_owner.setdefault(owner, []).append(test)
        have = {
            owner: " and ".join(self.condition(group, (step, *owner)) for group in _by_value(owned))
            for owner, owned in by_owner.items()
        }
        whose = " and ".join(sorted(f"whose {owner_of(owner)} has {text}" for owner, text in have.items() if owner))
        parts = (have[()] and f"with {have[()]}", _when([test for test in tests if test.is_about_time]), whose)
        return "".join(f" {part}" for part in parts if part)

    def condition(self, tests: Sequence[Test], arrival: Path = ()) -> str:
        """What a row has, to follow "with" or "has"."""
        test, value, operand = tests[0], tests[0].value, tests[0].operand
        if _counts_rows(value) and _bounds_a_count(test):
            text = self._so_many(tests, value.clause, arrival)
            return f"({text})" if value.conditions or len(value.clause) > 1 else text
        if isinstance(value, Age) and not isinstance(operand, Own) and test.operator != "=":
            ages = [_ago(each, each.operand, value.in_days) for each in tests if isinstance(each.operand, int | float)]
            return f"{_owned(value.via, value.column)} {' and '.join(ages) or 'missing'}"
        name = f"({self.value(value)})" if isinstance(value, Aggregate | Ratio | Holds) else self.value(value)
        if isinstance(operand, Own) and test.operator == "=" and name == self.value(operand.field):
            return f"the same {name} as this {self.example}"
        if isinstance(operand, str) and _PLAIN_WORD.fullmatch(operand) and re.fullmatch("[a-z]+", name):
            return f"{operand} {name}" if name != "name" else f"name {operand}"
        return f"{name} {self._comparisons(tests)}"

    def _aggregate(self, aggregate: Aggregate) -> str:
        rows, of, function = self.rows(aggregate.clause), aggregate.of, aggregate.function
        phrase, measure = FUNCTIONS[function].phrase, aggregate.measure
        if measure is None or of is None:
            return phrase.format(rows=rows)
        if aggregate.back and isinstance(of, Field | Age | Day):  # named as if the last row looked it up
            of = replace(of, via=(aggregate.path[measure.position], *of.via))
        if isinstance(of, Age) and function in ("min", "max"):
            which = "latest" if function == "min" else "first"
            return f"{'days' if of.in_days else 'time'} since the {which} {_owned(of.via, of.column)} of {rows}"
        if isinstance(of, Day) and function == "count_distinct":
            return f"number of days with {rows}"
        if isinstance(of, Day) and function in ("min", "max"):
            phrase = phrase.replace("lowest", "earliest").replace("highest", "latest")
        value = self.value(of)
        if isinstance(of, Field | Aggregate) and function != "count_distinct" and value.lower() != _SIZE_COLUMN:
            rows = replace(self, names_size=True).rows(aggregate.clause)
        if isinstance(of, Field) and function == "count_distinct":
            is_key = of.via and (of.column,) == of.via[-1].target_columns
            is_word = re.fullmatch("[a-z]{3,}", of.column)
            value = plural(owner_of(of.via)) if is_key else plural(value) if is_word else f"{value} values"
        elif isinstance(of, Aggregate) or (isinstance(of, Field | Age | Day) and of.via):
            if isinstance(of, Field) and " " in value:
                value = f"{of.column} of the {owner_of(of.via)}"
            elif isinstance(of, Aggregate) and (of.of or of.conditions or function.startswith("count")):
                value = f"({value})"
            phrase = phrase.replace(" of {rows}", " across {rows}")
        return phrase.format(rows=rows, value=value)

    def _ratio(self, ratio: Ratio) -> str:
        part, whole = ratio.numerator, ratio.denominator
        extra = [condition for condition in part.conditions if condition not in whole.conditions]
        if not (extra and part.function == whole.function and selects_within(part, whole)):
            return f"({self.value(part)}) divided by ({self.value(whole)})"
        last, tests, all_rows = len(part.clause) - 1, [test for _, test in extra], self.rows(whole.clause)
        positions, is_recent = {position for position, _ in extra}, all(test.is_about_time for test in tests)
        if not is_share(ratio):
            if not is_recent or any(test.is_about_time for _, test in whole.conditions):
                return f"{self.value(part)}, relative to {self.value(whole)}"
            return f"{self.value(part)}, relative to all time"
        step = part.path[last]
        if positions == {last} and is_recent and _is_direct(whole.clause):
            return f"share of {all_rows} that are {_when(tests)}"
        if positions == {last} and _is_direct(whole.clause) and not whole.conditions:
            return f"share of {all_rows}{re.sub('^ with ', ' that have ', self._qualifiers(tests, step))}"
        if positions == {last}:
            return f"share of {self._selected(Literal(step, tuple(tests)), ())}, among {all_rows}"
        through = part.path[extra[0].position]
        if len(positions) > 1 or [each.target for each in part.path].count(through.target) > 1:
            return f"share of {self.rows(part.clause)}, among {all_rows}"
        selected = self._selected(Literal(through, tuple(tests)), ())
        return f"share reached through {selected}, among {all_rows}"
