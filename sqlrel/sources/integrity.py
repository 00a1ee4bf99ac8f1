"""Checks that the data keeps the promises of its keys, links and time columns."""

from dataclasses import replace

from sqlglot import exp

from sqlrel.engines.duckdb import Session
from sqlrel.errors import SqlrelError, warn
from sqlrel.schema.tables import Link, Schema, Table
from sqlrel.sql import nodes
from sqlrel.sql.dialect import DUCKDB


def check_keys(session: Session, schema: Schema) -> Schema:
    """Refuses links that would multiply rows, and returns the schema without keys that do not identify rows."""
    for parent_name, names in sorted({(link.to, link.to_columns) for link in schema.links}):
        if repeated := _repeated_value(session, schema.table(parent_name), names):
            link = next(link for link in schema.links if (link.to, link.to_columns) == (parent_name, names))
            raise SqlrelError(
                f"The link {link} would multiply rows: {repeated} occurs more than once in {parent_name!r}. "
                "Link to columns that are unique, or remove the duplicates."
            )
    referenced = {(link.to, link.to_columns) for link in schema.links}
    for table in schema.tables:
        if not table.key:
            continue
        label = f"{table.name}({', '.join(table.key)})"
        if (table.name, table.key) not in referenced and (repeated := _repeated_value(session, table, table.key)):
            warn(f"{label} is not used as a key: {repeated} occurs more than once. Add columns to it, such as a date.")
            schema = schema.with_table(replace(table, key=()))
        elif n := _count(session, table, nodes.any_of(nodes.is_null(nodes.column("t", c)) for c in table.key)):
            warn(f"The key {label} is NULL in {n:,} of its rows; no link matches those.")
            schema = schema.with_table(replace(table, null_keys=True))
    return schema


def warn_of_unmatched_rows(session: Session, schema: Schema, cutoff: tuple[str, str] | None) -> None:
    for link in schema.links:
        known = nodes.all_of(nodes.is_known(nodes.column("t", name)) for name in link.columns)
        dangling = nodes.all_of([known, nodes.is_null(nodes.column("parent", link.to_columns[0]))])
        if n := _count(session, schema.table(link.table), dangling, _parent_join(schema, link)):
            warn(f"The link {link} points at no row in {n:,} of its rows; those match nothing.")
    for table in schema.tables if cutoff else ():
        is_cutoff = (table.name, table.time) == cutoff  # a NULL cutoff is refused where it is used
        if table.time and not is_cutoff and (n := _count(session, table, nodes.is_null(nodes.column("t", table.time)))):
            warn(f"{table.name}.{table.time} is NULL in {n:,} of its rows; with a cutoff those are hidden.")


def warn_of_rows_at_cutoff(session: Session, schema: Schema, name: str, cutoff: str) -> None:
    """Names each link of the example table whose rows are mostly hidden for being dated exactly at the cutoff."""
    for link in schema.links:
        for near, far in ((link.table, link.to), (link.to, link.table)):
            time = schema.table(far).time
            if near != name or not time or link.at_cutoff or link.table == link.to:
                continue
            here, there = ("t", "parent") if near == link.table else ("parent", "t")
            moments = [nodes.column(here, cutoff), nodes.column(there, time)]
            if "date" in (schema.table(name).column(cutoff).type, schema.table(far).column(time).type):
                moments = [nodes.cast(moment, exp.DType.DATE) for moment in moments]
            child, join = schema.table(link.table), _parent_join(schema, link)
            hidden = _count(session, child, nodes.binary(moments[0], "=", moments[1]), join)
            if 2 * hidden > _count(session, child, nodes.binary(moments[0], ">=", moments[1]), join):
                warn(
                    f"Most rows of {far!r} reached by the link {link} are dated exactly at the cutoff, and so hidden. "
                    "If they are known by then, set at_cutoff = true on that link in the schema file."
                )


def _parent_join(schema: Schema, link: Link) -> exp.Join:
    child, parent = schema.table(link.table), schema.table(link.to)
    on = nodes.all_of(
        DUCKDB.links(nodes.column("t", a), child.column(a), nodes.column("parent", b), parent.column(b))
        for a, b in zip(link.columns, link.to_columns, strict=True)
    )
    return nodes.join(nodes.stored(parent, "parent"), on, left=True)


def _count(session: Session, table: Table, where: nodes.Node | None, *joins: exp.Join) -> int:
    query = nodes.select({"n": nodes.count_rows()}, nodes.stored(table, "t"), joins=joins, where=where)
    return session.rows(query, f"Cannot check table {table.name!r} and its links")[0][0]


def _repeated_value(session: Session, table: Table, names: tuple[str, ...]) -> str | None:
    columns = nodes.columns_of("t", names)
    query = nodes.select(
        columns,
        nodes.stored(table, "t"),
        where=nodes.all_of(map(nodes.is_known, columns.values())),
        group=list(columns.values()),
        having=nodes.binary(nodes.count_rows(), ">", nodes.literal(1)),
        order=[nodes.ordered(column) for column in columns.values()],
        limit=1,
    )
    rows = session.rows(query, f"Cannot check table {table.name!r}")
    return ", ".join(f"{name} = {value}" for name, value in zip(names, rows[0], strict=True)) if rows else None
