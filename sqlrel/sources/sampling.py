"""Chooses a sample of the entities with all their rows, for a warehouse that is too large to copy.

Links must be chosen before any row has arrived, and so by declarations and names. A wrong choice costs features but
never gives a wrong value, as the copy records exactly which rows it holds.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from sqlglot import exp

from sqlrel.engines.duckdb import Session
from sqlrel.errors import SqlrelError
from sqlrel.schema.merge import identifier_pattern
from sqlrel.schema.tables import CopiedShare, Link, Schema, Table, Type
from sqlrel.sources.warehouses.base import N_BUCKETS, OpenReader
from sqlrel.sql import nodes
from sqlrel.sql.layouts import stored_rows
from sqlrel.sql.nodes import Node

_MIN_ENTITIES = 200  # of a parent, in the sample; fewer are too coarse to sample by
_MAX_WHOLE = 0.9  # the share of the rows allowed that tables outside the sample may take
_IDENTIFIER = re.compile(r".+(id|key|no|number|code)", re.IGNORECASE)


@dataclass
class SamplingPlan:
    hashed: dict[str, str]  # by table, the column that holds the entity
    owners: dict[str, list[Link]] = field(default_factory=dict)  # a row is copied with any row that these reference
    share: float = 1.0

    @property
    def tables(self) -> list[str]:
        return list(dict.fromkeys([*self.hashed, *self.owners]))


class Sampler:
    """`schema` has the keys and links that are declared or stated."""

    def __init__(self, reader: OpenReader, schema: Schema, sizes: Mapping[str, int]) -> None:
        self._reader, self._schema, self._sizes = reader, schema, sizes
        self._parents, self.key, self._pattern = (
            cache(self._find_parents),
            cache(self._find_key),
            cache(identifier_pattern),
        )

    def plan(self, start: str | None, holders: Sequence[tuple[str, str]], max_rows: int) -> SamplingPlan:
        """The entity is the table `start`, one of its parents, or what the (table, column) `holders` imply."""
        total = sum(self._sizes.values())
        too_many = f"The tables have {total:,} rows, and max_rows is {max_rows:,}"
        if not start:
            raise SqlrelError(f"{too_many}. Name the entities to sample with table=, or raise max_rows.")
        plans = [self._descend(SamplingPlan(dict(holders)))] if holders else list(self._plans(start, max_rows / total))
        if not plans:
            raise SqlrelError(
                f"{too_many}, but no column identifies the rows of {start!r}, to sample them by. Give its key in the "
                "schema file, or raise max_rows."
            )
        plan = max(plans, key=lambda each: sum(map(self._sizes.__getitem__, each.tables)))
        whole = {name: n for name, n in self._sizes.items() if name not in plan.tables}
        n_whole = sum(whole.values())
        if n_whole > _MAX_WHOLE * max_rows:
            largest = max(whole, key=whole.__getitem__)
            raise SqlrelError(
                f"{too_many}. A sample of {start!r} does not help, as {largest!r} has {whole[largest]:,} rows and no "
                "known link to it. In the schema file, name that table's link or set skip = true; or raise max_rows."
            )
        return replace(plan, share=(max_rows - n_whole) / (total - n_whole))

    def _plans(self, start: str, share: float) -> Iterator[SamplingPlan]:
        """The coarsest first: by a parent, an example's siblings are in the sample too."""
        reached, table = [start], self._schema.table(start)
        key, roots = self.key(start), list[tuple[str, str]]()
        for name in reached:
            for link in (each for each in self._parents(name) if each.to not in reached):
                reached.append(link.to)
                roots += [(link.to, link.to_columns[0])] * (self._sizes[link.to] * share >= _MIN_ENTITIES)
        plans = [self._descend(SamplingPlan({name: column})) for name, column in reversed(roots)]
        linked = {name for link in self._parents(start) for name in link.columns} | {key}
        for column in (each for each in table.columns if _IDENTIFIER.fullmatch(each.name) and each.name not in linked):
            if self._n_distinct(table, column.name) * share >= _MIN_ENTITIES:  # an entity with no table
                alike = ((t, c) for t in self._schema.tables for c in t.columns if c.type is column.type)
                plans.append(
                    self._descend(SamplingPlan({t.name: c.name for t, c in alike if _same(c.name, column.name)}))
                )
        plans += [self._descend(SamplingPlan({start: key}))] if key else []
        return (each for each in plans if start in each.tables)

    def _descend(self, plan: SamplingPlan) -> SamplingPlan:
        """Adds the tables below the entity, each after all its parents that do not form a cycle with it."""
        below = list(plan.hashed)
        for name in below:
            below += [t for t in self._sizes if t not in below and any(k.to == name for k in self._parents(t))]
        waiting = [name for name in below if name not in plan.hashed]
        while waiting:
            ready = (name for name in waiting if not any(k.to in waiting for k in self._parents(name)))
            waiting.remove(name := next(ready, waiting[0]))
            plan.owners[name] = [link for link in self._parents(name) if link.to in plan.tables]
        return plan

    def _find_parents(self, name: str) -> list[Link]:
        table, found = self._schema.table(name), list[Link]()
        for link in (each for each in self._schema.links_from(name) if each.to != name):
            # Of several columns, the one with the most values divides the rows best.
            pairs, parent = list(zip(link.columns, link.to_columns, strict=True)), self._schema.table(link.to)
            own, other = max(pairs, key=lambda pair: self._n_distinct(parent, pair[1])) if pairs[1:] else pairs[0]
            found.append(Link(name, (own,), link.to, (other,)))
        declared = {column for link in self._schema.links_from(name) for column in link.columns}
        keyed = [(each, key) for each in self._schema.tables if each.name != name and (key := self.key(each.name))]
        for column in (each for each in table.columns if each.name not in declared):
            fitting = [(parent, key) for parent, key in keyed if parent.column(key).type is column.type]
            named = [each for each in fitting if self._pattern(each[0].stored_name).fullmatch(_letters(column.name))]
            is_own = _letters(column.name) == "id" or column.name == self.key(name)
            alike = [each for each in fitting if _same(each[1], column.name) and not is_own]
            found += [Link(name, (column.name,), parent.name, (key,)) for parent, key in named or alike]
        # Beside account_id, a column called account is something else, such as the other party's.
        marked = {link.to for link in found if link.columns[0] in declared or _IDENTIFIER.fullmatch(link.columns[0])}
        return [
            k for k in found if k.to not in marked or k.columns[0] in declared or _IDENTIFIER.fullmatch(k.columns[0])
        ]

    def _find_key(self, name: str) -> str | None:
        """A column that is named as the table's identifier or else, in any language, one that others share."""
        table = self._schema.table(name)
        if table.key:
            return None if table.key[1:] else table.key[0]
        pattern = self._pattern(table.stored_name)
        names = sorted(each.name for each in table.columns if each.type in (Type.INTEGER, Type.TEXT))
        named = [name for name in names if pattern.fullmatch(_letters(name)) or _letters(name) == "id"]
        if named:
            return max(named, key=lambda name: (bool(_IDENTIFIER.fullmatch(name)), _letters(name) == "id"))
        others = [each for each in self._schema.tables if self._sizes[each.name] > self._sizes[table.name]]
        shared = (name for name in names if any(_same(name, each) for t in others for each in t.column_names))
        return next((name for name in shared if self._n_distinct(table, name) == self._sizes[table.name]), None)

    def _n_distinct(self, table: Table, column: str) -> int:
        return int(self._reader.summarise(table, {"n": nodes.count_distinct(nodes.column("t", column))})["n"])

    def condition(self, plan: SamplingPlan, name: str) -> Node | None:
        """Which rows of the table, as "t", are in the sample."""
        if name in plan.hashed:
            return self._is_drawn(plan, name, plan.hashed[name])
        parts = []
        for link in plan.owners.get(name, ()):
            [own], [other] = link.columns, link.to_columns
            if plan.hashed.get(link.to) == other:
                parts.append(self._is_drawn(plan, name, own))
            else:
                parent, where = self._schema.table(link.to), self.condition(plan, link.to)
                source = stored_rows(self._reader.sql, parent, "t", parent.column_names)
                parents = nodes.select({"k": self._spelling(link.to, other)}, source, where=where)
                parts.append(self._reader.is_among(self._spelling(name, own), parents))
        if parts and (key := self.key(name)):  # a row that belongs to nobody has its own chance
            unowned = [nodes.is_null(nodes.column("t", link.columns[0])) for link in plan.owners[name]]
            parts += filter(None, [nodes.all_of([*unowned, self._is_drawn(plan, name, key)])])
        return nodes.any_of(parts)

    def _is_drawn(self, plan: SamplingPlan, name: str, column: str) -> Node:
        limit = nodes.literal(max(1, int(plan.share * N_BUCKETS)))
        drawn = nodes.binary(self._reader.bucket(self._spelling(name, column)), "<", limit)
        return exp.Paren(this=nodes.all_of([nodes.is_known(nodes.column("t", column)), drawn]))

    def _spelling(self, name: str, column: str) -> Node:
        """Text that is the same for any two values that a link could join."""
        held = self._schema.table(name).column(column)
        value = self._reader.sql.read(nodes.column("t", column), held)
        if held.type is Type.TEXT:
            return nodes.call("lower", nodes.call("rtrim", value))
        return nodes.cast(nodes.cast(value, exp.DType.BIGINT) if held.type is Type.REAL else value, exp.DType.TEXT)


def with_samples(session: Session, schema: Schema, plan: SamplingPlan) -> Schema:
    """Records on each table of the copy which of its rows are there."""
    for table in map(schema.table, plan.tables):
        owners = tuple(plan.owners.get(table.name, ()))
        found = tuple(link for link in owners if not owners[1:] or not _dangles(session, schema, link))
        sample = CopiedShare(plan.share, plan.hashed.get(table.name), owners, found)
        schema = schema.with_table(replace(table, sample=sample))
    return schema


def _dangles(session: Session, schema: Schema, link: Link) -> bool:
    own, other = (
        nodes.cast(nodes.column(*each), exp.DType.TEXT) for each in (("c", *link.columns), ("p", *link.to_columns))
    )
    parents = nodes.select({"k": other}, nodes.stored(schema.table(link.to), "p"), where=nodes.is_known(other))
    is_lost = nodes.negate(exp.In(this=own, query=exp.Subquery(this=parents)))
    source = nodes.stored(schema.table(link.table), "c")
    return bool(session.rows(nodes.select({"k": own}, source, where=is_lost, limit=1)))


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _same(one: str, other: str) -> bool:
    return one.casefold() == other.casefold()
