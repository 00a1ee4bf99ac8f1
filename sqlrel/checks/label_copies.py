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


def check_label_copies(scene: AuditContext, target: str) -> None:
    examples = scene.schema.table(scene.cutoffs.examples or "")
    label = parse_target(examples, target, "example")
    for link in (each for each in scene.schema.links if each.to == examples.name):
        if scene.open_columns(table := scene.schema.table(link.table)):
            _check(scene, table, _referenced(scene, table, link, label), f"the row that {link.columns[0]} refers to")
    # Under a cutoff, later examples are hidden anyway.
    for link in scene.schema.links_from(examples.name) if scene.cutoffs.type is None else ():
        if link.to != examples.name and (examples.time or examples.key) and scene.open_columns(examples):
            _check(scene, examples, _previous(scene, examples, link, label), f"the previous row of its {link.to}")


def _referenced(scene: AuditContext, table: Table, link: Link, label: nodes.Node) -> exp.Select:
    examples = scene.schema.table(link.to)
    join = nodes.join(scene.rows(examples, "example"), scene.matches(link, "t", "example"))
    is_seen = None
    if scene.cutoffs.type and (time := scene.time_of(table)):
        cutoff = scene.number(examples, scene.cutoffs.column, "example") if scene.cutoffs.column else None
        is_seen = nodes.binary(scene.number(table, time), "<", cutoff) if cutoff else nodes.literal(False)
    columns = {"row": scene.hash(table), "example": scene.hash(examples, "example"), "label": label}
    return nodes.select(columns, scene.some_rows(table, SAMPLE_ROWS), joins=[join], where=is_seen)


def _previous(scene: AuditContext, table: Table, link: Link, label: nodes.Node) -> exp.Select:
    parent = [scene.read(table, name, "example") for name in link.columns]
    order = [nodes.ordered(scene.read(table, name, "example")) for name in (table.time, *table.key) if name]
    row, previous = scene.hash(table, "example"), nodes.over(nodes.call("lag", label), parent, order)
    columns = {"row": row, "example": row, "label": previous}
    return nodes.select(columns, scene.rows(table, "example"), order=[nodes.ordered(row)], limit=SAMPLE_ROWS)


def _check(scene: AuditContext, table: Table, labelled: exp.Select, whose: str) -> None:
    rows = scene.fetch(table, labelled).dropna().sort_values("row").drop_duplicates("example")
    if len(rows) < _FEWEST_EXAMPLES:
        return
    sample = scene.sample(table)
    rows = rows[rows["row"].isin(sample.hashes)]
    values = sample.values.iloc[np.searchsorted(sample.hashes, rows["row"])]
    for name in _copies(values[[each.name for each in scene.open_columns(table)]], rows["label"]):
        evidence = f"holds the target of {whose}"
        if table.name != scene.cutoffs.examples:
            scene.hide("label_copy", table, name, evidence, "If it is known before that target is")
        elif not scene.schema.table(table.name).column(name).own_only:
            scene.amend(table, name, own_only=True)
            evidence = f"{table.name}.{name} {evidence}. It is read on the example's own row, and on no other."
            scene.note("label_copy", Severity.HANDLED, table, [name], evidence, "If that is safe")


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
