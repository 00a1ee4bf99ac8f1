"""Rows that store an example's label: its children, or another example, as a loan stores how the last one ended."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sqlglot import exp

from sqlrel.checks.context import SAMPLE_ROWS, AuditContext, rank_correlation
from sqlrel.findings import Severity
from sqlrel.schema.tables import Link, Table
from sqlrel.sql import nodes
from sqlrel.sql.labels.target import parse_target

_FEWEST_EXAMPLES, _FEWEST_UNUSUAL = 40, 10
_MOST_STATES = 20
_DETERMINED, _SAME_ORDER = 0.95, 0.9999


def check_label_copies(context: AuditContext, target: str) -> None:
    examples = context.schema.table(context.cutoffs.examples or "")
    label = parse_target(examples, target, "example")
    for link in (each for each in context.schema.links if each.to == examples.name):
        if context.open_columns(table := context.schema.table(link.table)):
            _check(
                context, table, _referenced(context, table, link, label), f"the row that {link.columns[0]} refers to"
            )
    # Under a cutoff, later examples are hidden anyway.
    for link in context.schema.links_from(examples.name) if context.cutoffs.type is None else ():
        if link.to != examples.name and (examples.time or examples.key) and context.open_columns(examples):
            _check(context, examples, _previous(context, examples, link, label), f"the previous row of its {link.to}")


def _referenced(context: AuditContext, table: Table, link: Link, label: nodes.Node) -> exp.Select:
    examples = context.schema.table(link.to)
    join = nodes.join(context.rows(examples, "example"), context.matches(link, "t", "example"))
    is_seen = None
    if context.cutoffs.type and (time := context.time_of(table)):
        cutoff = context.number(examples, context.cutoffs.column, "example") if context.cutoffs.column else None
        is_seen = nodes.binary(context.number(table, time), "<", cutoff) if cutoff else nodes.literal(False)
    columns = {"row": context.hash(table), "example": context.hash(examples, "example"), "label": label}
    return nodes.select(columns, context.some_rows(table, SAMPLE_ROWS), joins=[join], where=is_seen)


def _previous(context: AuditContext, table: Table, link: Link, label: nodes.Node) -> exp.Select:
    parent = [context.read(table, name, "example") for name in link.columns]
    order = [nodes.ordered(context.read(table, name, "example")) for name in (table.time, *table.key) if name]
    row, previous = context.hash(table, "example"), nodes.over(nodes.call("lag", label), parent, order)
    columns = {"row": row, "example": row, "label": previous}
    return nodes.select(columns, context.rows(table, "example"), order=[nodes.ordered(row)], limit=SAMPLE_ROWS)


def _check(context: AuditContext, table: Table, labelled: exp.Select, whose: str) -> None:
    rows = context.fetch(table, labelled).dropna().sort_values("row").drop_duplicates("example")
    if len(rows) < _FEWEST_EXAMPLES:
        return
    sample = context.sample(table)
    rows = rows[rows["row"].isin(sample.hashes)]
    values = sample.values.iloc[np.searchsorted(sample.hashes, rows["row"])]
    for name in _copies(values[[each.name for each in context.open_columns(table)]], rows["label"]):
        evidence = f"holds the target of {whose}"
        if table.name != context.cutoffs.examples:
            context.hide("label_copy", table, name, evidence, "If it is known before that target is")
        elif not context.schema.table(table.name).column(name).own_only:
            context.amend(table, name, own_only=True)
            evidence = f"{table.name}.{name} {evidence}. It is read on the example's own row, and on no other."
            context.note("label_copy", Severity.HANDLED, table, [name], evidence, "If that is safe")


def _copies(columns: pd.DataFrame, label: pd.Series) -> Iterator[str]:
    labels = pd.factorize(label, sort=True)[0]
    if (n_unusual := len(labels) - np.bincount(labels).max(initial=0)) < _FEWEST_UNUSUAL:
        return
    for name, column in columns.items():
        if labels.max() >= _MOST_STATES:
            is_copy = column.dtype.kind == "f" and column.notna().mean() > 0.5
            is_copy = is_copy and abs(rank_correlation(column.to_numpy(), labels.astype(float))) >= _SAME_ORDER
        else:
            states = pd.factorize(column, use_na_sentinel=False)[0]
            if states.max() >= min(_MOST_STATES, len(labels) / 10):
                continue
            counts = np.bincount(states * _MOST_STATES + labels, minlength=_MOST_STATES**2).reshape(_MOST_STATES, -1)
            is_copy = len(labels) - counts.max(axis=1).sum() <= (1 - _DETERMINED) * n_unusual
        if is_copy:
            yield str(name)
