"""What a search did not get to, and why."""

from collections import Counter, defaultdict
from enum import StrEnum

from sqlrel.errors import warn
from sqlrel.language.terms import Path, Step
from sqlrel.schema.tables import Schema

_N_NAMED = 3


class Reason(StrEnum):
    NO_SIGNAL = "they lead to other entities' rows, which showed no signal on a sample"
    WEAKER = "there are too many to search, and others showed more signal on a sample"
    NOT_PROBED = "there are too many paths to try, and others are more direct"
    SAME_ROWS = "they reach the same rows as a more direct path"
    TOO_LARGE = "they reach too many rows to search"
    PER_EXAMPLE = "they would be computed anew for each example, over too long a history"
    NO_TIME = "the time limit ran out"


class LeftOut:
    def __init__(self, schema: Schema) -> None:
        self._n_links = Counter((link.table, link.to) for link in schema.links)
        self.reasons: dict[str, Reason] = {}  # by a path's tables, or those and a column

    def add(self, path: Path, reason: Reason, column: object = None) -> None:
        way = " > ".join(map(self._name, path))
        self.reasons.setdefault(way if column is None else f"{way}: {column}", reason)

    def _name(self, step: Step) -> str:
        link = step.link
        return step.target if self._n_links[link.table, link.to] == 1 else f"{step.target} ({', '.join(link.columns)})"

    def warn(self) -> None:
        by_reason = defaultdict(list)
        for name, reason in self.reasons.items():
            by_reason[reason].append(name)
        by_reason.pop(Reason.SAME_ROWS, None)  # nothing is lost
        for reason, names in by_reason.items():
            more = f"; and {len(names) - _N_NAMED:,} more" if names[_N_NAMED:] else ""
            warn(f"Left out, as {reason}: {'; '.join(names[:_N_NAMED])}{more}.")
