"""What a query gave for some examples, and what it would have given for a part of them."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from sqlrel.compute.instants import passed_after
from sqlrel.language.terms import Path
from sqlrel.sql.compile.histories import CUTOFF, OWNER, Instant
from sqlrel.sql.search.history_query import MARK, HistoryQuery


@dataclass(frozen=True)
class Joined:
    query: HistoryQuery
    examples: pa.Table  # the result of `query.examples`
    rows: pa.Table  # that of `query.rows`, or a line for each owner that sums its rows up
    is_complete: bool = True  # False if a limit on the rows was reached

    def for_part(self, positions: np.ndarray) -> "Joined | None":
        """With no row or value that only the other examples may see. None if that takes a new query."""
        asked, owners = asked_by_part(self.examples, positions), self.rows[OWNER].to_numpy()
        renamed = {name: np.full(self.examples.num_rows + 1, -1) for name in _position_columns(self.examples)}
        for name, new_of in renamed.items():
            new_of[self.examples[name].to_numpy()[positions]] = asked[name].to_numpy()
        is_kept = renamed[OWNER][owners] >= 0
        if CUTOFF in asked.column_names:
            before, now = _last_cutoffs(self.examples)[owners], _last_cutoffs(asked)[renamed[OWNER][owners]]
            if (before != now)[is_kept].any():
                if not set(self.query.times) <= set(self.rows.column_names):
                    return None
                for instant in self.query.visible:
                    is_kept &= self._has_passed(instant, now)
                for instant in {each for late in self.query.known.values() for each in late}:
                    if (self._has_passed(instant, before) != self._has_passed(instant, now))[is_kept].any():
                        return None
        rows = self.rows if is_kept.all() else self.rows.filter(is_kept)
        for name in renamed.keys() & set(rows.column_names):
            new = renamed[name][rows[name].fill_null(-1).to_numpy()]
            rows = rows.set_column(rows.column_names.index(name), name, pa.array(new, mask=new < 0))
        return Joined(self.query, asked, rows, self.is_complete)

    def _has_passed(self, instant: Instant, cutoffs: np.ndarray) -> np.ndarray:
        moments, or_equal = passed_after(instant, self.rows[instant.column].to_numpy())
        return moments <= cutoffs if or_equal else moments < cutoffs


@dataclass
class KeptJoins:
    """They outlast a session, as they are plain arrays."""

    room: float  # in bytes
    owners: dict[Path, pa.Table] = field(default_factory=dict)
    joins: dict[object, Joined | None] = field(default_factory=dict)  # None where the rows did not fit
    asked: set[object] = field(default_factory=set)

    def keep(self, key: object, joined: Joined | None) -> None:
        size = joined.rows.nbytes + joined.examples.nbytes if joined else 0
        self.joins[key], self.room = (joined, self.room - size) if size <= self.room else (None, self.room)


def asked_by_part(asked: pa.Table, positions: np.ndarray) -> pa.Table:
    """Owners and marks are named after their first example, which in the part may be another."""
    part = asked.take(positions)
    for name in _position_columns(asked):
        old, first = part[name].to_numpy(), np.full(asked.num_rows, len(positions))
        np.minimum.at(first, old, np.arange(len(positions)))
        part = part.set_column(part.column_names.index(name), name, pa.array(first[old]))
    return part


def _position_columns(asked: pa.Table) -> list[str]:
    return [name for name in asked.column_names if name == OWNER or name.startswith(MARK)]


def _last_cutoffs(asked: pa.Table) -> np.ndarray:
    """By the owner's name."""
    last = np.full(asked.num_rows, -np.inf)
    np.maximum.at(last, asked[OWNER].to_numpy(), asked[CUTOFF].to_numpy().astype(float))
    return last
