"""Compares times with an example's cutoff."""

from dataclasses import dataclass

from sqlrel.language.terms import Test
from sqlrel.schema.question import Length
from sqlrel.schema.tables import Type
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MICROS_PER_DAY, Dialect
from sqlrel.sql.nodes import Node


@dataclass(frozen=True)
class Moment:
    """A time, `delay` seconds later; or for a numeric time, that many of its own units."""

    node: Node
    type: Type
    delay: float = 0.0


@dataclass(frozen=True)
class Clock:
    dialect: Dialect
    cutoff_type: Type
    inclusive: bool

    def has_passed(self, moment: Moment, cutoff: Node, inclusive: bool = False) -> Node:
        is_alike, by_day = moment.type is self.cutoff_type and not moment.delay, self.by_day(moment.type)
        then, now = (moment.node, cutoff) if is_alike else (self.instant(moment), self.reading(cutoff, by_day))
        return self.precedes(then, now, inclusive)

    def precedes(self, then: Node, now: Node, inclusive: bool = False) -> Node:
        """Whether a time has passed, if it is in the cutoff's own unit."""
        return nodes.binary(then, "<=" if inclusive or self.inclusive else "<", now)

    def adjoins(self, end: Moment, start: Moment) -> Node:
        """Whether the start is by the next day, or the next number, as where an end is the last day included."""
        convert = self._day if end.type.is_moment else self._number
        return nodes.binary(convert(start), "<=", nodes.binary(convert(end), "+", nodes.literal(1)))

    def shifted(self, cutoff: Node, length: Length) -> Node:
        """The cutoff that is so much later."""
        if length.unit is None:
            return nodes.binary(cutoff, "+", nodes.literal(length.amount))
        later = self.dialect.shifted(cutoff, self.cutoff_type, length)
        return self.dialect.convert(later, Type.TIMESTAMP, self.cutoff_type)

    def instant(self, moment: Moment) -> Node:
        """The number by which the moment compares with a cutoff."""
        return self._day(moment) if self.by_day(moment.type) else self._number(moment)

    def age(self, moment: Moment, cutoff: Node) -> Node:
        return self.age_at(self.instant(moment), moment.type, cutoff)

    def tick(self, then: Node, by_day: bool) -> Node:
        """An `instant` as a double. It has passed if that is below the cutoff's, or with `inclusive` equal to it."""
        if not by_day:
            return nodes.double(then)
        midnight = nodes.binary(nodes.double(then), "*", nodes.literal(MICROS_PER_DAY))
        return midnight if self.inclusive else nodes.binary(midnight, "+", nodes.literal(MICROS_PER_DAY - 1))

    def cutoff_tick(self, cutoff: Node) -> Node:
        return nodes.double(self._number(Moment(cutoff, self.cutoff_type)))

    def outgrows(self, then: Node, type: Type, test: Test) -> Node:
        """The tick that passes once an `instant` is older than the test's age, or once it leaves that window."""
        unit, age = self.steps_per_unit(type), float(test.operand)  # type: ignore[arg-type]
        steps, is_open = round(age * unit), test.operator == "within" and self.inclusive
        steps -= steps / unit > age or (is_open and steps / unit == age)  # the last that is not too old
        return self.tick(nodes.binary(then, "+", nodes.literal(steps + self.inclusive)), self.by_day(type))

    def age_at(self, then: Node, type: Type, cutoff: Node) -> Node:
        """The age of an `instant`."""
        return self.as_age(nodes.binary(self.reading(cutoff, self.by_day(type)), "-", then), type)

    def reading(self, cutoff: Node, by_day: bool) -> Node:
        """The number that an `instant` is compared with."""
        return (self._day if by_day else self._number)(Moment(cutoff, self.cutoff_type))

    def as_age(self, difference: Node, type: Type) -> Node:
        unit = self.steps_per_unit(type)
        return nodes.double(difference) if unit == 1 else nodes.divide(difference, nodes.literal(unit))

    def steps_per_unit(self, type: Type) -> int:
        """An `instant` counts days, microseconds or time's own unit. This many make an age of 1."""
        return 1 if type.is_number or self.by_day(type) else MICROS_PER_DAY

    def by_day(self, type: Type) -> bool:
        return Type.DATE in (type, self.cutoff_type)

    def _number(self, moment: Moment) -> Node:
        if moment.type.is_number:
            node, delay = nodes.double(moment.node), moment.delay
        else:
            node, delay = self.dialect.micros(moment.node, moment.type), round(moment.delay * 1_000_000)
        return nodes.binary(node, "+", nodes.literal(delay)) if delay else node

    def _day(self, moment: Moment) -> Node:
        if moment.delay:
            return self.dialect.day_of_micros(self._number(moment))
        return self.dialect.day(moment.node, moment.type)
