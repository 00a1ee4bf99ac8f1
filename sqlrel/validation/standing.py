"""Whether one way to predict is better than another. Every such verdict, in any command or report, is made here."""

from collections.abc import Mapping
from enum import StrEnum

import numpy as np

from sqlrel.validation.intervals import interval

_NARROW = 0.1  # a lead, as a share of that over guessing
# Users try many questions, and by the 95% interval alone one in forty on pure noise would seem to have an answer.
_STRICT_ERRORS = 3


class Standing(StrEnum):
    """From worst to best."""

    WORSE = "worse"
    SAME = "about the same"
    NARROWLY_BETTER = "narrowly better"
    BETTER = "better"

    @property
    def is_better(self) -> bool:
        return self in (Standing.NARROWLY_BETTER, Standing.BETTER)

    def beside(self, other: str, is_strict: bool = False) -> str:
        """A strict test leaves even a large lead in doubt, so it does not call that the same."""
        if is_strict and self is Standing.SAME:
            return f"not clearly better than {other}"
        return f"{self} {'as' if self is Standing.SAME else 'than'} {other}"


def standing_of(
    own: np.ndarray, other: np.ndarray, is_ranked: bool, guess: np.ndarray | None = None, is_strict: bool = False
) -> Standing:
    """The arrays hold one metric over the same resamples. It is better when higher if it `is_ranked`, and else lower.

    A gap that could be luck is no gap. With the `guess`, a lead that adds little to that over guessing is narrow.
    """
    sign = 1 if is_ranked else -1
    gains = sign * (own - other)
    if not len(gains := gains[~np.isnan(gains)]):
        return Standing.SAME
    gain, margin = gains.mean(), _STRICT_ERRORS * gains.std()
    low, high = (gain - margin, gain + margin) if is_strict else interval(gains)
    if low <= 0:
        return Standing.WORSE if high < 0 else Standing.SAME
    is_narrow = guess is not None and gain < _NARROW * np.nanmean(sign * (own - guess))
    return Standing.NARROWLY_BETTER if is_narrow else Standing.BETTER


def hardest_rule(standings: Mapping[str, Standing], scores: Mapping[str, float], is_ranked: bool) -> str | None:
    """The rule that a model fares worst against, and of several the one with the best score."""
    sign = -1 if is_ranked else 1
    return min(standings, key=lambda name: (list(Standing).index(standings[name]), sign * scores[name]), default=None)
