"""Fetches a path's rows, or their number by owner. Fits that share their joins get a part of one result."""

from collections.abc import Callable, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from sqlrel.compute.examples import Examples
from sqlrel.compute.joined import Joined
from sqlrel.language.terms import Attribute, Path
from sqlrel.sql import nodes
from sqlrel.sql.compile.histories import OWNER
from sqlrel.sql.search.history_query import rows_per_owner

_BYTES_PER_VALUE = 16  # with room for short texts


def join_fault(path: Path) -> str:
    return f"Cannot join table {path[-1].target!r}"


def join_rows(
    examples: Examples, path: Path, attributes: Sequence[Attribute], shared: bool, limit: int
) -> Joined | None:
    """None if there are more than `limit`."""

    def fetch(some: Examples, limit: int) -> Joined | None:
        query = some.history_query(path, attributes, shared)
        if some.kept:
            limit = min(limit, int(some.kept.room / _BYTES_PER_VALUE / len(query.rows.expressions)))
        asked, rows = (
            some.answer(query.examples),
            some.session.fetch(nodes.limited(query.rows, limit + 1), join_fault(path)),
        )
        return Joined(query, asked, rows) if rows.num_rows <= limit else None

    joined = _shared(examples, ("rows", path, *attributes, shared), lambda whole: fetch(whole, limit))
    joined = joined or fetch(examples, limit)
    return joined if joined and joined.rows.num_rows <= limit else None


def count_rows(examples: Examples, path: Path, key: Sequence[Attribute], limit: int, multiplies: bool) -> Joined:
    """For each owner of the shared history, the number of its rows and the least hash of their keys.

    Where the path can multiply rows, counting stops soon after the limit.
    """

    def fetch(some: Examples, limit: int) -> Joined:
        query = some.history_query(path, key, shared=True)
        is_limited = multiplies or not query.is_per_row
        hashed = some.session.dialect.hash([nodes.column("t", name) for name in query.columns.values() or [OWNER]])
        rows = nodes.limited(query.rows, limit + 1) if is_limited else query.rows
        counted = some.session.fetch(rows_per_owner(rows, least=exp.Min(this=hashed)))
        return Joined(query, some.owners(path), counted, not is_limited or _n_counted(counted) <= limit)

    # The part's own rows must pass the limit, even where the other examples' were counted first.
    joined = _shared(examples, ("counts", path), lambda whole: fetch(whole, 2 * limit * len(whole) // len(examples)))
    return joined if joined and (joined.is_complete or _n_counted(joined.rows) > limit) else fetch(examples, limit)


def _n_counted(counted: pa.Table) -> int:
    return pc.sum(counted["n"]).as_py() or 0


def _shared(examples: Examples, key: object, fetch: Callable[[Examples], Joined | None]) -> Joined | None:
    if not (origin := examples.sharers()):
        return None
    kept = origin.whole.kept
    assert kept
    if key not in kept.joins:
        if key not in kept.asked and len(examples) < len(origin.whole):  # much is asked by one fit only
            kept.asked.add(key)
            return None
        kept.keep(key, fetch(origin.whole))
    joined = kept.joins[key]
    return joined.for_part(origin.positions) if joined else None
