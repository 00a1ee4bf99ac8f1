"""The words that a feature's column is named after."""

from sqlrel.language.terms import Value
from sqlrel.wording.english import describe, voice_of
from sqlrel.wording.seasons import forecast_in, what_changes
from sqlrel.wording.shrinkage import without_shrinkage


def column_words(feature: Value, edition: int) -> str:
    """Its English. A long name loses its middle, so a long ending that many features share becomes one first word."""
    if plain := without_shrinkage(feature):
        return f"shrunk {describe(plain, edition=edition)}"
    if forecast := forecast_in(feature):
        kind, other = "seasonal" if forecast.days_ahead else "grown", what_changes(voice_of(feature), forecast)
        return f"{kind} {column_words(forecast.level, edition)}" + (other and f" by {other.split(maxsplit=1)[1]}")
    return describe(feature, edition=edition)
