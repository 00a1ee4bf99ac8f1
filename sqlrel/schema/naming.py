"""The habits in a schema's names that the wording must know: what most tables' names share, and their language."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sqlrel.schema.tables import Schema

_MOST = 0.75
_WORD_START = re.compile(r"(?<=[_. -])(?=[^\W\d_])|(?<=[a-z])(?=[A-Z])")
_WORD_END = re.compile(r"(?<=[^\W_])(?=[_ -])|(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"[A-Z]+(?![^\WA-Z\d_])|[^\W\d_][^\WA-Z\d_]*")

# Spellings that are common on one side and rare on the other. No one word decides: they are counted.
_ENGLISH = re.compile(
    r".*(ing|ed|ght|th|ship|ness|[^aeiou]y|ies|ey|ay|ow|ck|ount|ice|age|ture|ment|ee|data|media|ratio|eo|oto|dio)s?"
    r"|.*(wh|oo|ea).*|is|has|at|of|to|by|from|first|last|time|date|type|value|user|order|customer|item|number|score"
)
_FOREIGN = re.compile(
    r".*[^a-z].*"  # an accent, or another script
    r"|.{3,}(ung|ungen|ingen|heit|keit|schaft|tag)|.*(datum|nummer|ij|aa|cz|sz|rz).*"
    r"|.{3,}([ao]s?|i|cion|ciones|coes|zione|dad|dade|eur|eurs|aire|ique|iente|ientes|uit|uits|ande|andes|ant)"
    r"|de|del|du|di|nom|nome|nombre|prix"
)


@dataclass(frozen=True)
class Naming:
    prefix: str = ""
    suffix: str = ""
    is_english: bool = True

    def short(self, table: str) -> str:
        return table.removeprefix(self.prefix).removesuffix(self.suffix) or table


def naming_of(schema: Schema) -> Naming:
    tables = schema.table_names
    prefix = _shared(tables, (name[: at.start()] for name in tables for at in _WORD_START.finditer(name)))
    rests = [name.removeprefix(prefix) for name in tables]
    suffix = _shared(rests, (name[at.start() :] for name in rests for at in _WORD_END.finditer(name)))
    if len({Naming(prefix, suffix).short(name).casefold() for name in tables}) < len(tables):
        prefix = suffix = ""
    names = [*tables, *(column for table in schema.tables for column in table.column_names)]
    return Naming(prefix, suffix, _is_english(names))


def _shared(tables: Sequence[str], affixes: Iterable[str]) -> str:
    """The longest of those that most tables have. One that is a table's name means something, as in order_items."""
    counts, taken = Counter(affixes), {name.casefold().removesuffix("s") for name in tables}
    common = [
        affix
        for affix, n in counts.items()
        if n >= max(2, _MOST * len(tables)) and affix.strip("_. -").casefold().removesuffix("s") not in taken
    ]
    return max(common, key=lambda affix: (counts[affix], len(affix)), default="")


def _is_english(names: Iterable[str]) -> bool:
    words = {word.lower() for name in names for word in _WORD.findall(name)}
    english = {word for word in words if word.isascii() and _ENGLISH.fullmatch(word)}
    return sum(bool(_FOREIGN.fullmatch(word)) for word in words - english) <= max(1, len(english))
