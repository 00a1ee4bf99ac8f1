"""Finds out what a text column holds: a list, prose, or numbers among words."""

from collections import Counter
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlrel.compute.encoding import encoded
from sqlrel.language.terms import MAX_SEPARATORS, AsNumber, Contains, Field, TextLength, Value, Words
from sqlrel.schema.digit_codes import are_codes
from sqlrel.search.config import LIMITS
from sqlrel.sql.dialect import NUMBER_PATTERN

_PUNCTUATION = "\t\n\r,;:|/.!?()[]{}<>\"'"  # hyphens and underscores belong to their word
_LOOKED_AT = 2000  # different texts
_FEWEST_NUMBERS = 10
_WORDS_PER_TEXT = 1.3
_LIST_COVERAGE = 0.9  # the share of all words that a list's few items make up
_DIGITS_SHARE = 0.9  # of a column's numbers, which have no minus or fraction if they are codes
_CODE_START = r"^(0[0-9]{2}|\+[0-9]{7})"  # as in a postcode or a phone number, but not in 05 or +250
_CODE_START_SHARE = 0.03


@dataclass(frozen=True)
class TextUse:
    has_numbers: bool = False
    separators: str | None = None  # None unless it has words
    items: tuple[str, ...] = ()  # of a list

    def words(self, text: Field) -> Words | None:
        return None if self.separators is None else Words(text, self.separators)

    def readings(self, text: Field) -> list[Value]:
        """The numbers to read from it."""
        if (words := self.words(text)) is None:
            return [AsNumber(text)] * self.has_numbers
        return [Contains(words, item) for item in self.items] or [TextLength(text)]


def use_of(distinct: pa.Array) -> TextUse:
    """From a category's different values, sorted."""
    if not (pa.types.is_string(distinct.type) or pa.types.is_large_string(distinct.type)) or not len(distinct):
        return TextUse()
    texts = distinct.take(np.linspace(0, len(distinct) - 1, min(len(distinct), _LOOKED_AT)).astype(int))
    numbers = texts.filter(pc.match_substring_regex(texts, NUMBER_PATTERN))
    has_numbers = len(numbers) >= _FEWEST_NUMBERS and not _spell_codes(numbers)
    if len(numbers) >= max(_FEWEST_NUMBERS, len(texts) / 2):
        return TextUse(
            has_numbers=has_numbers and not pc.all(pc.match_substring_regex(distinct, NUMBER_PATTERN)).as_py()
        )
    marks = Counter({mark: pc.sum(pc.match_substring(texts, mark)).as_py() for mark in _PUNCTUATION})
    separators = "".join(sorted(mark for mark, n in marks.most_common(MAX_SEPARATORS) if n))
    vocabulary, _, words = split_words(texts, separators)
    counts = np.bincount(words, minlength=len(vocabulary))
    if len(words) < _WORDS_PER_TEXT * len(texts):
        return TextUse(has_numbers=has_numbers)
    commonest = np.argsort(-counts, kind="stable")[: LIMITS.max_list_items]
    commonest = commonest[(counts[commonest] > 1) & (counts[commonest] < len(texts))]
    if len(commonest) < len(texts) and counts[commonest].sum() >= _LIST_COVERAGE * len(words):
        return TextUse(False, separators, tuple(vocabulary.take(commonest).to_pylist()))
    return TextUse(False, separators if len(distinct) > LIMITS.max_categories else None)


def _spell_codes(numbers: pa.Array) -> bool:
    """Whether they are digits that a quantity would not start with, or that are spread as codes are."""
    numbers = pc.ascii_trim_whitespace(numbers)
    digits = numbers.filter(pc.match_substring_regex(numbers, r"^\+?[0-9]{1,30}$"))
    if len(digits) < _DIGITS_SHARE * len(numbers):
        return False
    if pc.sum(pc.match_substring_regex(digits, _CODE_START)).as_py() >= _CODE_START_SHARE * len(digits):
        return True
    return are_codes(np.unique(np.array(digits.to_pylist(), dtype=float)))


def split_words(texts: pa.Array, separators: str) -> tuple[pa.Array, np.ndarray, np.ndarray]:
    """The sorted vocabulary, and each pair of a text and a word in it once, as places among those."""
    spaced = reduce(lambda so_far, mark: pc.replace_substring(so_far, mark, " "), separators, pc.ascii_lower(texts))
    parts = pc.split_pattern(spaced, " ")
    words = pc.list_flatten(parts)
    is_word = pc.not_equal(words, "")
    vocabulary, codes = encoded(pa.chunked_array([words.filter(is_word)]))
    owners = pc.list_parent_indices(parts).filter(is_word).to_numpy().astype(np.int64)
    return vocabulary, *np.divmod(np.unique(owners * len(vocabulary) + codes), max(len(vocabulary), 1))
