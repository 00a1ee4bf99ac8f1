"""The idea behind a feature, in plain words. Features that differ only in function, window or threshold share one."""

from dataclasses import replace
from functools import reduce

from sqlrel.language.terms import (
    Age,
    Aggregate,
    AsNumber,
    Attribute,
    Calendar,
    Contains,
    Day,
    Earlier,
    Field,
    Formula,
    Holds,
    Path,
    Ratio,
    Season,
    Value,
    Weight,
    Words,
    aggregates_in,
    over,
)
from sqlrel.wording.decay import without_decay
from sqlrel.wording.english import describe, voice_of
from sqlrel.wording.flags import being, is_flag, is_zero_or_one
from sqlrel.wording.nouns import owner_of, rows_of, stands_for
from sqlrel.wording.rates import rate_in
from sqlrel.wording.rows import is_direct, leading_lookups, rows
from sqlrel.wording.seasons import growing_in
from sqlrel.wording.shrinkage import without_shrinkage
from sqlrel.wording.times import about_time


def idea_of(feature: Value) -> str:
    if rate := rate_in(feature):
        is_plain_count = rate.total == over(rate.total.path)
        return f"how frequent {_rows(rate.total.path)} are" if is_plain_count else idea_of(rate.total)
    if growing := growing_in(feature):
        return f"yearly growth in {idea_of(growing)}"
    match value := _plain(feature):
        case Season(then):
            return f"the season in {idea_of(then[0])}"
        case Formula(level, "*", Season()):
            return f"seasonal forecast of {idea_of(level)}"
        case Aggregate():
            return _of_rows(value)
        case Formula(left, _, right) if any(aggregates_in(value)):
            return ", against ".join(dict.fromkeys((idea_of(left), idea_of(right))))
        case Calendar():
            return "when the cutoff is"
        case Earlier(via=()):
            return "earlier outcomes"
        case Earlier(via=via):
            return f"earlier outcomes of the {owner_of(via)}'s {rows_of(via[-1].source, via[-1].naming)}"
    return _subject(value)


def _plain(value: Value) -> Value:
    """Without what only turns it into a number."""
    value = without_shrinkage(value) or value
    if decayed := without_decay(value):
        return _plain(decayed[0])
    match value:
        case Holds(test):
            return _plain(test.value)
        case Ratio(part, whole):  # a share is about what tells its part from the whole
            return reduce(Aggregate.without, (each for each in part.conditions if each in whole.conditions), part)
        case Weight(inner) | AsNumber(inner) | Contains(inner):
            return _plain(inner)
    return value


def _subject(value: Value) -> str:
    if not isinstance(value, Field | Age | Day):
        return describe(value)
    # A row that is far away is one idea, whichever of its columns is read.
    return f"the {owner_of(value.via)}" if len(value.via) > 1 else stands_for(value.via, value.column)


def _of_rows(aggregate: Aggregate) -> str:
    """What it aggregates; or, where it counts rows, what it picks them by."""
    times = about_time(voice_of(aggregate), [test for _, test in aggregate.conditions])
    picks = [each for each in aggregate.conditions if each.test not in times]
    if aggregate.measure:
        return _of_attribute(aggregate.path, aggregate.measure, aggregate.function)
    if not picks:
        return _how_many(aggregate.path)
    position, test = picks[-1]
    if is_flag(test) and isinstance(test.value, Field) and not test.value.via:
        return _whether(aggregate.path[: position + 1], test.value)
    return _of_attribute(aggregate.path, Attribute(position, test.value), None)


def _of_attribute(path: Path, attribute: Attribute, function: str | None) -> str:
    path, value = path[: attribute.position + 1], _plain(attribute.value)
    if isinstance(value, Aggregate):
        return _of_rows(replace(value, clause=(*over(path).clause, *value.clause)))
    if isinstance(value, Age | Day) and function in ("gap", "count_distinct"):
        return f"how frequent {_rows(path)} are"
    if function == "until":
        return f"how soon {_rows(path)} come"
    if isinstance(value, Age) and function and not value.via:
        return f"how far back {_rows(path)} go" if function == "max" else f"how recent {_rows(path)} are"
    if is_zero_or_one(value) and not value.via:
        return _whether(path, value)
    if function == "count_distinct":
        return f"variety of {_subject(value)} in {_rows(path)}"
    is_own = not getattr(value, "via", ()) and not isinstance(value, Words)
    return f"{_subject(value)} {'of' if is_own else 'in'} {_rows(path)}"


def _whether(path: Path, flag: Field) -> str:
    return f"whether {_rows(path)} {being(flag.column, holds=True, is_one=False)}"


def _how_many(path: Path) -> str:
    if path[0].is_match or path[-1].coming:
        return f"the number of {_rows(path)}"
    whole = over(path)
    kind = rows(voice_of(whole), whole.clause[-1:], path[:-1])
    if is_direct(whole.clause):
        return f"how many {kind} the {_owner(path)} has"
    if is_direct(whole.clause[:-1]) and not path[-1].up:
        return f"how many {kind} {_rows(path[:-1])} have"
    return f"the number of {_rows(path)}"


def _owner(path: Path) -> str:
    return owner_of(leading_lookups(over(path).clause)) or voice_of(over(path)).example


def _rows(path: Path) -> str:
    return rows(voice_of(over(path)), over(path).clause, owner=_owner(path))
