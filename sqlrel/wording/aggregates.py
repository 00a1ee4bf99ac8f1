"""Aggregates, and ratios of them, in English."""

import re
from dataclasses import replace
from itertools import permutations
from typing import TypeVar

from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.ranges import selects_within
from sqlrel.language.terms import (
    Age,
    Aggregate,
    Condition,
    Day,
    Field,
    Literal,
    Ratio,
    Step,
    Test,
    Value,
    aggregates_in,
    walk,
)
from sqlrel.wording.context import Voice
from sqlrel.wording.flags import is_zero_or_one
from sqlrel.wording.nouns import owned, owner_of, plural, rows_of
from sqlrel.wording.quantities import is_share
from sqlrel.wording.rows import SIZE_COLUMN, is_direct, latest_row, qualifiers, rows, selected
from sqlrel.wording.times import about_time, named_time, period, when

V = TypeVar("V", bound=Value)
_MAX_REPEATED = 60  # characters; a longer way to some rows is said only once


def aggregate_phrase(voice: Voice, aggregate: Aggregate) -> str:
    these, of, function = rows(voice, aggregate.clause), measure_of(aggregate), aggregate.function
    phrase = FUNCTIONS[function].phrase
    if function == "count" and of is None and (latest := latest_row(voice, aggregate.clause)):
        return f"whether the {latest[0]} is {latest[1]}"
    if of is None:
        return phrase.format(rows=these)
    if isinstance(of, Age):
        unit = "days" if of.in_days else "time"
        if function == "until":
            return phrase.format(rows=these, value=unit)
        if function in ("gap", "overdue"):
            column = named_time(aggregate, of)
            return phrase.format(rows=f"{these} (by {column})" if column else these, value=unit)
        if function in ("min", "max"):
            return (
                f"{unit} since the {'latest' if function == 'min' else 'first'} {owned(of.via, of.column)} of {these}"
            )
    if isinstance(of, Day) and function == "count_distinct":
        return f"number of days with {these}"
    if isinstance(of, Day) and function in ("min", "max"):
        phrase = phrase.replace("lowest", "earliest").replace("highest", "latest")
    if function in ("avg", "sum") and is_zero_or_one(of) and not of.via and not voice.is_first_edition:
        asked = aggregate.where(Condition(len(aggregate.clause) - 1, Test(of, "=", 1)))
        counted, whole = Aggregate("count", asked.clause), Aggregate("count", aggregate.clause)
        return voice.value(counted if function == "sum" else Ratio(counted, whole))
    value = voice.value(of)
    if not isinstance(of, Age | Day) and function != "count_distinct" and value.lower() != SIZE_COLUMN:
        these = rows(replace(voice, names_size=True), aggregate.clause)
    if isinstance(of, Field) and function == "count_distinct":
        is_key = of.via and (of.column,) == of.via[-1].target_columns
        naming = aggregate.path[-1].naming
        is_word = naming.is_english and re.fullmatch("[a-z]{3,}", of.column)
        value = plural(owner_of(of.via), naming) if is_key else plural(value) if is_word else f"{value} values"
    elif any(isinstance(each, Step) for each in walk(of)):
        if isinstance(of, Field) and " " in value:
            value = f"{of.column} of the {owner_of(of.via)}"
        elif isinstance(of, Aggregate) and of.function == function == "sum" and not voice.edition:
            return f"{value}, added up across {these}"
        elif isinstance(of, Aggregate) and (of.of or of.conditions or function.startswith("count")):
            value = f"({value})"
        phrase = phrase.replace(" of {rows}", " across {rows}")
    return phrase.format(rows=these, value=value)


def measure_of(aggregate: Aggregate) -> Value | None:
    """A value of an earlier row is named as if the last row looked it up."""
    if aggregate.of is None or not aggregate.back or any(aggregates_in(aggregate.of)):
        return aggregate.of
    return _through(aggregate.path[-1 - aggregate.back], aggregate.of)


def _through(step: Step, value: V) -> V:
    if isinstance(value, Field | Age | Day):
        return replace(value, via=(step, *value.via))
    parts = {name: _through(step, part) for name, part in vars(value).items() if isinstance(part, Value)}
    return replace(value, **parts)  # type: ignore[type-var]


def ratio_phrase(voice: Voice, ratio: Ratio) -> str:
    part, whole = ratio.numerator, ratio.denominator
    if not voice.is_first_edition and (before := _period_before(part, whole)):
        return f"{voice.value(part)}, relative to the {before} before"
    extra = [condition for condition in part.conditions if condition not in whole.conditions]
    if not (extra and part.function == whole.function and selects_within(part, whole)):
        return f"({voice.value(part)}) divided by ({voice.value(whole)})"
    last, tests, all_rows = len(part.clause) - 1, [test for _, test in extra], rows(voice, whole.clause)
    positions, is_recent = {position for position, _ in extra}, about_time(voice, tests) == tests
    if not is_share(ratio):
        if not is_recent or any(test.is_about_time for _, test in whole.conditions):
            return f"{voice.value(part)}, relative to {voice.value(whole)}"
        return f"{voice.value(part)}, relative to all time"
    step, any_time = part.path[last], replace(part.path[last], coming=None)  # the whole says when its rows come
    if positions == {last} and is_recent and is_direct(whole.clause):
        return f"share of {all_rows} that are {when(voice, tests).removeprefix('that are ')}"
    if positions == {last} and is_direct(whole.clause) and not whole.conditions:
        return f"share of {all_rows}{re.sub('^ with ', ' that have ', qualifiers(voice, tests, any_time))}"
    if positions == {last}:
        return f"share of {selected(voice, Literal(any_time, tuple(tests)))}, among {all_rows}"
    through = part.path[extra[0].position]
    if len(positions) > 1 or [each.target for each in part.path].count(through.target) > 1:
        if not voice.is_first_edition and not whole.conditions and len(all_rows) > _MAX_REPEATED:
            all_rows = f"all {rows_of(step.target, step.naming)} reached that way"
        return f"share of {rows(voice, part.clause)}, among {all_rows}"
    return f"share reached through {selected(voice, Literal(through, tuple(tests)))}, among {all_rows}"


def _period_before(recent: Aggregate, older: Aggregate) -> str | None:
    """The length of the older window, where the two are one aggregate over windows that meet."""
    for end, start in permutations(older.conditions, 2):
        match end.test, start.test:
            case Test(Age() as age, ">", int() | float() as near), Test(_, "within", int() | float() as far):
                window = Condition(end.position, Test(age, "within", near))
                if end.attribute == start.attribute and older.without(end).where(window) == recent:
                    return period(far - near, age.in_days)
    return None
