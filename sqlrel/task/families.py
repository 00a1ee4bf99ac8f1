"""Examples that all but share their label, so that learning from one would give the others away.

They may be copies of one row, the rows of one parent, or an entity's overlapping labels.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from sqlrel.checks.context import rank_correlation
from sqlrel.findings import Finding, Severity
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Column, Kind, Link, Type
from sqlrel.sql import nodes
from sqlrel.sql.tables import table_rows
from sqlrel.task.database import Database
from sqlrel.task.frames import entity_columns, to_pandas

_ALIKE = 0.8  # 0 is as by chance, and 1 is always the same label
_OVERLAPPING = 0.65  # from one cutoff to the next, as when a label spans four steps or more
_FEWEST_PAIRS, _FEWEST_UNUSUAL, _FEWEST_FAMILIES = 30, 10, 20
_LARGEST = 20  # examples that share the value of a plain column. A value with more is a category, and a fair cause.
_MOST_CLASSES = 20
_MOST_PARENTS = 1_000_000
_SPREAD = 0.05  # the share of pairs that must differ in their cutoffs


class Families(NamedTuple):
    numbers: np.ndarray  # by example
    shared: str  # what the examples of one have in common
    span_cutoffs: bool  # if so, holding out the latest examples does not keep them together


def find_families(db: Database, problem: Problem, X: pd.DataFrame, labels: np.ndarray) -> Families | None:
    """The largest that there are. `labels` are numbers that sort as the labels do."""
    times = pd.factorize(X[problem.cutoff], sort=True)[0] if problem.cutoff else np.zeros(len(X), dtype=int)
    if len(X) <= _FEWEST_PAIRS or (problem.question.horizon and np.ptp(times)):
        return None  # a label that has settled is fair to learn from, however much it tells
    order = np.lexsort((np.random.default_rng(0).random(len(X)), times))
    entity, found = ", ".join(entity_columns(problem, X)), []
    for shared, numbers in _groupings(db, problem, X):
        in_order = order[np.argsort(numbers[order], kind="stable")]
        is_pair = numbers[in_order[1:]] == numbers[in_order[:-1]]
        one, other = in_order[:-1][is_pair], in_order[1:][is_pair]
        least = _OVERLAPPING if shared == entity else _ALIKE
        if len(X) - len(one) >= _FEWEST_FAMILIES and _likeness(labels[one], labels[other]) >= least:
            spans = bool(np.mean(times[one] != times[other]) > _SPREAD)
            found.append(((spans, len(one), shared), Families(numbers, shared, spans)))
    return max(found, key=lambda each: each[0], default=(0, None))[1]


def _groupings(db: Database, problem: Problem, X: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    table, links = problem.examples, problem.schema.links_from(problem.table)
    joining = [list(link.columns) for link in links if set(link.columns) <= set(X)]
    for names in (names for names in (entity_columns(problem, X), *joining) if names):
        yield ", ".join(names), _numbered(X[names])
    for link in (link for link in links if len(link.columns) == 1 and link.columns[0] in X):
        yield from _grandparents(db, problem, link, X[link.columns[0]])
    plain = [each for each in table.columns if each.name in X and each.type is not Type.OTHER]
    plain = [each for each in plain if each.name not in problem.outcome and table.key != (each.name,)]
    told = sorted({*(each.name for each in plain if each.kind is not Kind.NONE), *(n for ns in joining for n in ns)})
    alone = ((each.name, X[each.name]) for each in plain if not _is_ignored_amount(each, X[each.name]))
    for shared, values in (*alone, *[("values", pd.util.hash_pandas_object(X[told], index=False))] * bool(told[1:])):
        if len(X) / _LARGEST <= values.nunique() <= values.count() - _FEWEST_PAIRS:
            yield shared, _numbered(values.to_frame())


def _is_ignored_amount(column: Column, values: pd.Series) -> bool:
    """An ignored identifier may still name a family. An amount is more likely ignored for giving the label away."""
    return column.kind is Kind.NONE and values.dtype.kind == "f" and bool((values % 1 > 0).any())


def _grandparents(db: Database, problem: Problem, link: Link, keys: pd.Series) -> Iterator[tuple[str, np.ndarray]]:
    """As a patient is to a scan of one of her visits."""
    parent, [key] = problem.schema.table(link.to), link.to_columns
    names = [each.columns[0] for each in problem.schema.links_from(parent.name) if not each.columns[1:]]
    if not names or parent.versions:
        return
    with db.engine.session() as session:
        columns = {name: session.dialect.read(nodes.column("t", name), parent.column(name)) for name in (key, *names)}
        query = nodes.select(columns, table_rows(session.dialect, parent, names=columns), limit=_MOST_PARENTS)
        rows = to_pandas(session.fetch(query, f"Cannot read table {parent.name!r}")).dropna(subset=key)
    rows = rows.drop_duplicates(key).set_index(key, drop=False)
    for name in names if len(rows) < _MOST_PARENTS else ():
        yield f"{parent.name}.{name}", _numbered(keys.map(rows[name]).to_frame())


def _numbered(values: pd.DataFrame) -> np.ndarray:
    """In the order of the values. NULL is shared with no one."""
    numbers = values.groupby(list(values), observed=True).ngroup().fillna(-1).to_numpy(int)
    return np.where(numbers < 0, len(numbers) + np.arange(len(numbers)), numbers)


def _likeness(one: np.ndarray, other: np.ndarray) -> float:
    _, counts = np.unique(np.append(one, other), return_counts=True)
    if len(one) < _FEWEST_PAIRS or counts.sum() - counts.max() < 2 * _FEWEST_UNUSUAL:
        return 0.0
    if len(counts) > _MOST_CLASSES:
        return rank_correlation(one.astype(float), other.astype(float))
    chance = ((counts / counts.sum()) ** 2).sum()
    return float((np.mean(one == other) - chance) / (1 - chance))


def missing_horizon(problem: Problem, X: pd.DataFrame, families: Families | None) -> Finding | None:
    """Only a horizon says how long a prepared label takes to settle."""
    if problem.question.horizon or not problem.outcome or not problem.cutoff:
        return None
    if families and families.span_cutoffs:
        severity = Severity.HANDLED
        evidence = (
            f"Examples with the same {families.shared} recur in {problem.table!r} with several cutoffs, and mostly "
            "keep their label, so one label may leak into the next. Held-out examples are therefore later ones with a "
            f"{families.shared} that was not learned from, which leaves fewer to learn from."
        )
    elif problem.has_label_table and entity_columns(problem, X):
        severity = Severity.WARNING
        evidence = (
            f"Entities recur in {problem.table!r} with several cutoffs. Their labels show little overlap, so no gap is "
            "left before the held-out examples."
        )
    else:
        return None
    advice = 'If a label takes time to settle, say how long, as with --horizon "30 days" (horizon=), or'
    columns = tuple(f"{problem.table}.{name}" for name in problem.outcome)
    return Finding("no_horizon", severity, evidence, columns, advice, '[task]\nhorizon = "30 days"')
