"""Whether the outcomes have moved away from the predictions, which a score that only ranks cannot show."""

from typing import NamedTuple

import numpy as np

_FEWEST_PERIODS, _FEWEST_EXAMPLES = 3, 30
_LEAST_SHIFT = 0.6  # in log odds, or in the logarithm of a mean
_SWINGS, _ERRORS = 1.5, 4


class Outcomes(NamedTuple):
    """Of one period. For a class they are 0 or 1, and its probabilities."""

    actual: np.ndarray
    predicted: np.ndarray


def is_biased(now: Outcomes, earlier: list[Outcomes], is_share: bool) -> bool:
    """Both the mean outcome and its distance from the mean prediction must have left their earlier ranges.

    The distance need not have been 0, as a model may predict a median.
    """
    earlier = [each for each in earlier if len(each.actual) >= _FEWEST_EXAMPLES]
    if len(earlier) < _FEWEST_PERIODS or len(now.actual) < _FEWEST_EXAMPLES:
        return False
    known = np.concatenate([each.actual for each in earlier])
    floor = 1 / len(now.actual) if is_share else 0.01 * abs(known.mean())

    def scaled(mean: float) -> float:
        if is_share:
            return np.log((mean + floor) / (1 - mean + floor))
        return np.log(max(mean, 0) + floor) if known.min() >= 0 and floor else mean / (known.std() or 1)

    levels = np.array([scaled(each.actual.mean()) for each in (*earlier, now)])
    gaps = levels - [scaled(each.predicted.mean()) for each in (*earlier, now)]
    spread = max(known.std(), now.actual.std()) / len(now.actual) ** 0.5
    chance = (scaled(known.mean() + spread) - scaled(known.mean())) * _ERRORS
    return all(
        abs(each[-1] - np.median(each[:-1])) > max(_LEAST_SHIFT, chance, _SWINGS * np.ptp(each[:-1]))
        for each in (levels, gaps)
    )
