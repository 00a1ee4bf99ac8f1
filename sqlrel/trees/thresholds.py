"""Chooses the constants of tests: round numbers, in real gaps between the values seen."""

import math
from decimal import Decimal

import numpy as np

# Sums differ by about 1e-16 of their size with the order of rows. Closer than this, two values count as one.
RELATIVE_NOISE = 1e-10

_DAY_WINDOWS = (
    *(minutes / 1440 for minutes in (1, 5, 15, 60, 180, 360, 720)),
    *(1, 2, 3, 7, 14, 30, 60, 90, 180, 365, 730, 1095, 1825, 3650, 7300),
)
_MAX_WINDOWS = 10


def noise_of(magnitude: float) -> float:
    """A bound on the rounding in sums of values of this size. A power of ten, so that it is free of noise itself."""
    return RELATIVE_NOISE * 10.0 ** math.ceil(math.log10(magnitude * 1.37)) if 0 < magnitude < 1e300 else 1e-300


def round_between(low: float, high: float) -> float:
    """The number with the fewest digits in [low, high], and among those the one nearest the middle."""
    if low <= 0 <= high:
        return 0.0
    # Slightly off the middle, which would often be an exact tie that noise decides.
    middle = low * 0.5129 + high * 0.4871
    leading = math.floor(math.log10(max(abs(low), abs(high))))
    for digits in range(-leading, 17 - leading):
        for candidate in (round(middle, digits), round(round(middle * 2, digits) / 2, digits + 1)):
            if low <= candidate <= high:
                return candidate
    return middle


def threshold_between(below: float, above: float, whole: bool, noise: float, margin: float = 0.237) -> int | float:
    """A constant t with below <= t < above, for the test "value > t". `noise` is 0 for exact values.

    It keeps the share `margin` of the gap clear at each end, an odd one so that no round number falls on its border.
    """
    below, above = float(below), float(above)
    margin = margin * above - margin * below
    if whole and not noise and max(abs(below), abs(above)) < 2**53:
        low, high = math.ceil(below + margin - 1), math.floor(above - margin)
        return math.floor(round_between(max(low, below), max(min(high, above - 1), below)))
    threshold = round_between(below + margin, above - margin)
    if noise:
        # A later sum may be that very round number give or take noise, and must always fall on one side.
        threshold = _just_above(threshold, 0.01 * noise)
    return threshold if below <= threshold < above else below


def _just_above(number: float, step: float) -> float:
    """In a form that can be told from a constant that was meant as it stands, and with few digits if possible."""
    least = 0.01 * RELATIVE_NOISE * abs(number)
    if least <= step <= min(1e-8 * abs(number), 1e-4):
        return float(Decimal(repr(number)) + Decimal(f"{step:.3g}"))
    return number + (step + least)


def quantile_thresholds(values: np.ndarray, counts: np.ndarray, n: int, whole: bool, noise: float) -> list[int | float]:
    """Ascending thresholds that cut sorted, distinct values into parts of about equal count, finer in the tails."""
    gaps = np.flatnonzero(np.diff(values) > (noise + RELATIVE_NOISE * np.abs(values[1:]) if noise else 0))
    if len(gaps) <= n:
        return [threshold_between(values[gap], values[gap + 1], whole, noise) for gap in gaps]
    share_below = np.cumsum(counts)[gaps] / counts.sum()
    borders = (1 - np.cos(np.linspace(0, np.pi, n + 3)[1:-1])) / 2
    # Each threshold is the roundest number in its own stretch of gaps.
    stretches = np.unique(np.searchsorted(share_below, borders).clip(max=len(gaps) - 1))
    cuts: list[int | float] = []
    for first, last in zip(stretches, [*(stretches[1:] - 1), stretches[-1]], strict=True):
        low, high = values[gaps[first]], values[gaps[last] + 1]
        cut = threshold_between(low, high, whole, noise, margin=0.237 if first == last else 1e-4)
        if not cuts or cut > cuts[-1]:
            cuts.append(cut)
    return cuts


def windows(ages: np.ndarray, counts: np.ndarray, in_days: bool) -> list[int | float]:
    """Lengths of time as people say them, each holding clearly more rows than the last. `ages` is sorted."""
    if not len(ages) or ages[-1] <= 0:
        return []
    if in_days:
        lengths: list[int | float] = list(_DAY_WINDOWS)
    else:
        top = math.ceil(math.log10(ages[-1]))
        lengths = [float(f"{digit}e{power}") for power in range(top - 6, top + 1) for digit in (1, 2, 3, 5)]
    if np.all(ages == np.floor(ages)):
        lengths = [int(length) for length in lengths if length >= 1]
    shares = np.concatenate([[0], np.cumsum(counts) / counts.sum()])[np.searchsorted(ages, lengths, side="right")]
    chosen: list[int | float] = []
    previous = 0.0
    for length, share in zip(lengths, shares, strict=True):
        if max(previous * 1.15, 1e-4) < share < 0.97:
            chosen.append(length)
            previous = share
    if len(chosen) > _MAX_WINDOWS:
        chosen = [chosen[i] for i in np.linspace(0, len(chosen) - 1, _MAX_WINDOWS).round().astype(int)]
    return chosen
