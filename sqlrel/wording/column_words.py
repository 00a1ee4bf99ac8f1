"""The words that a feature's column is named after."""

from sqlrel.language.terms import Value
from sqlrel.wording.english import voice_of
from sqlrel.wording.rates import rate_in
from sqlrel.wording.seasons import growing_in, seasonal_in, what_changes
from sqlrel.wording.shrinkage import without_shrinkage


def column_words(feature: Value, edition: int | None = None) -> str:
    """Its English. A long name loses its middle, so a long ending that many features share becomes a word or two."""
    if plain := without_shrinkage(feature):
        return f"shrunk {_words(plain, edition)}"
    if rate := rate_in(feature):
        return f"{_words(rate.total, edition)} per {rate.unit}"
    if level := growing_in(feature):
        return f"growth in {_words(level, edition)}"
    if seasonal := seasonal_in(feature):
        if seasonal.level is None:
            return f"season in {_words(seasonal.changing, edition)}"
        other = what_changes(voice_of(feature, edition=edition), seasonal)
        return f"seasonal {column_words(seasonal.level, edition)}" + (other and f" by {other.split(maxsplit=1)[1]}")
    return _words(feature, edition)


def _words(value: Value, edition: int | None) -> str:
    return voice_of(value, edition=edition).value(value)
