"""From totals per bin to totals per condition."""

from collections.abc import Sequence

import numpy as np

from sqlrel import kernels
from sqlrel.features.ladders import Ladder, Shape

ADD, LEAST, GREATEST = range(3)


class RollUp:
    """Row 0 of a result is for all rows; the ladders' conditions follow, in the order of `Ladder.conditions`.

    A bin's total goes to the tightest condition that it meets on either side, and looser ones inherit from that.
    """

    def __init__(self, ladders: Sequence[Ladder], codes: Sequence[Sequence[int]]) -> None:
        self._under, self._over = np.full((2, codes[-1][-1] + 1 if codes else 1), -1)
        self._under[0], self.n_rows = 0, 1
        inheritance: list[tuple[int, int]] = []
        for ladder, bins in zip(ladders, codes, strict=True):
            n = len(bins) - (ladder.shape is Shape.THRESHOLDS)
            rows = range(self.n_rows, self.n_rows + n)
            self._under[bins[:n]] = rows
            if ladder.shape is not Shape.EACH:
                inheritance += [(row, row - 1) for row in rows[1:]]
            if ladder.shape is Shape.THRESHOLDS:
                rows = range(rows.stop, rows.stop + n)
                self._over[bins[1:]] = rows
                inheritance += [(row, row + 1) for row in reversed(rows[:-1])]
            self.n_rows = rows.stop
        self._inheritance = np.array(inheritance, dtype=np.int64).reshape(-1, 2)

    def place(self, codes: np.ndarray, has_extremes: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's two rows, or -1. With extremes, a negative code is a row's highest and any other its lowest."""
        if not has_extremes:
            return self._under[codes], self._over[codes]
        is_highest = codes < 0
        bins = np.where(is_highest, -1 - codes, codes)
        return np.where(is_highest, -1, self._under[bins]), np.where(is_highest, self._over[bins], -1)

    def totals(
        self, under: np.ndarray, over: np.ndarray, contexts: np.ndarray, values: np.ndarray, n_contexts: int, how: int
    ) -> np.ndarray:
        result = np.full((self.n_rows, n_contexts), 0.0 if how == ADD else np.nan)
        _roll_up(result, under, over, contexts, values.astype(np.float64), self._inheritance, how)
        return result


@kernels.kernel
def _roll_up(
    result: np.ndarray,
    under: np.ndarray,
    over: np.ndarray,
    contexts: np.ndarray,
    values: np.ndarray,
    inheritance: np.ndarray,
    how: int,
) -> None:
    for i in range(len(values)):
        if not np.isnan(values[i]):
            if under[i] >= 0:
                result[under[i], contexts[i]] = values[i]
            if over[i] >= 0:
                result[over[i], contexts[i]] = values[i]
    for k in range(len(inheritance)):
        heir, source = result[inheritance[k, 0]], result[inheritance[k, 1]]
        if how == ADD:
            for j in range(len(heir)):
                heir[j] += source[j]
        else:
            for j in range(len(heir)):
                if np.isnan(heir[j]) or (source[j] < heir[j] if how == LEAST else source[j] > heir[j]):
                    heir[j] = source[j]
