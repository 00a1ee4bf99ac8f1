"""The values that stand out in a feature's table of weights."""

from sqlrel.language.terms import Constant, Value, Weight, walk
from sqlrel.wording.quantities import describe_category

_N_SHOWN = 5
_MAX_LENGTH = 40


def standing_out(feature: Value) -> dict[str, list[tuple[Constant, int]]]:
    """The "highest" and the "lowest" values with their points, on each side of 0 that has any."""
    weight = next((each for each in walk(feature) if isinstance(each, Weight) and not each.names_class), None)
    pairs = list(zip(weight.table.values, weight.table.points, strict=True)) if weight else []
    pairs.sort(key=lambda pair: -abs(pair[1]))
    sides = {"highest": [pair for pair in pairs if pair[1] > 0], "lowest": [pair for pair in pairs if pair[1] < 0]}
    return {side: each[:_N_SHOWN] for side, each in sides.items() if each}


def describe_weights(feature: Value) -> list[str]:
    """A line for each side: "highest points: horror (+31), 'sci fi' (+12)"."""
    return [
        f"{side} points: {', '.join(f'{describe_category(_cut(value))} ({points:+,})' for value, points in pairs)}"
        for side, pairs in standing_out(feature).items()
    ]


def _cut(value: Constant) -> Constant:
    return value[: _MAX_LENGTH - 3] + "..." if isinstance(value, str) and len(value) > _MAX_LENGTH else value
