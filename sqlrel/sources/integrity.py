"""Checks that the data keeps the promises of its keys, links and time columns. Each check is one batch of counts."""

from dataclasses import replace

from sqlglot import exp

from sqlrel.engines.base import Count, Session
from sqlrel.errors import SqlrelError, warn
from sqlrel.schema.tables import Link, Schema, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect


def check_keys(session: Session, schema: Schema) -> Schema:
    """Refuses links that would multiply rows, and returns the schema without keys that do not identify rows."""
    keyed = [table for table in schema.tables if table.key]
    referenced = sorted({(link.to, link.to_columns) for link in schema.links})
    unique = list(dict.fromkeys([*referenced, *((table.name, table.key) for table in keyed)]))
    questions = [_repeated(session.dialect, schema.table(name), names) for name, names in unique]
    questions += [_rows_of(t, nodes.any_of(nodes.is_null(nodes.column("t", name)) for name in t.key)) for t in keyed]
    counts = session.counts(questions)
    repeating = {place for place, n in zip(unique, counts, strict=False) if n}
    for parent_name, names in (place for place in referenced if place in repeating):
        link = next(link for link in schema.links if (link.to, link.to_columns) == (parent_name, names))
        repeated = _repeated_value(session, schema.table(parent_name), names)
        raise SqlrelError(
            f"The link {link} would multiply rows: {repeated} occurs more than once in {parent_name!r}. "
            "Link to columns that are unique, or remove the duplicates."
        )
    for table, n_null in zip(keyed, counts[len(unique) :], strict=True):
        label = f"{table.name}({', '.join(table.key)})"
        if (table.name, table.key) in repeating:
            repeated = _repeated_value(session, table, table.key)
            warn(f"{label} is not used as a key: {repeated} occurs more than once. Add columns to it, such as a date.")
            schema = schema.with_table(replace(table, key=()))
        elif n_null:
            warn(f"The key {label} is NULL in {n_null:,} of its rows; no link matches those.")
            schema = schema.with_table(replace(table, null_keys=True))
    return schema


def warn_of_unmatched_rows(session: Session, schema: Schema, cutoff: tuple[str, str] | None) -> None:
    # A NULL cutoff is refused where it is used.
    timed = [table for table in schema.tables if cutoff and table.time and (table.name, table.time) != cutoff]
    questions = [_dangling(session.dialect, schema, link) for link in schema.links]
    questions += [_rows_of(table, nodes.is_null(nodes.column("t", table.time or ""))) for table in timed]
    counts = session.counts(questions)
    for link, n in zip(schema.links, counts, strict=False):
        if n:
            warn(f"The link {link} points at no row in {n:,} of its rows; those match nothing.")
    for table, n in zip(timed, counts[len(schema.links) :], strict=True):
        if n:
            warn(f"{table.name}.{table.time} is NULL in {n:,} of its rows; with a cutoff those are hidden.")


def warn_of_rows_at_cutoff(session: Session, schema: Schema, name: str, cutoff: str) -> None:
    """Names each link of the example table whose rows are mostly hidden for being dated exactly at the cutoff."""
    suspects, questions = [], []
    for link in schema.links:
        for near, far in ((link.table, link.to), (link.to, link.table)):
            time = schema.table(far).time
            if near != name or not time or link.at_cutoff or link.table == link.to:
                continue
            here, there = ("t", "parent") if near == link.table else ("parent", "t")
            now, then = nodes.column(here, cutoff), nodes.column(there, time)
            if Type.DATE in (schema.table(name).column(cutoff).type, schema.table(far).column(time).type):
                now, then = nodes.cast(now, exp.DType.DATE), nodes.cast(then, exp.DType.DATE)
            child, join = schema.table(link.table), _parent_join(session.dialect, schema, link)
            suspects.append((link, far))
            questions += [_rows_of(child, nodes.binary(now, operator, then), join) for operator in ("=", ">=")]
    counts = session.counts(questions)
    for (link, far), n_hidden, n_until_then in zip(suspects, counts[::2], counts[1::2], strict=True):
        if 2 * n_hidden > n_until_then:
            warn(
                f"Most rows of {far!r} reached by the link {link} are dated exactly at the cutoff, and so hidden. "
                "If they are known by then, set at_cutoff = true on that link in the schema file."
            )


def _read(dialect: Dialect, table: Table, name: str, alias: str = "t") -> nodes.Node:
    return dialect.read(nodes.column(alias, name), table.column(name))


def _parent_join(dialect: Dialect, schema: Schema, link: Link) -> exp.Join:
    child, parent = schema.table(link.table), schema.table(link.to)
    on = nodes.all_of(
        dialect.links(_read(dialect, child, a), child.column(a), _read(dialect, parent, b, "parent"), parent.column(b))
        for a, b in zip(link.columns, link.to_columns, strict=True)
    )
    return nodes.join(nodes.stored(parent, "parent"), on, left=True)


def _dangling(dialect: Dialect, schema: Schema, link: Link) -> Count:
    known = [nodes.is_known(nodes.column("t", name)) for name in link.columns]
    dangles = nodes.all_of([*known, nodes.is_null(nodes.column("parent", link.to_columns[0]))])
    return _rows_of(schema.table(link.table), dangles, _parent_join(dialect, schema, link))


def _rows_of(table: Table, where: nodes.Node | None, *joins: exp.Join) -> Count:
    query = nodes.select({"one": nodes.literal(1)}, nodes.stored(table, "t"), joins=joins, where=where)
    return Count(query, f"Cannot check table {table.name!r} and its links")


def _repeated(dialect: Dialect, table: Table, names: tuple[str, ...]) -> Count:
    columns = {f"c{i}": _read(dialect, table, name) for i, name in enumerate(names)}
    query = nodes.select(
        columns,
        nodes.stored(table, "t"),
        where=nodes.all_of(map(nodes.is_known, columns.values())),
        group=list(columns.values()),
        having=nodes.binary(nodes.count_rows(), ">", nodes.literal(1)),
    )
    return Count(query, f"Cannot check table {table.name!r}")


def _repeated_value(session: Session, table: Table, names: tuple[str, ...]) -> str:
    repeated = _repeated(session.dialect, table, names)
    columns = nodes.columns_of("t", repeated.query.named_selects)
    order = [nodes.ordered(column) for column in columns.values()]
    query = nodes.select(columns, nodes.subquery(repeated.query, "t"), order=order, limit=1)
    [lowest] = session.rows(query, repeated.context)
    return ", ".join(f"{name} = {value}" for name, value in zip(names, lowest, strict=True))
