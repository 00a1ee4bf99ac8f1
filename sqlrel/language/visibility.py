"""What an example may see: the times that a row or a value waits for, and the rows that are hidden from it.

These are the rules that prevent leaks, as plain values. SQL and arrays only render them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sqlrel.language.inputs import attributes_of, comparison_of
from sqlrel.language.paths import n_leading_lookups, shared_fields, tie_breakers, used_columns
from sqlrel.language.terms import (
    Age,
    Aggregate,
    Attribute,
    Calendar,
    Day,
    Field,
    Holds,
    Own,
    Path,
    Recency,
    Step,
    Term,
    children,
    walk,
)
from sqlrel.schema.problem import Problem
from sqlrel.schema.question import SECONDS
from sqlrel.schema.tables import Computation, Kind, Table, Type


class Place(NamedTuple):
    """A row, by the way that leads to it from the example."""

    table: str
    arrival: Step | None = None  # None for the example itself
    previous: "Place | None" = None
    is_anchored: bool = True  # reached by at_cutoff links alone
    only_dates: bool = False  # it is joined just to lend its time to the previous row

    def after(self, step: Step, only_dates: bool = False) -> "Place":
        return Place(step.target, step, self, self.is_anchored and step.link.at_cutoff, only_dates)

    def along(self, path: Path) -> list["Place"]:
        """This place, and the one after each step."""
        places = [self]
        for step in path:
            places.append(places[-1].after(step))
        return places

    def dating_chain(self) -> list["Place"]:
        """This place and those before it, back to the row that they date."""
        return [self, *self.previous.dating_chain()] if self.only_dates and self.previous else [self]

    @property
    def is_common(self) -> bool:
        """Whether many examples can reach the row."""
        return bool(self.arrival and self.arrival.up) or bool(self.previous and self.previous.is_common)


class Wait(NamedTuple):
    """The time in a row's column must have passed, and so many months and seconds (or units) after it."""

    place: Place
    column: str | None  # None never passes
    delay: float = 0.0
    months: int = 0
    inclusive: bool = False  # whether the cutoff itself has passed, even in a task that is not inclusive


class Exclusion(NamedTuple):
    """The row at `place` is hidden where it is the one at `other`."""

    place: Place
    other: Place


def own_time(problem: Problem, place: Place) -> Wait | None:
    table = problem.schema.table(place.table)
    if place.arrival and place.arrival.coming and not table.has_unplanned_time:
        return None
    return Wait(place, table.time, inclusive=place.is_anchored) if table.time and problem.cutoff else None


def dating_parents(problem: Problem, place: Place) -> list[Place]:
    """A row with no time of its own waits for these, where they exist. No link is followed twice."""
    if problem.schema.table(place.table).time or not place.arrival:
        return []
    seen = {each.arrival.link for each in place.dating_chain() if each.arrival and each.only_dates}
    seen |= set() if place.arrival.up else {place.arrival.link}
    # A parent that a match looks a value up in must be visible anyway.
    seen |= {theirs.via[0].link for theirs, _ in shared_fields(place.arrival) if theirs.via and theirs.via[0].up}
    return [place.after(Step(link, True), True) for link in problem.dating_links(place.table) if link not in seen]


def spares_example(problem: Problem, parent: Place) -> bool:
    """Whether this dating parent may be the example, whose own rows need not wait. A match goes by time alone."""
    arrival = parent.dating_chain()[-1].arrival
    return parent.only_dates and _may_be_example(problem, parent) and not (arrival and arrival.is_match)


def exclusions_of(problem: Problem, place: Place) -> list[Exclusion]:
    """A row is never the example, nor the row two steps back."""
    others = [Place(problem.table)] * _may_be_example(problem, place)
    back = place.previous.previous if place.previous else None
    others += [back] if back and back.arrival and back.table == place.table else []
    return [Exclusion(place, other) for other in others]


def _may_be_example(problem: Problem, place: Place) -> bool:
    return place.table == problem.table and bool(problem.example_identity)


def column_waits(problem: Problem, place: Place, name: str) -> list[Wait]:
    """For a late column, and for all that a computed one reads. A date's own wait is its `pending_date`."""
    if not problem.cutoff:
        return []
    table, waits = problem.schema.table(place.table), []
    inputs = [] if not place.arrival and name == problem.cutoff else table.awaited_by(name)
    for late in filter(None, (table.column(each).late for each in (name, *inputs))):
        time = late.column or table.time or (problem.cutoff if table.name == problem.table else None)
        waits.append(Wait(place, time, late.after + _grace(table, time), late.months))
    return [*waits, *filter(None, (pending_date(problem, place, each) for each in inputs))]


def pending_date(problem: Problem, place: Place, name: str) -> Wait | None:
    """A date is unknown until it has passed, unless it is planned or is what made the row visible."""
    table = problem.schema.table(place.table)
    if not table.column(name).type.is_moment or table.column(name).planned or not problem.has_calendar:
        return None
    own = table.time if place.arrival else problem.cutoff
    how = table.column(own).computed if own else None
    if name == own or (how and how.rule is Computation.PARTS and name == how.inputs[0].name):
        return None
    return Wait(place, name, _grace(table, name))


def value_waits(problem: Problem, place: Place, name: str) -> list[Wait]:
    return [*column_waits(problem, place, name), *filter(None, [pending_date(problem, place, name)])]


def _grace(table: Table, name: str | None) -> float:
    """The last day of a version, once it has passed, would tell that the next starts on the day of the cutoff."""
    if not name or not table.versions or name != table.versions.until:
        return 0
    return SECONDS["day"] if table.column(name).type.is_moment else 1


def link_waits(problem: Problem, place: Place) -> list[Wait]:
    """For the columns of the link that leads there, and for the planned date that makes it a coming row."""
    step = place.arrival
    assert step and place.previous
    planned = (step.coming.column,) if step.coming else ()
    ends = (place.previous, step.source_columns), (place, (*step.target_columns, *planned))
    return [wait for end, names in ends for name in names for wait in column_waits(problem, end, name)]


def is_version(problem: Problem, place: Place) -> bool:
    """Whether the row is, of several, the one in force at the cutoff."""
    return bool(place.arrival and place.arrival.up and problem.schema.reaches_versions(place.arrival.link))


def is_latest_version(problem: Problem, place: Place) -> bool:
    """Whether the row is a child that stands for all its versions so far. A thing's own history has a row for each."""
    step, versions = place.arrival, problem.schema.table(place.table).versions
    if not step or step.up or not versions or problem.schema.table(place.table).symmetric:
        return False
    return versions.counts_once and (step.is_match or not set(versions.of) <= set(step.link.columns))


class _Read(NamedTuple):
    """Something of a row that decides what is seen, other than by being waited for."""

    place: Place
    what: str | Field | None  # a column, the example's side of a comparison, or a keyless row's number


@dataclass(frozen=True)
class Visibility:
    """Who sees a path's rows. They are joined once per *owner*: all that they depend on, but for their waits."""

    problem: Problem
    path: Path
    places: tuple[Place, ...]  # the example's, and then one per step
    joined: tuple[Place, ...]  # from where the path fans out, with the rows that a match looks its values up in
    waits: tuple[Wait, ...]  # a row is visible once all these have passed
    exclusions: tuple[Exclusion, ...]  # those that hide a row from only some of its owner's examples
    owner: frozenset[_Read]
    is_common: bool  # whether the owner is just a link's or a match's values, and so may have many examples

    def awaited(self, attribute: Attribute) -> list[Wait]:
        """What a value waits for beyond its row. It is NULL until then."""
        return [each for each in _waits_among(self._needs(attribute)) if each not in self.waits]

    def can_hold(self, attribute: Attribute) -> bool:
        """Whether one value serves all of an owner's examples. For a comparison with them, the row's side must."""
        compared = comparison_of(attribute)
        position, value = held = compared[0] if compared else attribute
        if self.places[position + 1] not in self.joined or (compared and not isinstance(value, Field)):
            return False
        needs, kinds = list(self._needs(held)), {type(term) for term in walk(value)}
        if Age in kinds and not isinstance(value, Age):
            return False
        # A column is NULL until it is known. Anything else would have another value until then.
        can_wait = kinds.isdisjoint({Aggregate, Holds, Recency})
        return (can_wait or not _waits_among(needs)) and _outer_reads(needs, self.places, self.joined) <= self.owner

    def _needs(self, attribute: Attribute) -> Iterator[Wait | _Read]:
        return _value_needs(self.problem, self.places[attribute.position + 1], attribute.value, self.joined)


def visibility_of(problem: Problem, path: Path) -> Visibility:
    places, start = tuple(Place(problem.table).along(path)), n_leading_lookups(problem, path)
    shared = [(places[1].along(theirs.via), theirs.column, own) for theirs, own in shared_fields(path[0])]
    joined = tuple(dict.fromkeys([*(each for way, *_ in shared for each in way), *places[start + 1 :]]))
    # A row that has two spellings, or that depends on the owner's own row, is left out for the whole owner.
    marked = tuple(
        each
        for place in joined
        for each in exclusions_of(problem, place)
        if not problem.schema.table(place.table).symmetric and (not each.other.arrival or each.other in places[:start])
    )
    link = {_Read(places[start], name) for name in path[start].source_columns}
    link |= {_own(problem, own) for *_, own in shared}
    needs = [each for place in joined for each in _row_needs(problem, place, marked)]
    needs += [wait for way, name, _ in shared for wait in column_waits(problem, way[-1], name)]
    owner = frozenset(link | _outer_reads(needs, places, joined))
    return Visibility(problem, path, places, joined, tuple(_waits_among(needs)), marked, owner, owner == link)


def _waits_among(needs: Iterable[Wait | _Read]) -> list[Wait]:
    return list(dict.fromkeys(each for each in needs if isinstance(each, Wait) and each.column))


def _outer_reads(needs: Iterable[Wait | _Read], places: tuple[Place, ...], joined: tuple[Place, ...]) -> set[_Read]:
    """Of the example, and of the rows before the path fans out."""
    reads = (_Read(*each[:2]) for each in needs if isinstance(each, _Read) or each.column)
    return {each for each in reads if each.place in places and each.place not in joined}


def _cutoff(problem: Problem) -> list[_Read]:
    return [_Read(Place(problem.table), problem.cutoff)] if problem.cutoff else []


def _own(problem: Problem, field: Field) -> _Read:
    """An integer key is compared as it is stored, so it also tells which row the example is."""
    example = Place(problem.table)
    column = None if field.via or value_waits(problem, example, field.column) else problem.examples.column(field.column)
    is_stored = column and column.type is Type.INTEGER and column.kind is not Kind.NUMBER
    return _Read(example, field.column if is_stored else field)


def _identity(problem: Problem, place: Place) -> list[_Read]:
    table = problem.schema.table(place.table)
    key = table.key if table.key and not table.null_keys and not table.symmetric else (None,)
    return [_Read(place, name) for name in (key if place.arrival else problem.example_identity)]


def _row_needs(problem: Problem, place: Place, marked: tuple[Exclusion, ...] = ()) -> Iterator[Wait | _Read]:
    if place.only_dates:
        # A row whose link is late can be hidden again once that is known.
        yield from _cutoff(problem) * bool(_waits_among(link_waits(problem, place)))
    else:
        yield from link_waits(problem, place)
        is_coming = bool(place.arrival and place.arrival.coming)
        yield from _cutoff(problem) * (is_version(problem, place) or is_latest_version(problem, place) or is_coming)
        for _, other in set(exclusions_of(problem, place)).difference(marked):
            yield from _identity(problem, other)
    needs = [each for parent in dating_parents(problem, place) for each in _row_needs(problem, parent)]
    yield from (needs := [*filter(None, [own_time(problem, place)]), *needs])
    if _waits_among(needs) and spares_example(problem, place):
        yield from _identity(problem, Place(problem.table))


def _value_needs(problem: Problem, place: Place, term: Term, joined: tuple[Place, ...]) -> Iterator[Wait | _Read]:
    def looked_up(places: Iterable[Place]) -> Iterator[Wait | _Read]:
        return (need for each in places if each not in joined for need in _row_needs(problem, each))

    match term:
        case Field(name, via) | Age(name, via) | Day(name, via):
            way = place.along(via)
            yield from (*looked_up(way[1:]), *value_waits(problem, way[-1], name))
        case Calendar():
            yield from _cutoff(problem)
        case Own(field):
            yield _own(problem, field)
        case Recency():
            table = problem.schema.table(place.table)
            is_computed = table.name == problem.table and problem.computed_cutoff  # perhaps from any column
            for value in tie_breakers(table, used_columns(problem, table, table.column_names if is_computed else ())):
                yield from _value_needs(problem, place, value, joined)
        case Aggregate():
            way, read = place.along(term.path)[1:], attributes_of(problem, term)
            start = min([n_leading_lookups(problem, term.path), *(each.position for each in read)])
            yield from looked_up(way[:start])
            inner = [need for each in way[start:] for need in _row_needs(problem, each)]
            inner += [need for at, value in read for need in _value_needs(problem, way[at], value, tuple(way))]
            # It has a value for each cutoff, and does not just wait.
            yield from (each for each in inner if isinstance(each, _Read))
            yield from _cutoff(problem) * bool(_waits_among(inner))
        case _:
            yield from (need for child in children(term) for need in _value_needs(problem, place, child, joined))
