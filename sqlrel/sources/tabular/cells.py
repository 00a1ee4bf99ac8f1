"""Turns the text cells of a file or sheet into a typed table."""

import re
from collections.abc import Collection, Sequence

from sqlglot import exp

from sqlrel.errors import warn
from sqlrel.sources.limits import check_size
from sqlrel.sources.tabular.columns import typed_columns
from sqlrel.sources.tabular.header import column_names
from sqlrel.sources.tabular.numbers import MARKS, standard_spelling
from sqlrel.sources.tabular.target import LoadedTable
from sqlrel.sources.tabular.values import Values, matches, substitute
from sqlrel.sql import nodes
from sqlrel.sql.nodes import Node

_PADDING = r"[\s\x00\x{a0}\x{200b}\x{feff}]"
_TOTAL = re.compile(r"(?i)(grand )?(totals?|totale|totaal|sum|summe|gesamt)\W*")


def cell_names(width: int) -> list[str]:
    return [f"c{position}" for position in range(width)]


def stage(target: LoadedTable, source: Node, width: int) -> str:
    """Stores the tidied cells of the rows that are not empty. The source's alias is t."""
    check_size({target.name: width})
    tidied = {name: _tidy(nodes.column("t", name)) for name in cell_names(width)}
    cells = nodes.columns_of("t", tidied)
    is_filled = nodes.binary(nodes.call("concat", *cells.values()), "<>", nodes.literal(""))
    rows = nodes.select(cells, nodes.subquery(nodes.select(tidied, source), "t"), where=is_filled)
    return target.session.materialise(rows, target.context)


def _tidy(cell: Node) -> Node:
    """A quoted empty string is kept. Blanks are missing, and so is the \\N of database dumps."""
    trimmed = substitute(nodes.call("nfc_normalize", cell), f"^{_PADDING}+|{_PADDING}+$", "")
    is_tidy = matches(cell, r"(?:[!-\[\]-~](?:[ -~]*[!-~])?)?")  # for speed
    return nodes.case([(is_tidy, cell), (matches(trimmed, r"(?:\\N)?"), exp.Null())], trimmed)


def create_typed(
    target: LoadedTable,
    staged: str,
    header: Sequence[str],
    usual_mark: str | None = None,
    with_points: Collection[str] = (),
) -> None:
    """Makes the target from the staged cells, and drops those."""
    try:
        stored = cell_names(len(header))
        everything = [Values(target, staged, *pair) for pair in zip(stored, column_names(target, header), strict=True)]
        for values in everything:
            values.clear_missing()
        columns = [values for values, cell in zip(everything, header, strict=True) if cell.strip() or values.sample]
        typed = typed_columns(target, columns or everything, usual_mark, with_points)
        target.create(nodes.select(typed, nodes.relation(staged, "t")))
    finally:
        target.session.drop(staged)


def drop_total_row(target: LoadedTable, staged: str, width: int) -> None:
    stored = cell_names(width)
    session, source, position = target.session, nodes.relation(staged, "t"), nodes.column("t", "rowid")
    columns = nodes.columns_of("t", ["rowid", *stored])
    last = session.rows(nodes.select(columns, source, order=[nodes.ordered(position, descending=True)], limit=1))
    label = next((cell for cell in last[0][1:] if cell), "") if last else ""
    if not _TOTAL.fullmatch(label):
        return
    is_last = nodes.binary(position, "=", nodes.literal(last[0][0]))
    sums = {}
    for name in stored:
        for mark in MARKS:
            number = nodes.try_double(standard_spelling(columns[name], mark))
            above = exp.Sum(this=nodes.when(nodes.negate(is_last), number))
            sums[f"{name}{mark}"] = nodes.divide(above, exp.Sum(this=nodes.when(is_last, number)))
    # Total is also a name, so the row goes only if it adds up, to within the rounding of what a sheet shows.
    if any(ratio is not None and abs(ratio - 1) < 1e-3 for ratio in session.rows(nodes.select(sums, source))[0]):
        session.run(exp.Delete(this=source, where=exp.Where(this=is_last)), target.context)
        warn(f"{target.origin}: the last row, {label!r}, sums the others and is left out.")
    else:
        warn(f"{target.origin}: the last row, {label!r}, is read as data. If it is a summary, delete it.")
