"""Links tables that nothing else connects, by whole numbers that cover the same range as a key. It reads no name."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass

from sqlrel.discovery.containment import rows_found_in
from sqlrel.discovery.keys import may_identify
from sqlrel.discovery.polymorphic_links import guess_typed_link
from sqlrel.discovery.profile import NumberRange
from sqlrel.discovery.stored_times import may_count_time
from sqlrel.discovery.survey import Survey, is_view
from sqlrel.schema.tables import Column, Constant, Kind, Link, Table, Type
from sqlrel.sql import nodes

_MIN_VALUES = 20
_MIN_OVERLAP = 0.8  # of the two ranges, to be worth a look
_SAME_RANGE = 0.98
_MIN_PLAIN_KEYS = 120  # ages and percentages fill a shorter range from 1
_NEEDED = 0.95
_MAX_TRIED = 3  # columns of a table, and keys for a column
_MAX_TYPES = 10
_NEIGHBOURS = 3  # on each side


@dataclass(frozen=True)
class _Key:
    table: str
    column: str
    spread: NumberRange

    @property
    def is_plain(self) -> bool:
        """Whether it counts from about 1 with few gaps, so that any small number is among its values."""
        return 2 * self.spread.n_known > self.spread.width > self.spread.low


class _Keys:
    """The columns that identify rows, in the order of their highest values."""

    def __init__(self, survey: Survey, tables: list[Table]) -> None:
        keys = (_Key(t.name, name, spread) for t in tables for name, spread in _unique_numbers(survey, t).items())
        self._keys = sorted(keys, key=lambda key: key.spread.high)
        self._highs = [key.spread.high for key in self._keys]

    def near(self, spread: NumberRange, table: Table) -> list[_Key]:
        """Those of other tables with much the same range, the closest first."""
        slack = spread.width * (1 / _MIN_OVERLAP - 1)
        keys = self._keys[
            bisect_left(self._highs, spread.high - slack) : bisect_right(self._highs, spread.high + slack)
        ]
        close = [key for key in keys if key.table != table.name and _overlap(spread, key.spread) >= _MIN_OVERLAP]
        return sorted(close, key=lambda key: -_overlap(spread, key.spread))


def guess_links_by_range(survey: Survey) -> None:
    tables, groups = [table for table in survey.examined() if not is_view(table)], survey.groups()
    children = [table for table in tables if survey.settings(table).links is None and not survey.is_looked_at(table)]
    if not children or len({groups[table.name] for table in tables}) < 2:
        return
    keys = _Keys(survey, tables)
    for table in children:
        spreads = survey.profile.spreads(table, _possible_references(survey, table))
        near = {name: found for name, spread in spreads.items() if (found := keys.near(spread, table))}
        for name in sorted(near, key=lambda name: -_overlap(spreads[name], near[name][0].spread))[:_MAX_TRIED]:
            apart = [key for key in near[name] if groups[key.table] != groups[table.name]]
            if not _link_by_type(survey, keys, table, name):
                _link(survey, table, name, apart)


def _overlap(one: NumberRange, other: NumberRange) -> float:
    return (min(one.high, other.high) - max(one.low, other.low) + 1) / (
        max(one.high, other.high) - min(one.low, other.low) + 1
    )


def _free_numbers(survey: Survey, table: Table) -> list[Column]:
    linked = {name for link in survey.links[table.name] for name in link.columns}
    return [
        column
        for column in table.columns
        if column.type is Type.INTEGER
        and column.kind in (None, Kind.CATEGORY)
        and not (column.unit or column.name in linked or survey.is_target(table, column.name))
        and may_identify(survey, table, column)
    ]


def _unique_numbers(survey: Survey, table: Table) -> dict[str, NumberRange]:
    """Its key, and unique numbers among its first columns, as a row number may have been added."""
    numbers, known = _free_numbers(survey, table), table.versions.of if table.versions else table.key
    keys = [column for column in numbers if known == (column.name,) or survey.is_key(table.name, column.name)]
    if not (table.versions or survey.is_looked_at(table)):
        others = [column for column in numbers if column not in keys and (not keys or column in table.columns[:2])]
        n_rows, spreads = survey.profile.n_rows(table), survey.profile.spreads(table, others)
        keys += [column for column in others if spreads[column.name].width >= _NEEDED * n_rows][:_MAX_TRIED]
    keys = [column for column in keys if table.versions or survey.profile.identifies_rows(table, (column.name,))]
    spreads = survey.profile.spreads(table, keys, is_exact=True)
    return {name: spread for name, spread in spreads.items() if spread.n_known >= _MIN_VALUES}


def _possible_references(survey: Survey, table: Table) -> list[Column]:
    own = table.versions.of if table.versions else table.key if len(table.key) == 1 else ()
    return [
        column
        for column in _free_numbers(survey, table)
        if column.name not in own and not survey.names.other_tables_named_by(table.name, column.name)
    ]


def _holds(survey: Survey, table: Table, name: str, key: _Key, where: nodes.Node | None = None) -> str | None:
    """The evidence, if the key has nearly all the column's values."""
    parent = survey.tables[key.table]
    found = rows_found_in(survey.profile, table, [name], parent, [key.column], where)
    is_held = found.share >= _NEEDED and found.n_found >= _MIN_VALUES
    return f"its numbers cover the same range as the key's; {found}" if is_held else None


def _is_telling(spread: NumberRange, key: _Key) -> bool:
    is_within = spread.high <= key.spread.high
    return not key.is_plain or (
        is_within and key.spread.width >= _MIN_PLAIN_KEYS and _overlap(spread, key.spread) >= _SAME_RANGE
    )


def _link(survey: Survey, table: Table, name: str, keys: list[_Key]) -> None:
    # A column whose name marks an identifier was tried against every key before.
    if not keys or survey.name(table, name).marker or may_count_time(survey, table, table.column(name)):
        return
    if survey.profile.n_unique(table, (name,)) is not None:  # two tables of one length are numbered alike
        keys = [key for key in keys if 2 * key.spread.n_known <= key.spread.width]
    held = {key: evidence for key in keys[:_MAX_TRIED] if (evidence := _holds(survey, table, name, key))}
    if not held:
        return
    telling = [key for key in held if _is_telling(survey.profile.spread(table, name), key)]
    best = next(iter(telling or held))
    link = Link(table.name, (name,), best.table, (best.column,))
    if len(telling) == 1:
        survey.guess_link(link, held[best])
        return
    survey.offer_link(
        link,
        f"{table.name}.{name} has values that fit {' and '.join(f'{key.table}.{key.column}' for key in held)}, which "
        f"may be chance, so it is not linked. If it refers to {best.table}",
    )


def _link_by_type(survey: Survey, keys: _Keys, table: Table, name: str) -> bool:
    """Under each value of a neighbouring column, the numbers may cover the range of another table's key."""
    at = table.column_names.index(name)
    for selector in table.columns[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS + 1]:
        is_other = selector.name != name and table.key != (selector.name,)
        if not (is_other and selector.type is not Type.REAL and may_identify(survey, table, selector)):
            continue
        parents: dict[Constant, _Key] = {}
        for value, spread in _spreads_by_type(survey, table, name, selector).items():
            telling = [key for key in keys.near(spread, table) if _is_telling(spread, key)]
            parents |= {value: telling[0]} if len(telling) == 1 else {}
        if len(set(parents.values())) < 2:
            continue
        is_typed = {v: nodes.binary(nodes.column("t", selector.name), "=", nodes.literal(v)) for v in parents}
        held = {value: _holds(survey, table, name, key, is_typed[value]) for value, key in parents.items()}
        if all(held.values()):
            survey.settle(table.name, name)
            for value, key in parents.items():
                link = Link(table.name, (name,), key.table, (key.column,))
                guess_typed_link(survey, link, selector.name, value, f"under this {selector.name}, {held[value]}")
            return True
    return False


def _spreads_by_type(survey: Survey, table: Table, name: str, selector: Column) -> dict[Constant, NumberRange]:
    value, type_ = nodes.column("t", name), nodes.column("t", selector.name)
    measures = {"type": type_, **{function: nodes.call(function, value) for function in ("count", "min", "max")}}
    known = nodes.all_of(map(nodes.is_known, (value, type_)))
    source = survey.profile.sample(table, [name, selector.name])
    rows = survey.profile.rows(table, nodes.select(measures, source, where=known, group=[type_], limit=_MAX_TYPES + 1))
    return (
        {}
        if rows[_MAX_TYPES:]
        else {each: NumberRange(n, float(low), float(high)) for each, n, low, high in sorted(rows)}
    )
