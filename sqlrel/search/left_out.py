"""What a search did not get to, and why."""

from collections import defaultdict
from enum import StrEnum

from sqlrel.errors import warn
from sqlrel.findings import Finding, Severity
from sqlrel.language.paths import path_name
from sqlrel.language.terms import Path
from sqlrel.schema.tables import Schema

_N_NAMED = 3


class Omission(StrEnum):
    TOO_MANY = "there are too many paths to search, and others are more direct"
    TOO_MANY_COLUMNS = "their path has too many columns, and others are nearer"
    FAR = "they lead to other entities' rows, and nearer ones were searched instead"
    SAME_ROWS = "they reach the same rows as a more direct path"
    TOO_LARGE = "they reach too many rows to search"
    PER_EXAMPLE = "they would be computed anew for each example, over too long a history"
    UNWEIGHTED = "other paths were of more use, or these have too many rows to fit weights on"
    LABEL_TABLE = "they add too little to make the model depend on the table of labels"
    NO_TIME = "the time limit ran out"


# Nearly every search has these, and a user can do nothing about them.
_HARMLESS = (Omission.FAR, Omission.SAME_ROWS, Omission.LABEL_TABLE, Omission.UNWEIGHTED, Omission.PER_EXAMPLE)


class LeftOut:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.reasons: dict[str, Omission] = {}  # by a path's tables, or those and a column

    def add(self, path: Path, reason: Omission, column: object = None) -> None:
        way = path_name(self._schema, path)
        self.reasons.setdefault(way if column is None else f"{way}: {column}", reason)

    def warn(self) -> None:
        by_reason = defaultdict(list)
        for name, reason in self.reasons.items():
            by_reason[reason].append(name)
        for harmless in _HARMLESS:
            by_reason.pop(harmless, None)
        for reason, names in by_reason.items():
            more = f"; and {len(names) - _N_NAMED:,} more" if names[_N_NAMED:] else ""
            evidence = f"Left out, as {reason}: {'; '.join(names[:_N_NAMED])}{more}."
            warn(Finding("left_out", Severity.WARNING, evidence))
