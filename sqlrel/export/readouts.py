"""A range's quantiles and a wait's chances as SQL, with the operations of `models/readouts.py` in the same order."""

from collections.abc import Sequence

from sqlrel.export.trees import exponential
from sqlrel.models.readouts import HALF_WAY, MEDIAN, Hazard, Quantile, QuantileRange
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.nodes import Node, binary


def quantiles(dialect: Dialect, spread: QuantileRange, scores: Sequence[Node]) -> list[Node]:
    """From the scores of the median and then of the tails."""

    def written(quantile: Quantile) -> Node:
        found = median = scores[0]
        if quantile.share != MEDIAN:
            others = [scores[i] for i in spread.inward(quantile)]
            is_low = quantile.share < MEDIAN
            end = dialect.greatest([nodes.negative(each) for each in others] if is_low else others)
            distance = binary(nodes.negative(end) if is_low else end, "-", median)
            found = binary(median, "+", binary(dialect.real(spread.stretch), "*", distance))
        return dialect.greatest([found, dialect.real(0.0)]) if spread.is_floored else found

    return list(map(written, spread.quantiles))


def waits(dialect: Dialect, hazard: Hazard, rate: Node) -> list[Node]:
    """The median wait, and then each deadline's chance."""
    needed, real = nodes.divide(dialect.real(HALF_WAY), rate), dialect.real
    median = nodes.case(
        (
            binary(needed, "<=", real(high)),
            binary(real(start), "+", binary(binary(needed, "-", real(low)), "*", real(slope))),
        )
        for start, low, high, slope in hazard.pieces()
    )
    chances = (exponential(binary(real(-each.hazard), "*", rate)) for each in hazard.deadlines)
    return [median, *(binary(nodes.literal(1), "-", each) for each in chances)]
