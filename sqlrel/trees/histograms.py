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


@kernels.part
def new_histograms(width: int) -> np.ndarray:
    """Column by bin by (weight, gradients..., count), for stats of that width.

    The spare bins keep the columns' first bins from lying a whole page apart, which stalls the processor.
    """
    n_bins, n_lanes = MISSING + 25, max(width + 1, 4)
    flat = np.zeros(GROUP * n_bins * n_lanes + 8)
    aligned = np.int64(-flat.ctypes.data & 63) // 8
    return flat[aligned : aligned + GROUP * n_bins * n_lanes].reshape(GROUP, n_bins, n_lanes)


@kernels.part
def fill(histograms: np.ndarray, bins: np.ndarray, columns: np.ndarray, rows: np.ndarray, stats: np.ndarray) -> None:
    """Adds the rows to a histogram for each of up to GROUP columns. `stats` has a line for each of the rows."""
    width = stats.shape[1]
    if width > 2:
        for which in range(len(columns)):
            column, histogram = bins[columns[which]], histograms[which]
            for i in range(len(rows)):
                cell = histogram[column[rows[i]]]
                for k in range(width):
                    cell[k] += stats[i, k]
                cell[width] += 1.0
        return
    cells, pairs, size = histograms.reshape(histograms.size), stats.reshape(stats.size), histograms[0].size
    if len(columns) == GROUP:
        a, b, c, d = bins[columns[0]], bins[columns[1]], bins[columns[2]], bins[columns[3]]
        for i in range(len(rows)):
            row, weight, gradient = rows[i], pairs[np.uint64(2 * i)], pairs[np.uint64(2 * i + 1)]
            _add_cell(cells, 4 * a[row], weight, gradient)
            _add_cell(cells, 4 * b[row] + size, weight, gradient)
            _add_cell(cells, 4 * c[row] + 2 * size, weight, gradient)
            _add_cell(cells, 4 * d[row] + 3 * size, weight, gradient)
        return
    for which in range(len(columns)):
        column = bins[columns[which]]
        for i in range(len(rows)):
            _add_cell(cells, 4 * column[rows[i]] + which * size, pairs[np.uint64(2 * i)], pairs[np.uint64(2 * i + 1)])


@kernels.part
def accumulate(histogram: np.ndarray, n_bins: int) -> None:
    """Turns each bin into the total of those up to it."""
    cells, n_lanes = histogram.reshape(histogram.size), np.uint64(histogram.shape[1])
    if n_lanes > 4:
        for cell in range(n_lanes, np.uint64(n_bins) * n_lanes):
            cells[cell] += cells[cell - n_lanes]
        return
    a = b = c = d = 0.0
    for at in range(n_bins):
        i, j, k, m = np.uint64(4 * at), np.uint64(4 * at + 1), np.uint64(4 * at + 2), np.uint64(4 * at + 3)
        a, b, c, d = a + cells[i], b + cells[j], c + cells[k], d + cells[m]
        cells[i], cells[j], cells[k], cells[m] = a, b, c, d
