"""Sums each row's weight, gradients and 1 into the bin that it has in a column."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from sqlrel import kernels
from sqlrel.trees.binning import MISSING

GROUP = 4  # columns per pass. They share the row's loads, and their additions need not wait for one another


def _cell_addition(typing: Any, cells: Any, offset: Any, weight: Any, gradient: Any) -> Any:
    """Adds (weight, gradient, 1, 0) at an offset with one vector instruction, which Numba would make three."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), 4)
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        cell = builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())
        added = ir.Constant(vector, [0.0, 0.0, 1.0, 0.0])
        for lane in (0, 1):
            added = builder.insert_element(added, arguments[2 + lane], ir.IntType(32)(lane))
        builder.store(builder.fadd(builder.load(cell, align=8), added), cell, align=8)

    return types.void(cells, types.intp, types.float64, types.float64), generate


def _trailing_zeros(typing: Any, bits: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, __, given: builder.cttz(given[0], ir.IntType(1)(0))


_add_cell: Any = intrinsic(_cell_addition)
lowest_bit: Any = intrinsic(_trailing_zeros)


def new_histograms(width: int) -> np.ndarray:
    """For each of GROUP columns, bin after bin of (weight, gradients..., count), for stats of that width.

    The spare bins keep the columns' first bins from lying a whole page apart, which stalls the processor.
    """
    size = (MISSING + 25) * max(width + 1, 4)
    flat = np.zeros(GROUP * size + 8)
    aligned = (-flat.ctypes.data & 63) // 8
    return flat[aligned : aligned + GROUP * size].reshape(GROUP, size)


@kernels.part
def fill(
    histograms: np.ndarray, bins: np.ndarray, columns: np.ndarray, n_columns: int, rows: np.ndarray, stats: np.ndarray
) -> None:
    """Adds the rows to a histogram for each of up to GROUP columns. `stats` has a line for each of the rows."""
    width, size = stats.shape[1], histograms.shape[1]
    if width == 2 and n_columns == GROUP:
        a, b, c, d = bins[columns[0]], bins[columns[1]], bins[columns[2]], bins[columns[3]]
        for i in range(np.uint64(len(rows))):
            row, weight, gradient = rows[i], stats[i, 0], stats[i, 1]
            _add_cell(histograms, 4 * a[row], weight, gradient)
            _add_cell(histograms, 4 * b[row] + size, weight, gradient)
            _add_cell(histograms, 4 * c[row] + 2 * size, weight, gradient)
            _add_cell(histograms, 4 * d[row] + 3 * size, weight, gradient)
        return
    for which in range(n_columns):
        column, histogram = bins[columns[which]], histograms[which]
        for i in range(np.uint64(len(rows))):
            if width == 2:
                _add_cell(histogram, 4 * column[rows[i]], stats[i, 0], stats[i, 1])
                continue
            cell = np.uint64(column[rows[i]] * (width + 1))
            for k in range(np.uint64(width)):
                histogram[cell + k] += stats[i, k]
            histogram[cell + np.uint64(width)] += 1.0


@kernels.part
def accumulate(histogram: np.ndarray, n_bins: int, n_lanes: int) -> None:
    """Turns each bin into the total of those up to it."""
    if n_lanes > 4:
        for cell in range(np.uint64(n_lanes), np.uint64(n_bins * n_lanes)):
            histogram[cell] += histogram[cell - np.uint64(n_lanes)]
        return
    a = b = c = d = 0.0
    for at in range(n_bins):
        i, j, k, m = np.uint64(4 * at), np.uint64(4 * at + 1), np.uint64(4 * at + 2), np.uint64(4 * at + 3)
        a, b, c, d = a + histogram[i], b + histogram[j], c + histogram[k], d + histogram[m]
        histogram[i], histogram[j], histogram[k], histogram[m] = a, b, c, d
