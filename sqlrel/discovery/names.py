"""Reads the names of tables and columns as words, whatever their spelling convention."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise

from sqlrel.schema.tables import Table
from sqlrel.wording.nouns import singular

Words = tuple[str, ...]

_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=\D)(?=\d)|(?<=\d)(?=\D)")
_GLUED = re.compile(r"(.{3,}?)(uuid|guid|id|key|code|number|date)")
_ONE_WORD = re.compile(
    r".*(paid|acid|valid|solid|fluid|liquid|hybrid|grid|lipid|humid|pyramid|covid|morbid)|medicaid|madrid|rapid|orchid"
    r"|(av|thyr|ster|aster|andr|centr|sigm|opi|alkal|flavon|flavan|ellips)oid"
    r"|monkey|donkey|turkey|hockey|jockey|whiskey|update|candidate|mandate|validate|lastupdate"
)
_MIN_LETTERS = 4
_singular = lru_cache(maxsize=10_000)(singular)


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_ID_ANYWHERE = word_set("id uuid guid uid")
_ID_AT_THE_END = word_set("key sk")
_NUMBERING_AT_THE_END = word_set("no nr nbr num number ref cd")
_NUMBERING_AT_EITHER_END = word_set("code cod pk fk")
_MARKERS = _ID_ANYWHERE | _ID_AT_THE_END | _NUMBERING_AT_THE_END | _NUMBERING_AT_EITHER_END
_TABLE_NOISE = word_set("tbl tb t table dim fact fct stg raw ref lkp lookup data dataset master list header")
_QUALIFIERS = word_set("typ kind group status category class rol lin item level")  # as roots
_MEASURES = word_set(
    "n num count cnt total sum avg mean min max amount amt qty quantity price cost value score rate ratio pct percent "
    "age size weight height length duration rank per is has"
)
DIRECTIONS = word_set("to from by via of a b src dst source target origin dest destination home away winner loser")
GENERIC = word_set("name title description label type value text")
YEARS = word_set("year yr season")


class Marker(IntEnum):
    """How plainly a name says that its column identifies something."""

    NONE = 0
    NUMBERING = 1  # order_no, country_code; but also line_number
    ID = 2


@dataclass(frozen=True)
class Name:
    words: Words  # without a prefix that all the table's columns share
    marker: Marker
    stem: Words  # the words for what it identifies: (owner, user) in OwnerUserId

    @property
    def is_measure(self) -> bool:
        return self.marker is not Marker.ID and not _MEASURES.isdisjoint(self.stem)

    @property
    def is_plural(self) -> bool:
        return bool(self.words) and _singular(self.words[-1]) != self.words[-1]

    @property
    def is_head_first(self) -> bool:
        """Whether its main word may come first, as in id_cliente_final, so that its last says less."""
        return len(self.stem) > 1 and self.words[0] != self.stem[0]

    @property
    def noun(self) -> Words:
        """The stem without what tells two references to one table apart: (atom,) in atom1_id, (city,) in city_to."""
        return tuple(word for word in self.stem if not word.isdigit() and word not in DIRECTIONS)


def words_of(text: str) -> Words:
    words: list[str] = []
    if not text.isascii():  # the pattern knows only the capitals of English
        text = "".join(f"{one} " if one.islower() and after.isupper() else one for one, after in pairwise(f"{text} "))
    for word in (part.casefold() for part in _BOUNDARY.split(text) if part):
        glued = _GLUED.fullmatch(word)
        words += glued.groups() if glued and not _ONE_WORD.fullmatch(word) else [word]
    return tuple(words)


def root(words: Iterable[str]) -> str:
    """One spelling for singular and plural, glued and apart: movie and movies, OrderLines and orderline."""
    glued = "".join(map(_singular, words))
    if not glued.isascii():  # a plural may gain or lose an accent
        glued = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", glued))
    return re.sub("i$", "y", glued.removesuffix("e")) if len(glued) > 2 else glued


def endings(words: Words) -> list[str]:
    """The roots of the words' tails, longest first."""
    return [root(words[start:]) for start in range(len(words))]


def is_long_enough(letters: str) -> bool:
    """Whether part of a word is unlikely to be there by chance. A Chinese character counts double."""
    return sum(1 + (unicodedata.east_asian_width(letter) == "W") for letter in letters) >= _MIN_LETTERS


def _bases(noun: str, n_letters: int) -> set[str]:
    """The noun, less up to so many letters of its ending."""
    return {base for n in range(n_letters + 1) if is_long_enough(base := noun[: len(noun) - n])}


def _parse(words: Words, learned: str | None) -> Name:
    marker, stem = Marker.NONE, words
    if at := [i for i, word in enumerate(words) if word in _ID_ANYWHERE]:
        before = tuple(word for word in words[: at[0]] if word not in _MARKERS)
        marker, stem = Marker.ID, before or words[at[0] + 1 :]
    elif words and words[-1] in _MARKERS:
        marker, stem = Marker.ID if words[-1] in _ID_AT_THE_END else Marker.NUMBERING, words[:-1]
    elif (words and words[0] in _NUMBERING_AT_EITHER_END) or (words and words[0] == learned):
        marker, stem = Marker.NUMBERING, words[1:]
    elif words and words[-1] == learned:
        marker, stem = Marker.NUMBERING, words[:-1]
    elif words and learned and is_long_enough(learned) and re.fullmatch(f"(..+|[^a-z]){re.escape(learned)}", words[-1]):
        marker, stem = Marker.NUMBERING, (*words[:-1], words[-1].removesuffix(learned))
        words = (*stem, learned)
    return Name(words, Marker.NONE if len(stem) == 1 and stem[0] in YEARS else marker, stem)


def _shared_prefix(columns: Sequence[Words]) -> str | None:
    """The letters that start every column's name, as in l_orderkey, l_quantity."""
    firsts = {words[0] if len(words) > 1 and not words[1].isdigit() else "" for words in columns}
    prefix = firsts.pop() if len(firsts) == 1 and len(columns) > 1 else ""
    return prefix if 0 < len(prefix) <= 3 and prefix not in _MARKERS else None


class NameIndex:
    """The names in one database, indexed so that finding a column's table takes no search."""

    def __init__(self, tables: Sequence[Table], indexed: set[str], learned_marker: str | None = None) -> None:
        self._learned_marker = learned_marker
        self._by_base: dict[str, list[str]] = defaultdict(list)
        self._columns: dict[tuple[str, str], Name] = {}
        self._aliases: dict[str, set[str]] = {}
        self._called: dict[str, list[str]] = defaultdict(list)
        self._hinted: dict[str, list[str]] = defaultdict(list)
        self._by_initial: dict[str, list[tuple[str, str]]] = defaultdict(list)
        spelled = {table.name: words_of(table.stored_name) for table in tables}
        counts = Counter(word for name in indexed for word in {*spelled[name][:1], *spelled[name][-1:]})
        whole = {root(spelled[name]) for name in indexed}
        common = {word for word, n in counts.items() if n > max(1, len(indexed) / 2) and root([word]) not in whole}
        self._words: dict[str, Words] = {}
        for name, words in spelled.items():
            bare = tuple(word for word in words if word not in common and word not in _TABLE_NOISE)
            self._words[name] = bare if bare and root(bare) not in whole else words  # user_data is not users
        for table in tables:
            self._add(table, spelled[table.name])
            if table.name in indexed:
                self._index(table)

    def _add(self, table: Table, spelled: Words) -> None:
        columns = [words_of(name) for name in table.column_names]
        prefix = _shared_prefix(columns)
        for name, words in zip(table.column_names, columns, strict=True):
            self._columns[table.name, name] = _parse(words[1:] if prefix else words, self._learned_marker)
        self._aliases[table.name] = {root(spelled), root(self._words[table.name]), prefix or ""} - {""}

    def _index(self, table: Table) -> None:
        words = self._words[table.name]
        for alias in sorted(self._aliases[table.name]):
            self._called[alias].append(table.name)
        first = root(words[:1]) if len(words) == 1 else ""  # order is no way to say order_item
        initials = "".join(word[0] for word in words) if len(words) > 1 else ""
        typed = root(words[:-1]) if words[-1:] in (("type",), ("types",), ("codes",)) else ""
        for hint in sorted({*endings(words), *(first[:n] for n in range(3, len(first))), initials, typed} - {""}):
            self._hinted[hint].append(table.name)
        for base in _bases(root(words), 2):
            self._by_base[base].append(table.name)
        if first:
            self._by_initial[first[0]].append((first, table.name))

    def add_columns(self, table: Table) -> None:
        for name in (each for each in table.column_names if (table.name, each) not in self._columns):
            self._columns[table.name, name] = _parse(words_of(name), self._learned_marker)

    def of(self, table: str, column: str) -> Name:
        return self._columns[table, column]

    def table_words(self, table: str) -> Words:
        return self._words[table]

    def tables_called(self, noun: str) -> list[str]:
        return self._called.get(noun, [])

    def tables_inflecting(self, words: Words) -> list[str]:
        """Tables whose name is the words with another ending, as plurals are in many languages: Konten, ordini."""
        return sorted({table for base in _bases(root(words), 1) for table in self._by_base.get(base, ())})

    def tables_ending(self, words: Words) -> list[str]:
        """Tables whose name ends a compound word: Kunden in Stammkunde."""
        tails = (words[-1][start:] for start in range(2, len(words[-1]))) if words else ()
        return [table for tail in tails if is_long_enough(tail) for table in self.tables_inflecting((tail,))]

    def tables_ending_in(self, words: Words) -> list[str]:
        """Tables whose last words these are: auth_user for user."""
        return [table for table in self._hinted.get(root(words), ()) if root(words) in endings(self._words[table])]

    def tables_hinted_by(self, words: Words) -> list[str]:
        """Tables whose name the words shorten (cust, dept, group for chem_group) or extend (transaction for trans)."""
        noun = root(words)
        tables = [*self._hinted.get(noun, ()), *self.tables_inflecting(words)]
        if len(words) == 1:
            starts = (noun[:n] for n in range(4, len(noun)) if noun[n:] not in _QUALIFIERS)
            tables += [table for start in starts for table in self.tables_called(start)]
        if re.fullmatch("[a-z]{2}[b-df-hj-np-tv-z]{1,3}", noun):
            letters = re.compile(".*".join(noun))
            tables += [table for name, table in self._by_initial.get(noun[0], ()) if letters.match(name)]
        return tables

    def other_tables_named_by(self, table: str, column: str) -> list[str]:
        noun = root(self.of(table, column).noun)
        return [] if noun in self._aliases[table] else self.tables_called(noun)

    def is_own(self, table: str, column: str) -> bool:
        """Whether the column is named as its own table's identifier: id, or cust_id in customers."""
        name = self.of(table, column)
        noun = root(name.stem)
        if noun in self._aliases[table]:
            return name.marker is not Marker.NONE or not name.is_plural
        if name.marker is Marker.NONE:
            return False
        if not name.stem:
            return name.marker is Marker.ID or name.words[0] not in _NUMBERING_AT_THE_END
        hinted = [] if self.tables_called(noun) else self.tables_hinted_by(name.stem)
        return table in hinted and len(self._words[table]) == min(len(self._words[other]) for other in hinted)

    def extends(self, table: str, other: str) -> bool:
        """Whether one table's name goes on from the other's, as user_profile does from users."""
        words, start = self._words[table], self._words[other]
        return len(words) > len(start) and root(words[: len(start)]) == root(start)
