"""Proposes, from names alone, the tables that a column may refer to."""

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from functools import cached_property

from sqlrel.discovery.containment import Place
from sqlrel.discovery.keys import leading_column, may_identify
from sqlrel.discovery.names import GENERIC, Marker, Name, Words, endings, root, word_set
from sqlrel.discovery.survey import Survey, is_view
from sqlrel.schema.tables import Table, Type

SUPERIORS = word_set("parent manager mgr reports boss supervisor superior")
_SAME_TABLE_ROLES = SUPERIORS | word_set(
    "super mentor father mother spouse previous prev next predecessor successor reply replaces duplicate referrer"
)
_PERSON_ROLES = word_set(
    "by rep representative manager mgr owner author creator editor approver reviewer assignee assigned agent "
    "salesperson clerk cashier buyer seller sender recipient receiver follower followee friend head director"
)
_MIN_UNIQUE_ROWS = 20
_FEW_GAPS = 0.8
_PEOPLE = ("employee", "staff", "user", "person", "member")


class Fit(IntEnum):
    """How well a column's name fits a table."""

    NONE = 0
    ROLE = 1
    HINT = 2
    PART = 3
    KEY = 4
    TABLE = 5

    @property
    def evidence(self) -> str:
        return {
            Fit.NONE: "the name says nothing, but the values are unlikely to agree by chance",
            Fit.ROLE: "named for a role that such a row plays",
            Fit.HINT: "the name resembles the table's",
            Fit.PART: "the name ends in the table's or its key's",
            Fit.KEY: "named as the key there",
            Fit.TABLE: "named after the table",
        }[self]


class LinkProposals:
    def __init__(self, survey: Survey, by_values: bool) -> None:
        """With `by_values`, a column that another table also has is a target if it is unique."""
        self._survey, self._by_values = survey, by_values
        self.merely_unique: set[Place] = set()
        self._row_numbers: dict[Words, bool] = {}
        self._bearers: dict[Words, list[Place]] = defaultdict(list)
        for table in survey.examined():
            for column in table.column_names:
                self._bearers[survey.name(table, column).words].append((table.name, column))
        self._targets = {table.name: self._targets_in(table) for table in survey.examined()}
        self._references = {
            table.name: {survey.name(table, name).words for name in table.column_names if table.key != (name,)}
            for table in survey.examined()
        }
        self._by_name: dict[str, list[Place]] = defaultdict(list)
        self._by_noun: dict[str, list[Place]] = defaultdict(list)
        for place in self.targets():
            name = survey.names.of(*place)
            if name.stem and not GENERIC.issuperset(name.words) and not self._is_mere_row_number(place):
                self._by_name[root(name.words)].append(place)
                if name.marker and survey.is_key(*place):
                    self._by_noun[root(name.stem)].append(place)

    def _is_mere_row_number(self, place: Place) -> bool:
        words = self._survey.names.of(*place).words
        if words not in self._row_numbers:
            self._row_numbers[words] = self._number_rows_apart(self._bearers[words])
        return self._row_numbers[words]

    def _number_rows_apart(self, bearers: list[Place]) -> bool:
        """Whether tables of different lengths all number their rows alike under one name, as with row_id."""
        survey = self._survey
        if len(bearers) < 2 or any(survey.names.is_own(*each) and survey.names.of(*each).stem for each in bearers):
            return False
        columns = [(survey.tables[table], name) for table, name in bearers]
        # A short list of codes may be numbered in any way.
        longer = [each for each in columns if survey.profile.n_rows(each[0]) >= _MIN_UNIQUE_ROWS]
        columns = longer if longer[1:] else columns
        if not all(table.column(name).type is Type.INTEGER for table, name in columns):
            return False
        if not all(survey.profile.identifies_rows(table, (name,)) for table, name in columns):
            return False
        spreads = {survey.profile.spread(*each) for each in columns}
        if all(spread.n_known == spread.width for spread in spreads):
            return len(spreads) > 1 and len({spread.low for spread in spreads}) == 1
        # Deleted rows leave gaps. But tables that describe the same things would end at about the same number.
        highs = [spread.high for spread in spreads]
        return min(highs) < _FEW_GAPS * max(highs) and all(each.n_known >= _FEW_GAPS * each.high for each in spreads)

    def _targets_in(self, table: Table) -> list[str]:
        """The key first, then other columns that links might point at if they prove unique."""
        survey = self._survey
        if is_view(table) and not survey.settings(table).key:
            return []
        targets = list(table.key) if len(table.key) == 1 else []
        noun = root(survey.names.table_words(table.name))
        leading = None if table.key else leading_column(survey, table) if self._by_values else table.columns[0]
        shared, first = [], [leading.name] if leading else []
        if first and not table.key and self._by_values and self._is_mere_row_number((table.name, first[0])):
            first = table.column_names[:2]
        for column in table.columns:
            name, place = survey.name(table, column.name), (table.name, column.name)
            if column.name in table.key or not may_identify(survey, table, column):
                continue
            if survey.names.other_tables_named_by(*place):
                continue
            is_named_so = name.marker and (survey.names.is_own(*place) or root(name.stem[:1]) == noun)
            is_shared = len(self._bearers[name.words]) > 1 and not GENERIC.issuperset(name.stem)
            if is_named_so or (column.name in first and not table.key):
                targets.append(column.name)
            elif survey.is_key(*place):
                targets += [] if self._is_mere_row_number(place) else [column.name]
            elif is_shared and (name.marker or column.type is Type.TEXT):
                shared.append(column)
        if shared and self._by_values and survey.profile.n_rows(table) >= _MIN_UNIQUE_ROWS:
            varieties = survey.profile.varieties(table, shared)
            unique = [name for name, each in varieties.items() if each.n_distinct == each.n_known >= _MIN_UNIQUE_ROWS]
            unique = [name for name in unique if not self._is_mere_row_number((table.name, name))]
            self.merely_unique.update((table.name, name) for name in unique)
            targets += unique
        return [name for name in targets if table.column(name).type in (Type.INTEGER, Type.TEXT, Type.REAL)]

    def targets(self) -> list[Place]:
        return [(table, column) for table, columns in self._targets.items() for column in columns]

    def extended_by(self, table: Table) -> list[Place]:
        """The keys of the tables whose names this one's goes on from."""
        words = self._survey.names.table_words(table.name)
        parents = [name for n in range(1, len(words)) for name in self._survey.names.tables_called(root(words[:n]))]
        return [(parent, target) for parent in parents for target in self._targets[parent][:1]]

    @cached_property
    def has_texts(self) -> bool:
        """Whether any target holds text."""
        return any(self._survey.tables[table].column(name).type is Type.TEXT for table, name in self.targets())

    def bare_ids(self) -> list[Place]:
        return [place for place in self.targets() if self._survey.names.of(*place).words == ("id",)]

    def of(self, table: Table, column: str) -> dict[Place, Fit]:
        fits: dict[Place, Fit] = {}
        for place, fit in self._proposals(table, column):
            if place != (table.name, column):
                fits[place] = max(fit, fits.get(place, Fit.NONE))
        return fits

    def _proposals(self, table: Table, column: str) -> Iterator[tuple[Place, Fit]]:
        name = self._survey.name(table, column)
        is_count = name.marker is Marker.NONE and name.is_plural and table.column(column).type is not Type.TEXT
        if not is_count:
            for position, ending in enumerate(endings(name.words)):
                for place in self._by_name.get(ending, ()):
                    is_own = self._survey.names.is_own(*place)
                    yield place, Fit.PART if position else Fit.TABLE if is_own and name.marker else Fit.KEY
            if name.marker and name.noun != name.stem:  # paper1_id beside paper_id, whatever its table is called
                yield from ((place, Fit.PART) for place in self._by_noun.get(root(name.noun), ()))
        for parent, fit in self._tables_for(table, name):
            if fit is Fit.ROLE or not is_count:
                yield from (((parent, target), fit) for target in self._targets.get(parent, ()))

    def _tables_for(self, table: Table, name: Name) -> Iterator[tuple[str, Fit]]:
        names = self._survey.names
        for noun in dict.fromkeys([name.stem, name.noun]):
            for position, ending in enumerate(endings(noun)):
                is_whole = position == 0 and noun == name.stem
                if len(ending) > 2 or (position == 0 and name.marker):
                    yield from ((parent, Fit.TABLE if is_whole else Fit.PART) for parent in names.tables_called(ending))
                if name.marker or (position == 0 and noun != name.stem and not name.stem[-1].isdigit()):
                    # A table that carries the same reference is a sibling, as orderlines is with its order_id.
                    hinted = names.tables_hinted_by(noun[position:])
                    yield from ((parent, Fit.HINT) for parent in hinted if name.words not in self._references[parent])
        if name.marker:
            starts = [name.noun[:n] for n in range(1, len(name.noun))] if name.is_head_first else []
            within = [*names.tables_ending(name.noun), *(t for start in starts for t in names.tables_inflecting(start))]
            yield from ((parent, Fit.HINT) for parent in within if name.words not in self._references[parent])
        else:
            yield from ((parent, Fit.HINT) for parent in names.tables_inflecting(name.noun))
        if name.noun:  # type_id in post means post_type
            qualified = root(names.table_words(table.name) + name.noun)
            yield from ((parent, Fit.TABLE if name.marker else Fit.PART) for parent in names.tables_called(qualified))
        last = set(name.stem[-1:]) | set(name.noun[-1:])
        if last & _SAME_TABLE_ROLES or name.stem[:1] == ("parent",):
            yield table.name, Fit.ROLE
        if last & _PERSON_ROLES:
            yield from ((parent, Fit.ROLE) for noun in _PEOPLE for parent in names.tables_called(root([noun])))
