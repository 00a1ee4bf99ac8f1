"""Checks that the data keeps the promises of its keys, links and time columns. Each check is one batch of counts."""

from collections.abc import Iterable
from dataclasses import replace

from sqlglot import exp

from sqlrel.engines.base import Count, Session
from sqlrel.errors import SqlrelError, warn
from sqlrel.findings import Finding, Severity
from sqlrel.schema.tables import Link, Schema, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.joins import linked
from sqlrel.sql.tables import names_in, table_rows

_RUN_LENGTH = 31  # the run around 0 has remainders from -30 to 30, which still fit in 64 bits


def check_keys(session: Session, schema: Schema, known: dict[str, int]) -> Schema:
    """Refuses links that would multiply rows, and returns the schema without keys that do not identify rows.

    `known` has earlier counts of the same data by their SQL, and gets the new ones.
    """
    keyed = [table for table in schema.tables if table.key and not table.implied_by]
    links = [link for link in _to_stored_rows(schema) if not schema.reaches_versions(link)]
    referenced = sorted({(link.to, link.to_columns) for link in links})
    unique = list(dict.fromkeys([*referenced, *((table.name, table.key) for table in keyed)]))
    questions = [_any_repeated(session.dialect, schema.table(name), names) for name, names in unique]
    questions += [_with_null(session.dialect, table, table.key) for table in keyed]
    texts = [session.dialect.text(each.query) for each in questions]
    if new := {text: each for text, each in zip(texts, questions, strict=True) if text not in known}:
        known.update(zip(new, session.counts(list(new.values())), strict=True))
    counts = [known[text] for text in texts]
    repeating = {place for place, n in zip(unique, counts, strict=False) if n}
    for parent_name, names in (place for place in referenced if place in repeating):
        link = next(link for link in schema.links if (link.to, link.to_columns) == (parent_name, names))
        repeated = _repeated_value(session, schema.table(parent_name), names)
        raise SqlrelError(
            f"The link {link} would multiply rows: {repeated} occurs more than once in {parent_name!r}. "
            "Link to columns that are unique, or remove the duplicates. If those rows are versions, give that table "
            f'versions_of and valid_from. If no table lists the values, add [tables.NAME] implied_by = "{names[0]}" '
            "in place of this link."
        )
    for table, n_null in zip(keyed, counts[len(unique) :], strict=True):
        label = f"{table.name}({', '.join(table.key)})"
        if (table.name, table.key) in repeating:
            repeated = _repeated_value(session, table, table.key)
            evidence, advice = f"{label} is not used as a key, as it repeats.", "Add columns to it, such as a date."
            finding = _finding("repeated_key", evidence, table.name, table.key, advice)
            warn(finding, private=f"{repeated} occurs more than once.")
            schema = schema.with_table(replace(table, key=()))
        elif n_null:
            evidence = f"The key {label} is NULL in {n_null:,} of its rows; no link matches those."
            warn(_finding("null_key", evidence, table.name, table.key))
            schema = schema.with_table(replace(table, null_keys=True))
    return schema


def _finding(kind: str, evidence: str, table: str, names: Iterable[str], advice: str = "") -> Finding:
    return Finding(kind, Severity.WARNING, evidence, tuple(f"{table}.{name}" for name in names), advice)


def _to_stored_rows(schema: Schema) -> list[Link]:
    """An implied entity has each value once, and lacks none."""
    return [link for link in schema.links if not schema.table(link.to).implied_by]


def warn_of_unmatched_rows(session: Session, schema: Schema, cutoff: tuple[str, str] | None) -> None:
    # A NULL cutoff is refused where it is used.
    timed = [table for table in schema.tables if cutoff and table.time and (table.name, table.time) != cutoff]
    timed, links = [table for table in timed if not table.implied_by], _to_stored_rows(schema)
    questions = [_dangling(session.dialect, schema, link) for link in links]
    questions += [_with_null(session.dialect, table, [table.time or ""]) for table in timed]
    counts = session.counts(questions)
    for link, n in zip(links, counts, strict=False):
        if n:
            evidence = f"The link {link} points at no row in {n:,} of its rows; those match nothing."
            warn(_finding("dangling_link", evidence, link.table, link.columns))
    for table, n in zip(timed, counts[len(links) :], strict=True):
        if n:
            evidence = f"{table.name}.{table.time} is NULL in {n:,} of its rows; with a cutoff those are hidden."
            warn(_finding("null_time", evidence, table.name, [table.time or ""]))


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
            suspects.append((link, far))
            questions += [_linked(session.dialect, schema, link, nodes.binary(now, sign, then)) for sign in ("=", ">=")]
    counts = session.counts(questions)
    for (link, far), n_hidden, n_until_then in zip(suspects, counts[::2], counts[1::2], strict=True):
        if 2 * n_hidden > n_until_then:
            evidence = (
                f"Most rows of {far!r} reached by the link {link} are dated exactly at the cutoff, and so hidden."
            )
            advice = "If they are known by then, set at_cutoff = true on that link in the schema file."
            warn(_finding("rows_at_cutoff", evidence, link.table, link.columns, advice))


def _read(dialect: Dialect, table: Table, name: str, alias: str = "t") -> nodes.Node:
    return dialect.read(nodes.column(alias, name), table.column(name))


def _linked(dialect: Dialect, schema: Schema, link: Link, where: nodes.Node | None) -> Count:
    child, parent = schema.table(link.table), schema.table(link.to)
    on = linked(dialect, schema, link, "t", "parent")
    join = nodes.join(table_rows(dialect, parent, "parent", names_in([on, where], "parent")), on, left=True)
    return _rows_of(dialect, child, where, join)


def _dangling(dialect: Dialect, schema: Schema, link: Link) -> Count:
    known = [nodes.is_known(nodes.column("t", name)) for name in link.columns]
    dangles = nodes.all_of([*known, nodes.is_null(nodes.column("parent", link.to_columns[0]))])
    return _linked(dialect, schema, link, dangles)


def _with_null(dialect: Dialect, table: Table, names: Iterable[str]) -> Count:
    return _rows_of(dialect, table, nodes.any_of(nodes.is_null(nodes.column("t", name)) for name in names))


def _rows_of(dialect: Dialect, table: Table, where: nodes.Node | None, *joins: exp.Join) -> Count:
    source = table_rows(dialect, table, "t", names_in([where, *joins]))
    query = nodes.select({"one": nodes.literal(1)}, source, joins=joins, where=where)
    return Count(query, f"Cannot check table {table.name!r} and its links")


def _any_repeated(dialect: Dialect, table: Table, names: tuple[str, ...]) -> Count:
    """Whole numbers are grouped in runs, with a bit for each. That takes far less memory than a group for each."""
    if len(names) > 1 or table.column(names[0]).type is not Type.INTEGER:
        return _repeated(dialect, table, names)
    key, length = _read(dialect, table, names[0]), nodes.literal(_RUN_LENGTH)
    remainder = nodes.binary(key, "%", length)
    place = nodes.operand(nodes.binary(nodes.cast(remainder, exp.DType.INT), "+", length))
    bit = exp.BitwiseLeftShift(this=nodes.cast(nodes.literal(1), exp.DType.BIGINT), expression=place)
    query = nodes.select(
        {"one": nodes.literal(1)},
        table_rows(dialect, table, "t", names),
        where=nodes.is_known(key),
        group=[nodes.binary(key, "-", remainder)],
        having=nodes.binary(nodes.call("bit_count", nodes.call("bit_or", bit)), "<", nodes.count_rows()),
    )
    return Count(query, f"Cannot check table {table.name!r}")


def _repeated(dialect: Dialect, table: Table, names: tuple[str, ...]) -> Count:
    columns = {f"c{i}": _read(dialect, table, name) for i, name in enumerate(names)}
    query = nodes.select(
        columns,
        table_rows(dialect, table, "t", names),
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
