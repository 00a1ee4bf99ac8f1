"""Which parts of the cutoff are worth learning from."""

import numpy as np

from sqlrel.compute.examples import Examples
from sqlrel.compute.values import compute_numbers
from sqlrel.language.terms import Calendar, Value
from sqlrel.search.categories import MIN_ENTITIES

_FEWEST_CYCLES = 2


def worth_trying(examples: Examples, values: list[Value]) -> list[Value]:
    """Without the parts that too few cutoffs show. Among four cutoffs, a weekday only names one of them."""
    parts = [each for each in values if isinstance(each, Calendar)]
    if not parts or (times := examples.cutoff_order()) is None:
        return values
    _, first = np.unique(times, return_index=True)
    in_order = compute_numbers(examples, (), parts)[:, first]
    shown = [part for part, seen in zip(parts, in_order, strict=True) if _is_shown(part, seen)]
    return [each for each in values if each not in parts or each in shown]


def _is_shown(part: Calendar, seen: np.ndarray) -> bool:
    """`seen` has the part's value at each cutoff in turn. A part that recurs must have come round more than once."""
    if part.part in ("year", "value"):
        return len(np.unique(seen)) >= MIN_ENTITIES / 4
    n_runs = 1 + np.count_nonzero(np.diff(seen))
    return bool(len(seen) >= MIN_ENTITIES and n_runs >= _FEWEST_CYCLES * len(np.unique(seen)))
