"""The idea behind a feature, in plain words. Features that differ only in function, window or threshold share one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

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
    Value,
    Weight,
    Words,
    aggregates_in,
    over,
)
from sqlrel.wording.decay import without_decay
from sqlrel.wording.english import describe, voice_of
from sqlrel.wording.nouns import owner_of, rows_of, stands_for
from sqlrel.wording.rows import is_direct, leading_lookups, rows
from sqlrel.wording.times import about_time


@dataclass(frozen=True)
class Idea:
    text: str
    amount: float  # the sum of its features' importances or contributions
    members: tuple[int, ...]  # the positions of its features, the largest amount first


def group_by_idea(features: Sequence[Value], amounts: Sequence[float]) -> list[Idea]:
    """The largest first, whatever its sign."""
    members: dict[str, list[int]] = {}
    for i in sorted(range(len(features)), key=lambda i: -abs(amounts[i])):
        members.setdefault(idea_of(features[i]), []).append(i)
    ideas = [Idea(text, sum(amounts[i] for i in each), tuple(each)) for text, each in members.items()]
    return sorted(ideas, key=lambda idea: -abs(idea.amount))


def idea_of(feature: Value) -> str:
    match value := _plain(feature):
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
        case Field(_, via) if len(via) > 1:  # a row that far away is known by what it is
            return f"the {owner_of(via)}"
    return _subject(value)


def _plain(value: Value) -> Value:
    """Without what only turns it into a number."""
    if decayed := without_decay(value):
        return _plain(decayed[0])
    match value:
        case Holds(test):
            return _plain(test.value)
        case Ratio(inner) | Weight(inner) | AsNumber(inner) | Contains(inner):
            return _plain(inner)
    return value


def _subject(value: Value) -> str:
    if isinstance(value, Field | Age | Day):
        return stands_for(value.via, value.column)
    return describe(value)


def _of_rows(aggregate: Aggregate) -> str:
    """What it aggregates; or, where it counts rows, what it picks them by."""
    path, function = aggregate.path, aggregate.function
    times = about_time(voice_of(aggregate), [test for _, test in aggregate.conditions])
    picked_by = [Attribute(position, test.value) for position, test in aggregate.conditions if test not in times]
    attribute = aggregate.measure or next(reversed(picked_by), None)
    if attribute is None:
        who, kind = _owner(path), rows(voice_of(aggregate), over(path[-1:]).clause, path[:-1])
        return f"how many {kind} the {who} has" if is_direct(over(path).clause) else f"how many {_rows(path)} there are"
    path, value = path[: attribute.position + 1], _plain(attribute.value)
    if isinstance(value, Aggregate):
        return _of_rows(replace(value, clause=(*over(path).clause, *value.clause)))
    if isinstance(value, Age | Day) and function in ("gap", "count_distinct"):
        return f"how frequent {_rows(path)} are"
    if isinstance(value, Age) and aggregate.measure and not value.via:
        return f"how far back {_rows(path)} go" if function == "max" else f"how recent {_rows(path)} are"
    if function == "count_distinct":
        return f"variety of {_subject(value)} in {_rows(path)}"
    is_own = not getattr(value, "via", ()) and not isinstance(value, Words)
    return f"{_subject(value)} {'of' if is_own else 'in'} {_rows(path)}"


def _owner(path: Path) -> str:
    return owner_of(leading_lookups(over(path).clause)) or voice_of(over(path)).example


def _rows(path: Path) -> str:
    return rows(voice_of(over(path)), over(path).clause, owner=_owner(path))
