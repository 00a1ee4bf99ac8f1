"""The words that a feature's column is named after."""

from sqlrel.language.terms import Value
from sqlrel.wording.english import describe, voice_of
from sqlrel.wording.rates import rate_in
from sqlrel.wording.seasons import growing_in, seasonal_in, what_changes
from sqlrel.wording.shrinkage import without_shrinkage


def column_words(feature: Value, edition: int) -> str:
    """Its English. A long name loses its middle, so a long ending that many features share becomes a word or two."""
    if plain := without_shrinkage(feature):
        return f"shrunk {describe(plain, edition=edition)}"
    if rate := rate_in(feature):
        return f"{describe(rate.total, edition=edition)} per {rate.unit}"
    if level := growing_in(feature):
        return f"growth in {describe(level, edition=edition)}"
    if seasonal := seasonal_in(feature):
        if seasonal.level is None:
            return f"season in {describe(seasonal.changing, edition=edition)}"
        other = what_changes(voice_of(feature), seasonal)
        return f"seasonal {column_words(seasonal.level, edition)}" + (other and f" by {other.split(maxsplit=1)[1]}")
    return describe(feature, edition=edition)
