"""The rows that hang off a table's sampled rows, one or two links away."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import pandas as pd

from sqlrel.checks.context import AuditContext
from sqlrel.schema.tables import Kind, Link, Table, Type
from sqlrel.sql import nodes

FEWEST_PARENTS = 30
_ENOUGH_PARENTS, _PARENTS, _MOST_PARENTS = 250, 1000, 5000  # more where few have children
_USUAL_VALUES, _MOST_VALUES = 50_000, 5_000_000  # rows times columns
_VALUES_FOR_ENOUGH = 500_000
_MOST_LONGER_ROUTES = 8

Route = tuple[Link, ...]


@dataclass(frozen=True)
class Children:
    """In the order of their parents and times. The parents are the first `n_parents` rows of the table's sample."""

    table: Table
    values: pd.DataFrame
    parent: np.ndarray
    time: np.ndarray  # NaN for all, if the route has none
    is_in_half: np.ndarray  # a random half
    n_parents: int

    @cached_property
    def is_first(self) -> np.ndarray:
        return np.diff(self.parent, prepend=-1) != 0

    def of_first(self, values: np.ndarray) -> np.ndarray:
        """By parent."""
        found = np.full(self.n_parents, np.nan)
        found[self.parent[self.is_first]] = values[self.is_first]
        return found


def routes(context: AuditContext, table: Table) -> Iterator[Route]:
    def down(name: str) -> list[Link]:
        return [link for link in context.schema.links if link.to == name and not context.schema.reaches_versions(link)]

    if down(table.name) and (n_rows := context.n_rows(table)) >= FEWEST_PARENTS:
        yield from ((link,) for link in down(table.name))
        if n_rows < _ENOUGH_PARENTS:
            return  # a few stores' rows would cost a pass over all that lies below them, and prove little
        longer = ((one, two) for one in down(table.name) for two in down(one.table) if two.table != table.name)
        yield from islice(longer, _MOST_LONGER_ROUTES)


def is_dated(context: AuditContext, route: Route) -> bool:
    """Whether its rows have another time than that of the row that it starts from."""
    tables = [context.schema.table(link.table) for link in route]
    return any(map(context.time_of, tables)) or context.dating(tables[-1], "c", route)[0] is not None


def read_children(context: AuditContext, table: Table, route: Route) -> Children | None:
    """None if even a few parents have too many."""
    joins, time, alias = [], None, "t"
    for i, link in enumerate(route):
        child, parent, alias = context.schema.table(link.table), alias, f"child{i}"
        joins.append(nodes.join(context.rows(child, alias), context.matches(link, alias, parent)))
        time = context.number(child, own, alias) if (own := context.time_of(child)) else time
    if time is None:
        time, dating = context.dating(child, alias, route)
        joins += dating
    names = [each.name for each in child.columns if each.type is not Type.OTHER and each.kind is not Kind.TEXT]
    names = [name for name in names if name not in route[-1].columns]
    fan_out, width = max(1, context.n_rows(child)) / context.n_rows(table), len(names) + 3
    if FEWEST_PARENTS * fan_out * width > _MOST_VALUES:
        return None
    wanted = min(_PARENTS / min(fan_out, 1), _USUAL_VALUES / width / fan_out)
    needed = max(FEWEST_PARENTS + 10, min(_ENOUGH_PARENTS, _VALUES_FOR_ENOUGH / width / fan_out))
    parents = context.sample(table).hashes[: int(np.clip(wanted, needed, _MOST_PARENTS))]
    columns = {f"c{i}": context.value(child, name, alias) for i, name in enumerate(names)}
    place = {
        "parent": context.hash(table),
        "time": nodes.double(time or nodes.literal(None)),
        "row": context.hash(child, alias),
    }
    order, most = [nodes.ordered(each) for each in place.values()], _MOST_VALUES // width
    query = nodes.select(place | columns, context.some_rows(table, len(parents)), joins=joins, order=order, limit=most)
    rows = context.fetch(child, query)
    parent = np.searchsorted(parents, rows["parent"].to_numpy())
    n_parents = parent[-1] if len(rows) == most else len(parents)  # the last one's children may be cut short
    rows = rows[is_kept := (parent < n_parents) & (rows["time"].notna() | (time is None))]
    if n_parents < FEWEST_PARENTS or rows.empty:
        return None
    values, half = rows[list(columns)].set_axis(names, axis=1), rows["row"].to_numpy() % 2 == 0
    return Children(child, values, parent[is_kept], rows["time"].to_numpy(float), half, int(n_parents))


def in_order(values: pd.Series) -> np.ndarray:
    """Numbers that sort as the values do, and NaN for NULL."""
    if values.dtype.kind == "f":
        return values.to_numpy()
    codes = pd.factorize(values, sort=True)[0]
    return np.where(codes < 0, np.nan, codes)


def commonest_states(values: np.ndarray, most: int) -> list[np.ndarray]:
    """A mask for each. NULL is one."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return [codes == code for code in np.argsort(-counts, kind="stable")[:most]]
