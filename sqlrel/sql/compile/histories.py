"""A shared history: a path that is joined once per owner, as of the owner's last cutoff.

An owner is all that the joins read from the example: usually the key of the row where the path starts to fan out.
The history brings the times from which each row and value is known, so that every cutoff can be answered from it.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from sqlrel.language.paths import n_leading_lookups
from sqlrel.language.terms import Path
from sqlrel.language.visibility import Exclusion, Place, Wait, visibility_of
from sqlrel.sql import nodes
from sqlrel.sql.clock import Moment
from sqlrel.sql.compile.compiler import PathScope
from sqlrel.sql.compile.scope import Scope, example_equality
from sqlrel.sql.nodes import Node

OWNER, CUTOFF = "owner", "cutoff"


class Instant(NamedTuple):
    """A column of times that must have passed. NULL stands for one that need not."""

    column: str
    by_day: bool
    inclusive: bool


class SharedScope(PathScope):
    """It keeps the rows that only some examples must not see. `marks` says how to tell them."""

    def __init__(self, outer: Scope, path: Path, per_entity: bool = False) -> None:
        problem = outer.statement.problem
        self.visibility = visibility_of(problem, path)
        super().__init__(outer, outer.example, path, n_leading_lookups(problem, path), per_entity)
        self.marks = [self._sides(*each) for each in self.visibility.exclusions]

    def _sides(self, place: Place, other: Place) -> tuple[list[Node], list[Node], str]:
        """The row's side, the example's, and the operator."""
        problem, rows = self.statement.problem, (self.row_at(place), self.outer.row_at(other))
        if other.arrival:
            return rows[0].identity(), rows[1].identity(), "="
        inside, outside = ([row.raw(name) for name in problem.example_identity] for row in rows)
        return inside, outside, example_equality(problem)

    def exclusions_of(self, place: Place) -> list[Exclusion]:
        return [each for each in super().exclusions_of(place) if each not in self.visibility.exclusions]

    def cutoff(self) -> Node:
        return nodes.column(self.name, CUTOFF)

    def own_cutoff(self) -> Node:
        return self.example.raw(self.statement.problem.cutoff or "")

    def age(self, moment: Moment) -> Node:
        """Minus the time, as the cutoff is still to come."""
        return nodes.binary(nodes.literal(0), "-", nodes.double(self.statement.clock.instant(moment)))

    def instant(self, wait: Wait) -> tuple[Node, bool]:
        """The number that must have passed, or NULL; and whether it counts days."""
        clock, moment = self.statement.clock, self.moment(wait)
        is_spared, then = nodes.any_of(map(self.is_spared, wait.place.dating_chain())), clock.instant(moment)
        return then if is_spared is None else nodes.when(is_spared, nodes.literal(None), then), clock.by_day(
            moment.type
        )

    def instants(self, waits: Iterable[Wait], column_for: Callable[[Node], str]) -> list[Instant]:
        found = []
        for wait in waits:
            then, by_day = self.instant(wait)
            found.append(Instant(column_for(then), by_day, wait.inclusive or self.statement.problem.inclusive))
        return found
