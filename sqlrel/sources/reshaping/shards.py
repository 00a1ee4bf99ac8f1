"""Decides by their columns and rows whether tables that are named for periods are the shards of one."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from itertools import pairwise

from sqlglot import exp

from sqlrel.engines.base import Session
from sqlrel.errors import warn
from sqlrel.schema.computed import free_name
from sqlrel.schema.file import SchemaFile
from sqlrel.schema.tables import Column, Layout, Shard, Table, Type, Versions
from sqlrel.sources.reshaping.items import renamed_sample
from sqlrel.sources.reshaping.nested import Unnesting
from sqlrel.sources.reshaping.periods import ShardPeriod
from sqlrel.sql import nodes
from sqlrel.sql.layouts import stored_rows

_MOST = 0.8
_SLACK = 2  # days, for time zones and rows that arrive late
_PER_DAY = (86_400, 86_400e3, 86_400e6, 86_400e9)
_EPOCH = date(1970, 1, 1)
_MAX_KEYS_TRIED = 4
_FEWEST_ROWS = 10


def united(
    session: Session, name: str, periods: Sequence[ShardPeriod], parts: Sequence[Table], casts: bool
) -> Table | None:
    """None if they stay apart. Only where the engine `casts` can a column be text in some, and not in others."""
    label = f"{parts[0].name} to {parts[-1].name}"
    names = [{each.casefold() for each in part.column_names} for part in parts]
    if 2 * len(set.intersection(*names)) <= len(set.union(*names)):
        return None
    lacks: dict[str, list[str]] = {part.name: [] for part in parts}
    columns = []
    for spelling in {n.casefold(): n for part in parts for n in part.column_names}.values():
        held = {
            part.name: part.column(spelling)
            for part, own in zip(parts, names, strict=True)
            if spelling.casefold() in own
        }
        if _widest(list(held.values()), False) is None:  # an empty column has any type
            filled = _filled(session, [part for part in parts if part.name in held], spelling)
            held = {table: column for table, column in held.items() if table in filled} or dict([held.popitem()])
        if (column := _widest(list(held.values()), casts)) is None:
            warn(f"{label} are not read as one table, as the type of {spelling!r} differs. Unite them in a view.")
            return None
        columns.append(Column(spelling, column.type, storage=column.storage, generated_from=column.generated_from))
        for part in (each for each in parts if each.name not in held):
            lacks[part.name].append(spelling)
    dating = Column(free_name("shard_date", (each.name for each in columns)), Type.DATE)
    shards = tuple(Shard(each.table, each.last.isoformat(), (*lacks[each.table],)) for each in periods)
    sample = next((renamed_sample(part.sample, name) for part in parts if part.sample), None)
    layout = Layout(shards=shards, shard_date=dating.name)
    table = Table(name, (*columns, dating), namespace=parts[0].namespace, layout=layout, sample=sample)
    return _dated(session, table, periods, label)


def _dated(session: Session, table: Table, periods: Sequence[ShardPeriod], label: str) -> Table | None:
    """By the rows' own dates, or else by their shards'. Snapshots become versions."""
    name, (*columns, dating) = table.name, table.columns
    opened = Unnesting(session, SchemaFile(), set()).tables(table)[0]  # dates and keys may be nested
    own_dates = _following(session, opened, periods)
    if periods[0].is_year and not own_dates and any(b.first.year - a.first.year > 1 for a, b in pairwise(periods)):
        return None
    dated = replace(table, columns=tuple(columns)) if own_dates else replace(table, time=dating.name)
    key = _repeated_thing(session, opened, own_dates)
    if key is None:
        return dated
    if key and not own_dates:
        warn(f"{label} repeat the same {key}, so they are read as versions of each row of {name!r}, which counts once.")
        return replace(dated, key=(key, dating.name), versions=Versions((key,), counts_once=True))
    if key:
        warn(
            f"{label} repeat the same {key}, so in {name!r} each counts once for each period. If they are snapshots, "
            f'put versions_of = "{key}" and valid_from = "{own_dates[0]}" under that table in the schema file.'
        )
        return dated
    warn(f"{label} are not read as one table, as they repeat each other's rows. Keep only the latest, or add a key.")
    return None


def _widest(columns: list[Column], casts: bool) -> Column | None:
    by_type = {column.type: column for column in columns}
    if len(by_type) == 1:
        return max(reversed(columns), key=lambda each: bool(each.storage and each.storage.cleaning))
    if by_type.keys() == {Type.INTEGER, Type.REAL}:
        return by_type[Type.REAL]
    if by_type.keys() == {Type.DATE, Type.TIMESTAMP} or (casts and all(each.is_moment for each in by_type)):
        return by_type.get(Type.ZONED) or by_type[Type.TIMESTAMP]
    return by_type.get(Type.TEXT) if casts and Type.OTHER not in by_type else None


def _filled(session: Session, parts: Sequence[Table], name: str) -> set[str]:
    counted = {"n": nodes.call("count", nodes.column("t", name))}
    return {each.name for each in parts if session.rows(nodes.select(counted, nodes.stored(each, "t")))[0][0]}


def _following(session: Session, table: Table, periods: Sequence[ShardPeriod]) -> list[str]:
    """The columns that date the rows: in most shards, their middle value lies in the shard's period."""
    dialect, dating = session.dialect, table.layout.shard_date or ""
    middles = {}
    for column in (each for each in table.columns if each.name != dating):
        value = nodes.column("t", column.name)
        if column.type.is_moment:
            middles[column.name] = dialect.median(nodes.double(dialect.day(dialect.read(value, column), column.type)))
        elif column.type.is_number or column.type is Type.TEXT:
            middles[column.name] = dialect.median(dialect.try_double(value))
    day = nodes.column("t", dating)
    query = nodes.select({dating: day, **middles}, stored_rows(dialect, table, "t", [dating, *middles]), group=[day])
    by_end = {each.last: each for each in periods}
    rows = session.rows(query, f"Cannot read the shards of {table.name!r} as one table")

    def is_within(middle: float | None, period: ShardPeriod, column: Column) -> bool:
        if middle is None:
            return False
        low, high = ((each - _EPOCH).days for each in (period.first, period.last))
        days = [middle] if column.type.is_moment else [middle / each for each in _PER_DAY]
        is_spelled = int(f"{period.first:%Y%m%d}") <= middle <= int(f"{period.last:%Y%m%d}")
        return is_spelled or any(low - _SLACK <= each <= high + _SLACK for each in days)

    return [
        name
        for i, name in enumerate(middles, 1)
        if rows and sum(is_within(row[i], by_end[row[0]], table.column(name)) for row in rows) >= _MOST * len(rows)
    ]


def _repeated_thing(session: Session, table: Table, own_dates: list[str]) -> str | None:
    """If the last two shards hold much the same rows: the column that identifies those, or "" if none does."""
    dating, shards = table.layout.shard_date, table.layout.shards[-2:]
    apart = {dating, *own_dates, *(each.document.name for each in table.layout.fields)}
    columns = [each for each in table.columns if each.type is not Type.OTHER and each.name not in apart]
    if len(shards) < 2 or len(columns) < 2:
        return None
    names = [each.name for each in columns]

    def rows(shard: Shard, alias: str) -> exp.Table:
        alone = replace(table, layout=replace(table.layout, shards=(shard,)))
        texts = {name: nodes.cast(nodes.column("t", name), exp.DType.TEXT) for name in names}
        return exp.Table(
            this=exp.Subquery(this=nodes.select(texts, stored_rows(session.dialect, alone, "t", names))),
            alias=exp.TableAlias(this=nodes.name(alias)),
        )

    def variety(shard: Shard) -> tuple[int, ...]:
        counts = {f"c{i}": nodes.count_distinct(nodes.column("a", name)) for i, name in enumerate(names)}
        return session.rows(nodes.select({**counts, "n": nodes.count_rows()}, rows(shard, "a")))[0]

    def same(name: str) -> nodes.Node:
        return session.dialect.same(nodes.column("a", name), nodes.column("b", name))

    (*before, n_before), (*after, n_after) = map(variety, shards)
    if n_before < _FEWEST_ROWS:
        return None
    unique = [c for c, a, b in zip(columns, before, after, strict=True) if (a, b) == (n_before, n_after)]
    varying = {name for name, n in zip(names, before, strict=True) if n > 1}
    for key in [each.name for each in unique if each.type in (Type.INTEGER, Type.TEXT)][:_MAX_KEYS_TRIED]:
        others = [each for each in columns if each.name != key and each.name in varying]
        agreeing = {f"c{i}": exp.Sum(this=nodes.indicator(same(each.name))) for i, each in enumerate(others)}
        query = nodes.select(
            {**agreeing, "n": nodes.count_rows()},
            rows(shards[0], "a"),
            joins=[nodes.join(rows(shards[1], "b"), same(key))],
        )
        [(*n_same, n_pairs)] = session.rows(query)
        stable = [each for each, n in zip(others, n_same, strict=True) if n_pairs and n >= _MOST * n_pairs]
        # Numbers that start again in each shard pair rows that have nothing else in common.
        is_resent = len(stable) == len(others) and any(each.type.is_moment for each in stable)
        is_complete = n_pairs >= _MOST * n_before
        if is_resent or (is_complete and stable and 2 * len(stable) >= len(others)):
            return key
    if own_dates:
        return None
    earlier = nodes.select(nodes.columns_of("a", names), rows(shards[0], "a"))
    later = nodes.select(nodes.columns_of("b", names), rows(shards[1], "b"))
    both = nodes.subquery(exp.Intersect(this=earlier, expression=later, distinct=True), "t")
    return "" if session.rows(nodes.select({"n": nodes.count_rows()}, both))[0][0] >= _MOST * n_before else None
