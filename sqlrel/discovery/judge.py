"""Decides which table a column refers to, if any. The less its name says, the more its values have to."""

import math
from collections import defaultdict
from dataclasses import dataclass

from sqlrel.discovery.candidates import SUPERIORS, Candidates, Fit
from sqlrel.discovery.containment import Containment, Place, Probes
from sqlrel.discovery.keys import is_one_to_one
from sqlrel.discovery.names import Marker
from sqlrel.discovery.profile import Spread
from sqlrel.discovery.survey import Survey
from sqlrel.schema.tables import Link, Type

# The share of a column's distinct values that must be found. Real links have dangling rows.
_NEEDED = {Fit.TABLE: 0.5, Fit.KEY: 0.5, Fit.PART: 0.7, Fit.HINT: 0.9, Fit.ROLE: 0.9, Fit.NONE: 0.95}
_NEEDED_OF_PLAIN_NUMBERS = 0.9
_FEW_ROWS = 20
_FEW_TEXTS = 5
MIN_RANGE_COVERED = 0.25
_MIN_STANDARD_ERRORS = 4


@dataclass(frozen=True)
class _Option:
    target: Place
    fit: Fit
    found: Containment


class Judge:
    def __init__(
        self,
        survey: Survey,
        candidates: Candidates,
        proposed: dict[Place, dict[Place, Fit]],
        by_values: dict[Place, float],
    ) -> None:
        self._survey = survey
        self._profile = survey.profile
        self._proposed = proposed
        self._probes = Probes(survey.profile, [(survey.tables[table], column) for table, column in proposed], by_values)
        self._options: dict[Place, list[_Option]] = defaultdict(list)
        self._borrowed: set[Place] = set()  # keys that are themselves links
        naming: dict[Place, dict[Place, Fit]] = defaultdict(dict)
        for place, fits in proposed.items():
            for target, fit in fits.items():
                naming[target][place] = fit
        for target in candidates.targets():
            parent = survey.tables[target[0]]
            takes_any = bool(by_values) and (parent.key == target[1:] or (not parent.key and self._is_text(target)))
            if naming[target] or takes_any:
                width = None if not takes_any else 0.0 if self._is_text(target) else self._spread(target).width
                found = self._probes.found_in(parent, target[1], naming[target], width)
                nameless = {place: Fit.NONE for place in found if takes_any and place in by_values and place != target}
                for place, fit in (nameless | naming[target]).items():
                    if fit or found[place].share >= _NEEDED[Fit.NONE]:
                        self._options[place].append(_Option(target, fit, found[place]))

    def _is_text(self, place: Place) -> bool:
        return self._survey.tables[place[0]].column(place[1]).type is Type.TEXT

    def _is_key(self, place: Place) -> bool:
        return self._survey.tables[place[0]].key == place[1:]

    def _n_rows(self, place: Place) -> int:
        return self._profile.n_rows(self._survey.tables[place[0]])

    def _spread(self, place: Place) -> Spread:
        return self._profile.spread(self._survey.tables[place[0]], place[1])

    def _identifies(self, place: Place) -> bool:
        """Whether the column is its table's key, or would do for one."""
        table = self._survey.tables[place[0]]
        is_first = not table.key and table.columns[0].name == place[1]
        return self._is_key(place) or (is_first and self._profile.identifies_rows(table, place[1:]))

    def _standing(self, place: Place) -> tuple[bool, int, int, int, Place]:
        """Of tables that share an identifier, the one that stands highest owns it."""
        names = self._survey.names
        is_named = names.is_own(*place) and bool(names.of(*place).stem)
        n_words, n_columns = len(names.table_words(place[0])), len(self._survey.tables[place[0]].columns)
        return is_named, self._n_rows(place), -n_words, n_columns, place

    def decide_all(self) -> None:
        # Keys go first, to learn which tables only extend another and so make poor parents.
        places = [place for place in self._proposed if self._options[place]]
        keys = {place for place in places if self._identifies(place)}
        for place in [*sorted(keys, key=self._standing, reverse=True), *(p for p in places if p not in keys)]:
            self._decide(place)

    def _decide(self, place: Place) -> None:
        table, column = self._survey.tables[place[0]], place[1]
        options = self._options[place]
        # A column named after one table is not given to another for the sake of its numbers.
        is_spoken_for = any(option.fit is Fit.TABLE for option in options) and not self._is_text(place)
        eligible = [option for option in options if option.fit >= Fit.PART or not is_spoken_for]
        passing = [o for o in eligible if self._is_convincing(place, o) and self._is_unique(place, o.target)]
        if not passing:
            self._report_near_miss(place, options)
            return
        best = max(self._preference(place, option) for option in passing)
        chosen, *rivals = [option for option in passing if self._preference(place, option) == best]
        if rivals:
            self._survey.doubt(
                table,
                f"{table.name}.{column} fits {_listed([chosen, *rivals])} equally well, so it is not linked. "
                "Choose one under links in the schema file.",
            )
            return
        parent, to_column = chosen.target
        if self._survey.may_guess_key(parent):
            self._survey.guess_key(parent, (to_column,), f"unique, and {table.name}.{column} refers to it")
        if self._identifies(place):
            self._borrowed.add(place)
            if self._survey.may_guess_key(table.name) and is_one_to_one(self._survey, table, column, parent):
                self._survey.guess_key(table.name, (column,), f"unique: at most one row for each of {parent}")
        values = str(chosen.found) if chosen.found.n_values else "it has no values to try"
        self._survey.guess_link(Link(table.name, (column,), parent, (to_column,)), f"{chosen.fit.evidence}; {values}")
        close = [o for o in passing if o.target[0] != parent and self._preference(place, o)[:3] == best[:3]]
        if close:
            self._survey.doubt(
                table,
                f"{table.name}.{column} is linked to {parent}, but also fits {_listed(close)}. "
                "To choose otherwise, set links in the schema file.",
            )

    def _preference(self, place: Place, option: _Option) -> tuple[float, ...]:
        tables = self._survey.tables
        is_near = tables[place[0]].namespace == tables[option.target[0]].namespace
        words = self._survey.names.table_words(option.target[0])
        return (
            option.fit,
            option.target not in self._borrowed,
            len(words) if option.fit is Fit.PART else 0,  # media_type before type
            round(option.found.share, 1),
            is_near,
            self._is_key(option.target),
            option.fit is Fit.ROLE and option.target[0] != place[0] and len(words) == 1,
            self._is_key(place) and self._n_rows(option.target),
        )

    def _is_unique(self, place: Place, target: Place) -> bool:
        parent = self._survey.tables[target[0]]
        is_cast = self._is_text(target) and not self._is_text(place)  # as numbers, "07" and "7" are one value
        is_given = self._survey.given.table(parent.name).key == target[1:]
        return (is_given and not is_cast) or self._profile.n_unique(parent, target[1:], is_cast) is not None

    def _is_convincing(self, place: Place, option: _Option) -> bool:
        probe, name = self._probes.of(place), self._survey.names.of(*place)
        is_named_id = name.marker is Marker.ID and option.fit >= Fit.PART
        if not self._may_point_at(place, option):
            return False
        if not probe.n_values:
            return is_named_id
        is_numeric = 2 * probe.n_numeric > probe.n_values
        needed = _NEEDED[option.fit]
        if is_numeric and name.marker is Marker.NONE and option.fit is not Fit.KEY:
            needed = max(needed, _NEEDED_OF_PLAIN_NUMBERS)
        if option.found.share < needed:
            # The parent may hold only some of the things named, as a table of labelled customers does.
            n_reached = option.found.share * probe.n_distinct
            return is_named_id and option.fit is Fit.TABLE and n_reached >= max(self._n_rows(option.target) / 2, 2)
        if option.fit is Fit.NONE:
            return self._numbers_agree(place, option) if is_numeric else option.found.n_found >= _FEW_TEXTS
        if not is_numeric or is_named_id or (option.fit >= Fit.KEY and name.marker):
            return True
        if name.marker is Marker.NONE and self._spread(place).low >= 0 and self._spread(place).high <= 1:
            return False  # a flag
        # A few bosses may well have the lowest numbers.
        names_superior = option.target[0] == place[0] and (name.marker or not SUPERIORS.isdisjoint(name.words))
        return bool(names_superior) or self._n_rows(option.target) <= _FEW_ROWS or self._spans(place, option.target)

    def _may_point_at(self, place: Place, option: _Option) -> bool:
        """Two tables that share an identifier are linked one way only."""
        is_shared = option.fit in (Fit.NONE, Fit.KEY) or self._survey.names.is_own(*place)
        return not (is_shared and self._identifies(place)) or self._standing(option.target) > self._standing(place)

    def _spans(self, place: Place, target: Place) -> bool:
        """Small numbers lie among the first keys of any table; references spread over its range."""
        return self._spread(place).width >= MIN_RANGE_COVERED * self._spread(target).width

    def _numbers_agree(self, place: Place, option: _Option) -> bool:
        """Whether the numbers avoid the gaps among the keys, or use all the keys, too well for chance."""
        n, n_keys = option.found.n_values, self._n_rows(option.target)
        if n < _FEW_ROWS or not self._spans(place, option.target):
            return False
        near, far = self._spread(place), self._spread(option.target)
        step = max(1.0, abs(near.high) * 1e-15)  # the least that changes a double
        n_by_chance = self._probes.n_found_shifted(place, step, self._survey.tables[option.target[0]], option.target[1])
        chance = min((n_by_chance + 1) / (n + 2), 1.0)
        if option.found.share - chance > _MIN_STANDARD_ERRORS * math.sqrt(chance * (1 - chance) / n):
            return True
        n_distinct = self._probes.of(place).n_distinct
        if option.target[0] == place[0] or (near.low, near.high) != (far.low, far.high) or n_distinct < 0.9 * n_keys:
            return False
        if self._is_key(place):  # two tables of equal length are numbered alike, related or not
            is_linked_otherwise = any(
                target[0] == option.target[0] and fit is Fit.TABLE
                for column in self._survey.tables[place[0]].column_names
                for target, fit in self._proposed.get((place[0], column), {}).items()
            )
            return self._survey.names.extends(place[0], option.target[0]) and not is_linked_otherwise
        return n_distinct < near.n_known

    def _report_near_miss(self, place: Place, options: list[_Option]) -> None:
        table, column = self._survey.tables[place[0]], place[1]
        if self._survey.name(table, column).marker is not Marker.ID or self._survey.names.is_own(*place):
            return
        named = [option for option in options if option.fit is Fit.TABLE and self._is_key(option.target)]
        fitting = [
            option
            for option in options
            if option.found.share >= _NEEDED[Fit.NONE] and self._is_key(option.target) and not self._is_key(place)
        ]
        if named:
            reason = f"is named after {named[0].target[0]}, but "
            if named[0].found.share >= _NEEDED[Fit.TABLE]:
                reason += "the keys there repeat when read as numbers"
            else:
                reason += f"only {named[0].found}" if named[0].found.n_found else "none of its values is found there"
        elif fitting := [option for option in fitting if self._spans(place, option.target)]:
            reason = f"has values that fit {_listed(fitting)}, which may be chance"
        else:
            return
        self._survey.doubt(
            table,
            f"{table.name}.{column} {reason}, so it is not linked. If it should be, set links in the schema file.",
        )


def _listed(options: list[_Option]) -> str:
    names = [".".join(option.target) for option in options]
    return " and ".join(names) if len(names) <= 3 else f"{', '.join(names[:3])} and {len(names) - 3} more"
