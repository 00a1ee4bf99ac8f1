"""Decides which table a column refers to, if any. The less its name says, the more its values have to."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import combinations

from sqlrel.discovery.candidates import SUPERIORS, Fit, LinkProposals
from sqlrel.discovery.containment import Containment, Place, Probes, overlap, repeats_key
from sqlrel.discovery.failed_links import report_failed_link
from sqlrel.discovery.keys import is_one_to_one, leading_column, numbers_rows
from sqlrel.discovery.names import Marker
from sqlrel.discovery.profile import NumberRange
from sqlrel.discovery.survey import Survey
from sqlrel.schema.tables import Link, Type

# The share of a column's distinct values that must be found. Real links have dangling rows.
_NEEDED = {Fit.TABLE: 0.5, Fit.KEY: 0.5, Fit.PART: 0.7, Fit.HINT: 0.9, Fit.ROLE: 0.9, Fit.NONE: 0.95}
_NEEDED_OF_PLAIN_NAMES = 0.9
_FEW_ROWS = 20
_FEW_TEXTS = 5
_FEWEST_TEXTS = 3
_N_LETTERS = 26
_MAX_CHANCE = 1e-3
MIN_RANGE_COVERED = 0.25
_MIN_STANDARD_ERRORS = 4
_NO_CHANCE_LENGTH = 15  # generated texts this long are never equal by chance


@dataclass(frozen=True)
class _Option:
    target: Place
    fit: Fit
    found: Containment


class LinkChooser:
    def __init__(
        self,
        survey: Survey,
        candidates: LinkProposals,
        proposed: dict[Place, dict[Place, Fit]],
        by_values: dict[Place, float],
    ) -> None:
        self._survey = survey
        self._profile = survey.profile
        self._proposed = proposed
        self._probes = Probes(survey.profile, [(survey.tables[table], column) for table, column in proposed], by_values)
        self._options: dict[Place, list[_Option]] = defaultdict(list)
        self._partial: dict[Place, list[_Option]] = defaultdict(list)  # text keys that hold some of a column's values
        self._chosen: dict[Place, _Option] = {}
        self._merely_unique = candidates.merely_unique
        naming: dict[Place, dict[Place, Fit]] = defaultdict(dict)
        for place, fits in proposed.items():
            for target, fit in fits.items():
                naming[target][place] = fit
        for target in candidates.targets():
            parent = survey.tables[target[0]]
            takes_any = bool(by_values) and (self._is_key(target) or (not parent.key and self._is_text(target)))
            if naming[target] or takes_any:
                width = None if not takes_any else 0.0 if self._is_text(target) else self._spread(target).width
                found = self._probes.found_in(parent, target[1], naming[target], width)
                nameless = {place: Fit.NONE for place in found if takes_any and place in by_values and place != target}
                for place, fit in (nameless | naming[target]).items():
                    if fit or found[place].share >= _NEEDED[Fit.NONE]:
                        self._options[place].append(_Option(target, fit, found[place]))
                    if found[place].n_found and self._is_text(place) and self._is_text(target) and self._is_key(target):
                        self._partial[place].append(_Option(target, fit, found[place]))

    def _is_text(self, place: Place) -> bool:
        return self._survey.tables[place[0]].column(place[1]).type is Type.TEXT

    def _is_key(self, place: Place) -> bool:
        return self._survey.is_key(*place)

    def _is_primary(self, place: Place) -> bool:
        return self._survey.tables[place[0]].key == place[1:]

    def _n_rows(self, place: Place) -> int:
        return self._profile.n_rows(self._survey.tables[place[0]])

    def _spread(self, place: Place) -> NumberRange:
        return self._profile.spread(self._survey.tables[place[0]], place[1])

    def _identifies(self, place: Place) -> bool:
        """Whether the column is its table's key, or would do for one."""
        table = self._survey.tables[place[0]]
        is_first = not table.key and leading_column(self._survey, table) == table.column(place[1])
        is_given = self._is_key(place) or place in self._merely_unique
        return is_given or (is_first and self._profile.identifies_rows(table, place[1:]))

    def _standing(self, place: Place) -> tuple[bool, int, bool, int, int, Place]:
        """Of tables that share an identifier, the one that stands highest owns it."""
        names = self._survey.names
        is_named = names.is_own(*place) and bool(names.of(*place).stem)
        n_words, n_columns = len(names.table_words(place[0])), len(self._survey.tables[place[0]].columns)
        return is_named, self._n_rows(place), self._is_primary(place), -n_words, n_columns, place

    def decide_all(self) -> None:
        # Keys go first, to learn which tables only extend another and so make poor parents.
        places = [place for place in self._proposed if self._options[place]]
        keys = {place for place in places if self._identifies(place)}
        order = [*sorted(keys, key=self._standing, reverse=True), *(p for p in places if p not in keys)]
        for place in order:
            self._decide(place)
        for place in [each for each in self._partial if self._partial[each][1:] or each not in self._chosen]:
            self._link_to_several(place)
        self._drop_copies()

    def _link_to_several(self, place: Place) -> None:
        """Where no two tables share a key, one column can refer to several with nothing to say which."""
        table, column = self._survey.tables[place[0]], place[1]
        options = [each for each in self._partial[place] if each.target not in self._chosen]
        if (
            not options
            or self._identifies(place)
            or 2 * self._probes.of(place).n_numeric > self._probes.of(place).n_values
        ):
            return
        texts = self._profile.text_range(table, column)
        is_no_chance = texts.looks_generated and texts.mean_length >= _NO_CHANCE_LENGTH
        options = [each for each in options if is_no_chance or each.found.n_found >= _FEW_TEXTS]
        share = sum(each.found.share for each in options)
        is_apart = sum(each.found.n_found for each in options) <= self._probes.of(place).n_values
        is_enough = is_no_chance or (options[1:] and texts.looks_generated and share >= _NEEDED[Fit.NONE])
        if not (is_enough and is_apart) or not all(self._is_unique(place, each.target) for each in options):
            return
        keys = [(self._survey.tables[parent], name) for parent, name in (each.target for each in options)]
        if any(parent.name == table.name and repeats_key(self._profile, table, column, name) for parent, name in keys):
            return
        if any(overlap(self._profile, *((t, t.column(n)) for t, n in pair))[2] for pair in combinations(keys, 2)):
            return
        self._chosen.pop(place, None)
        self._survey.settle(*place)
        for each in options:
            self._survey.guess_link(_link(place, each), f"it refers to more than this table; {each.found}")

    def _drop_copies(self) -> None:
        """An order that has its customer's number may repeat the customer's name too. That is no second link."""
        weights = {place: self._weight(option.target) for place, option in self._chosen.items()}
        best: dict[tuple[str, str], int] = defaultdict(int)
        for place, option in self._chosen.items():
            best[place[0], option.target[0]] = max(weights[place], best[place[0], option.target[0]])
        for (table, column), option in self._chosen.items():
            parent, to_column = option.target
            if weights[table, column] == best[table, parent]:
                values = str(option.found) if option.found.n_values else "it has no values to try"
                link = Link(table, (column,), parent, (to_column,))
                self._survey.guess_link(link, f"{option.fit.evidence}; {values}")

    def _weight(self, target: Place) -> int:
        marker = self._survey.names.of(*target).marker
        return (
            2 if marker is Marker.ID or self._is_primary(target) or (marker and self._is_key(target)) else int(marker)
        )

    def _decide(self, place: Place) -> None:
        table, column = self._survey.tables[place[0]], place[1]
        options = self._options[place]
        # A column named after one table is not given to another for the sake of its numbers.
        is_spoken_for = any(option.fit is Fit.TABLE for option in options) and not self._is_text(place)
        eligible = [option for option in options if option.fit >= Fit.PART or not is_spoken_for]
        passing = [o for o in eligible if self._is_convincing(place, o) and self._is_unique(place, o.target)]
        own = [o for o in passing if o.target[0] == table.name]
        if any(repeats_key(self._profile, table, column, option.target[1]) for option in own):
            return
        if not passing:
            self._report_near_miss(place, options)
            return
        best = max(self._preference(place, option) for option in passing)
        chosen, *rivals = [option for option in passing if self._preference(place, option) == best]
        if rivals:
            self._survey.offer_link(
                _link(place, chosen),
                f"{table.name}.{column} fits {_listed([chosen, *rivals])} equally well, so it is not linked. "
                "To choose the first",
            )
            return
        if chosen.fit < Fit.TABLE and chosen.found.share < _NEEDED[Fit.NONE] and chosen.target in self._chosen:
            # It shares its name with a table that holds only some of the things named, and links to all of them.
            whole = self._chosen[chosen.target].target
            chosen = next(
                (replace(o, fit=chosen.fit) for o in options if o.target == whole), replace(chosen, target=whole)
            )
        parent, to_column = chosen.target
        if self._survey.may_guess_key(parent) and chosen.target not in self._merely_unique:
            self._survey.guess_key(parent, (to_column,), f"unique, and {table.name}.{column} refers to it")
        self._chosen[place] = chosen
        is_keyless = self._identifies(place) and self._survey.may_guess_key(table.name)
        if is_keyless and is_one_to_one(self._survey, table, column, parent):
            self._survey.guess_key(table.name, (column,), f"unique: at most one row for each of {parent}")
        depth = {
            o.target: 5 if o.target[0] == parent else 3
            for o in passing
            if o.target != chosen.target and self._preference(place, o) != best
        }
        close = [o for o in passing if (n := depth.get(o.target)) and self._preference(place, o)[:n] == best[:n]]
        if close:
            self._survey.offer_link(
                _link(place, close[0]),
                f"{table.name}.{column} is linked to {parent}.{to_column}, but also fits {_listed(close)}. "
                f"To choose {_listed(close[:1])}",
            )

    def _preference(self, place: Place, option: _Option) -> tuple[float, ...]:
        tables = self._survey.tables
        is_near = tables[place[0]].namespace == tables[option.target[0]].namespace
        words = self._survey.names.table_words(option.target[0])
        name, far = self._survey.names.of(*place), self._survey.names.of(*option.target)
        return (
            option.fit,
            option.target not in self._chosen,  # a key that is itself a link only borrows its values
            len(words) if option.fit is Fit.PART else 0,  # media_type before type
            name.words == far.words,
            round(option.found.share, 1),
            is_near,
            self._is_key(option.target),
            self._is_displaced(option.target) and name.marker in (Marker.NONE, far.marker),
            self._is_primary(option.target),
            option.fit is Fit.ROLE and option.target[0] != place[0] and len(words) == 1,
            self._is_key(place) and self._n_rows(option.target),
        )

    def _is_displaced(self, place: Place) -> bool:
        """Whether it is the identifier before which a row number was put."""
        table = self._survey.tables[place[0]]
        is_second = self._is_key(place) and not self._is_primary(place) and table.key[0] == table.columns[0].name
        return (
            is_second and bool(self._survey.names.of(*place).marker) and numbers_rows(self._survey, table, table.key[0])
        )

    def _is_unique(self, place: Place, target: Place) -> bool:
        parent = self._survey.tables[target[0]]
        is_cast = self._is_text(target) and not self._is_text(place)  # as numbers, "07" and "7" are one value
        is_given = self._survey.given.table(parent.name).key == target[1:]
        return (is_given and not is_cast) or self._profile.n_unique(parent, target[1:], is_cast) is not None

    def _is_convincing(self, place: Place, option: _Option) -> bool:
        probe, name = self._probes.of(place), self._survey.names.of(*place)
        is_named_id = name.marker is Marker.ID and option.fit >= (Fit.KEY if name.is_head_first else Fit.PART)
        if not self._may_point_at(place, option):
            return False
        if not probe.n_values:
            return is_named_id
        is_numeric = 2 * probe.n_numeric > probe.n_values
        needed = _NEEDED[option.fit]
        is_plain_number = is_numeric and option.fit is not Fit.KEY
        if name.marker is Marker.NONE and (is_plain_number or option.target in self._merely_unique):
            needed = max(needed, _NEEDED_OF_PLAIN_NAMES)
        if option.found.share < needed:
            # The parent may hold only some of the things named, as a table of labelled customers does.
            n_reached = option.found.share * probe.n_distinct
            is_plainly_named = is_named_id and option.fit >= Fit.KEY and option.target not in self._merely_unique
            return is_plainly_named and n_reached >= max(self._n_rows(option.target) / 2, 2)
        if option.fit is Fit.NONE:
            return self._numbers_agree(place, option) if is_numeric else self._texts_agree(option)
        if not is_numeric or is_named_id or (option.fit >= Fit.KEY and name.marker):
            return True
        if name.marker is Marker.NONE and self._spread(place).low >= 0 and self._spread(place).high <= 1:
            return False  # a flag
        # A few bosses may well have the lowest numbers.
        is_role = (name.marker and not name.is_head_first) or not SUPERIORS.isdisjoint(name.words)
        names_superior = option.target[0] == place[0] and is_role
        return bool(names_superior) or self._n_rows(option.target) <= _FEW_ROWS or self._spans(place, option.target)

    def _may_point_at(self, place: Place, option: _Option) -> bool:
        """Two tables that share an identifier are linked one way only."""
        is_shared = option.fit in (Fit.NONE, Fit.KEY) or self._survey.names.is_own(*place)
        return not (is_shared and self._identifies(place)) or self._standing(option.target) > self._standing(place)

    def _spans(self, place: Place, target: Place) -> bool:
        """Small numbers lie among the first keys of any table; references spread over its range."""
        return self._spread(place).width >= MIN_RANGE_COVERED * self._spread(target).width

    def _texts_agree(self, option: _Option) -> bool:
        """A few texts are enough if the keys are few among all texts of their length."""
        n, parent = option.found.n_found, self._survey.tables[option.target[0]]
        if not _FEWEST_TEXTS <= n < _FEW_TEXTS:
            return n >= _FEW_TEXTS
        length = self._profile.text_range(parent, option.target[1]).mean_length
        return n * (math.log(self._n_rows(option.target)) - length * math.log(_N_LETTERS)) < math.log(_MAX_CHANCE)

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
            report_failed_link(self._survey, _link(place, named[0]), named[0].found)
        elif fitting := [option for option in fitting if self._spans(place, option.target)]:
            self._survey.offer_link(
                _link(place, fitting[0]),
                f"{table.name}.{column} has values that fit {_listed(fitting)}, which may be chance, so it is not "
                f"linked. If it refers to {fitting[0].target[0]}",
            )


def _link(place: Place, option: _Option) -> Link:
    return Link(place[0], place[1:], option.target[0], option.target[1:])


def _listed(options: list[_Option]) -> str:
    names = [".".join(option.target) for option in options]
    return " and ".join(names) if len(names) <= 3 else f"{', '.join(names[:3])} and {len(names) - 3} more"
