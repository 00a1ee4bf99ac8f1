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
