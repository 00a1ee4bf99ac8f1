"""Chooses the sources of candidates, and how many items to take from each, by what they recall."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sqlrel.models.ranking import CandidateSource, SourceKind

SIZES = (0, 10, 20, 30, 50, 75, 100)  # that a source can have
_PER_PLACE = 3, 10  # the candidates for each place in a list: with very many entities, and with few
_AT_A_CUTOFF, _FEWEST_PLACES = 10_000_000, 10  # the candidates of all examples together, within those bounds
_LEAST_GAIN = 0.01  # of the hits so far, that a source's further items must add
_LEAST_YIELD = 0.05  # their hits per candidate, as a share of those of the candidates so far
_LEAST_UNIQUE = 0.03  # of all hits, that only one source must find to be worth its queries
_LEADING = 0.1  # of all hits


def candidates_wanted(n_at_a_cutoff: int, top: int) -> float:
    """For an example, on average. Further candidates add little, and with many entities they take long to score."""
    return float(np.clip(_AT_A_CUTOFF / n_at_a_cutoff, *np.multiply(_PER_PLACE, max(top, _FEWEST_PLACES))))


def choose_sources(
    offered: Sequence[CandidateSource], ranks: np.ndarray, worth: np.ndarray, room: float
) -> list[CandidateSource]:
    """`ranks` is source by candidate, with NaN where it offers none. A hit has some `worth`, and a miss none."""
    needed = np.searchsorted(SIZES, ranks).astype(np.int8)  # the place in SIZES from which a source offers a candidate
    fewest = np.array([each.is_for_everyone for each in offered], dtype=int)
    places, found_first = _grown(needed, worth, fewest, room)
    leading = _LEADING * worth[(needed <= places[:, None]).any(axis=0)].sum()
    # These stay even if other sources hold their items, as what they say of a candidate will decide its rank.
    is_own = np.array([each.kind is SourceKind.OWN for each in offered]) & ((needed <= 1) @ worth > leading)
    places, is_kept = np.maximum(places, is_own), (fewest > 0) | is_own | (found_first > leading)
    while len(optional := np.flatnonzero((places > 0) & ~is_kept)):
        finds = needed[:, worth > 0] <= places[:, None]
        unique = (finds & (finds.sum(axis=0) == 1))[optional] @ worth[worth > 0]
        if unique.min() >= _LEAST_UNIQUE * (finds.any(axis=0) @ worth[worth > 0]):
            break
        places[optional[unique.argmin()]] = 0
    return [replace(each, size=SIZES[place]) for each, place in zip(offered, places, strict=True) if place]


def _grown(needed: np.ndarray, worth: np.ndarray, places: np.ndarray, room: float) -> tuple[np.ndarray, np.ndarray]:
    """Each round takes the further items of one source that bring the most hits per candidate, while that pays.

    It gives each source's place in SIZES, and the worth of the hits that it added.
    """
    places, found_first = places.copy(), np.zeros(len(places))
    n_all, so_far = len(worth), 0.0
    while True:
        is_taken = (needed <= places[:, None].astype(np.int8)).any(axis=0)
        so_far, needed, worth = so_far + worth[is_taken].sum(), needed[:, ~is_taken], worth[~is_taken]
        n_taken, is_hit = n_all - len(worth), worth > 0
        gains, added = _up_to_each_size(needed[:, is_hit], worth[is_hit]), _up_to_each_size(needed, None)
        yields = np.where(gains > _LEAST_GAIN * so_far, gains / added.clip(1), 0)
        if n_taken >= room or yields.max() <= _LEAST_YIELD * so_far / max(n_taken, 1):
            return places, found_first
        source, place = np.unravel_index(yields.argmax(), yields.shape)
        places[source] = place
        found_first[source] += gains[source, place]


def _up_to_each_size(needed: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return np.array([np.bincount(each, weights, len(SIZES) + 1)[:-1].cumsum() for each in needed])
