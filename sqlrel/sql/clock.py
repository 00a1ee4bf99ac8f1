"""Compares times with an example's cutoff."""

from dataclasses import dataclass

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
        operator = "<=" if inclusive or self.inclusive else "<"
        if moment.type is self.cutoff_type and not moment.delay:
            return nodes.binary(moment.node, operator, cutoff)
        then, now = self._comparable(moment, cutoff)
        return nodes.binary(then, operator, now)

    def instant(self, moment: Moment) -> tuple[Node, bool]:
        """The number by which the moment compares with a cutoff, and whether that counts whole days."""
        by_day = self._by_day(moment)
        return self._day(moment) if by_day else self._number(moment), by_day

    def age(self, moment: Moment, cutoff: Node) -> Node:
        then, now = self._comparable(moment, cutoff)
        difference = nodes.binary(now, "-", then)
        if moment.type.is_number or self._by_day(moment):
            return nodes.double(difference)
        return nodes.divide(difference, nodes.literal(MICROS_PER_DAY))

    def tick(self, moment: Moment) -> Node:
        """The moment as a number: it has passed if its tick is below the cutoff's, or with `inclusive` equal to it."""
        if moment.type.is_number or not self._by_day(moment):
            return self._number(moment)
        midnight = nodes.binary(self._day(moment), "*", nodes.literal(MICROS_PER_DAY))
        return midnight if self.inclusive else nodes.binary(midnight, "+", nodes.literal(MICROS_PER_DAY - 1))

    def cutoff_tick(self, cutoff: Node) -> Node:
        return self._number(Moment(cutoff, self.cutoff_type))

    @property
    def never(self) -> Node:
        """A tick after every cutoff's."""
        return nodes.literal(2**62 if self.cutoff_type.is_moment else 1e308)

    def outgrows(self, moment: Moment, operator: str, age: float) -> Node:
        """The tick that passes once the moment is older than `age`, or for "within" once it leaves that window."""
        unit, is_open = self.steps_per_unit(moment.type), operator == "within" and self.inclusive
        steps = round(age * unit)
        steps -= steps / unit > age or (is_open and steps / unit == age)  # the last that is not too old
        ticks = (steps + self.inclusive) * (MICROS_PER_DAY if self._by_day(moment) else 1)
        return nodes.binary(self.tick(moment), "+", nodes.literal(ticks))

    def steps_per_unit(self, type: Type) -> int:
        """Time is counted in days, in microseconds or in its own unit. This many make an age of 1."""
        return 1 if type.is_number or Type.DATE in (type, self.cutoff_type) else MICROS_PER_DAY

    def steps(self, moment: Moment, type: Type) -> Node:
        """The moment in the steps that times of this type are counted in."""
        return nodes.double(self._day(moment) if Type.DATE in (type, self.cutoff_type) else self._number(moment))

    def _by_day(self, moment: Moment) -> bool:
        return Type.DATE in (moment.type, self.cutoff_type)

    def _comparable(self, moment: Moment, cutoff: Node) -> tuple[Node, Node]:
        convert = self._day if self._by_day(moment) else self._number
        return convert(moment), convert(Moment(cutoff, self.cutoff_type))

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
