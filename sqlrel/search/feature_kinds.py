"""The kinds of feature that `exclude` can name. Each is a test of one term, and holds for all that contains it."""

from collections.abc import Callable

from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.terms import (
    Aggregate,
    Calendar,
    Contains,
    Earlier,
    Formula,
    Ratio,
    Season,
    Step,
    Term,
    TextLength,
    UserFeature,
    Weight,
    Words,
)

LEARNED = "learned"  # all but the user's own
PEERS = "peers"  # other entities' rows and outcomes, which only a plan can tell from the entity's own


def _function(name: str) -> Callable[[Term], bool]:
    return lambda term: isinstance(term, Aggregate) and term.function == name


KINDS: dict[str, Callable[[Term], bool]] = {
    LEARNED: lambda term: not isinstance(term, UserFeature),
    "calendar": lambda term: isinstance(term, Calendar),
    "words": lambda term: isinstance(term, Words | Contains | TextLength),
    "weights": lambda term: isinstance(term, Weight),
    "seasons": lambda term: isinstance(term, Season),
    "earlier": lambda term: isinstance(term, Earlier),
    "planned": lambda term: isinstance(term, Step) and bool(term.coming),
    "ratios": lambda term: isinstance(term, Ratio),
    "arithmetic": lambda term: isinstance(term, Formula),
    **{name: _function(name) for name in FUNCTIONS},
}
