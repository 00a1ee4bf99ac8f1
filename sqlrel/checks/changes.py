"""Dates that move when a row changes, and the columns that such a change may have overwritten."""

import re

import numpy as np
import pandas as pd
from scipy.stats import binom

from sqlrel.checks.clocks import share
from sqlrel.checks.context import AuditContext, rank_correlation
from sqlrel.discovery.names import words_of
from sqlrel.findings import Severity
from sqlrel.schema.tables import Table

# Names only add to the data, which cannot tell a last change that is NULL at first from an event that happens once.
_CHANGE = re.compile(
    r"updat|modif|\b(upd|edit(ed)?|changed?|refresh(ed)?|sync(ed)?|mtime|maj)\b|ge?(ä|ae)nder|(ä|ae)nderung|aktuali"
    r"|a(c|t)t?ualiz|aggiorn|mise? [aà] jour|gewijzigd"
)
_LAST = re.compile(r"\b(last|latest|(zu)?letzt|derni|[uú]ltim|laatst)")
_FEWEST_ROWS, _NEWEST = 30, 10
_NEVER_EMPTY = 0.95
_LEAST_CORRELATION = 0.3
_STANDARD_ERRORS = 4
_LEAST_EXPLAINED, _BY_LUCK = 0.05, 1e-6
_BINS = 8
_N_NAMED = 8


def check_last_changes(context: AuditContext, table: Table) -> None:
    for column in context.other_times(table):
        name = column.name
        if not (is_movable(context, table, name) and context.is_ahead(table, name).any()):
            continue
        times, born, words = context.sample(table).of(name), context.births(table), " ".join(words_of(name))
        if (times == times[0]).all():
            continue  # one time for all rows, as of a bulk load, tells none apart
        if born is not None and moves(context.lags(table, name, times), born):
            evidence = f"is never empty and moves on from {table.time}, as the time of a row's last change does"
        elif _CHANGE.search(words) or _LAST.search(words):
            evidence = "is named as the time of a last change"
        else:
            continue
        leave_out_last_change(context, table, name, evidence, is_of_row=not _LAST.search(words))


def is_movable(context: AuditContext, table: Table, name: str) -> bool:
    """Whether the time is open to doubt, or was only hidden for being a number."""
    if table.versions and table.versions.until == name:
        return False
    label = (f"{table.name}.{name}",)
    is_hidden_number = any(found.kind == "numeric_time" and found.columns == label for found in context.findings)
    return (table.name, name) not in context.moving and (is_hidden_number or context.is_open(table, table.column(name)))


def leave_out_last_change(context: AuditContext, table: Table, name: str, evidence: str, is_of_row: bool) -> None:
    """A last login or order is not `is_of_row`: it does not say that other columns were overwritten."""
    label = (f"{table.name}.{name}",)
    context.findings = [found for found in context.findings if (found.kind, found.columns) != ("numeric_time", label)]
    context.moving[table.name, name] = is_of_row or bool(_CHANGE.search(" ".join(words_of(name))))
    evidence += ". Even hiding its later values would tell which rows are going to change"
    context.hide("last_change", table, name, evidence, "If it never changes once it is set")


def moves(lags: np.ndarray, born: np.ndarray) -> bool:
    """Whether times this long after their rows' own are set at first, and again with each change.

    An event that happens once takes as long for old rows as for new ones, and the newest have yet to have it.
    """
    lags, born = lags[np.isfinite(born)], born[np.isfinite(born)]
    known = np.isfinite(lags)
    if len(lags) < _FEWEST_ROWS or np.mean(known & (lags >= 0)) < _NEVER_EMPTY or not (lags[known] > 0).any():
        return False
    if known[born >= np.sort(born)[-_NEWEST]].mean() < _NEVER_EMPTY:
        return False
    lags, born = lags[known], born[known]
    if np.quantile(lags, 0.05) > np.ptp(born) / 3:
        return False  # no row is ever that young, so its own time is something like a date of birth
    least = max(_LEAST_CORRELATION, _STANDARD_ERRORS / np.sqrt(len(lags)))
    grows_with_age = -rank_correlation(lags, born) > least and np.quantile(lags, 0.9) > np.ptp(born) / 4
    # Rows that never changed keep their own time, and no change is later than the export.
    overhang = (born + lags).max() - born.max()
    return bool(grows_with_age or (np.mean(lags == 0) > 0.05 and overhang < np.median(lags[lags > 0]) / 2))


def check_overwritten(context: AuditContext, table: Table) -> None:
    """A row that changed after a cutoff shows its new values, and nothing says which those are."""
    sample, born = context.sample(table), context.births(table)
    stamps = [name for (owner, name), is_of_row in context.moving.items() if owner == table.name and is_of_row]
    times = {column.name for column in context.other_times(table)}
    names = [column.name for column in context.open_columns(table) if column.name not in {*times, *table.key}]
    if not stamps or not names:
        return
    seen = np.ones(len(sample.values), dtype=bool) if born is None else born <= context.last_cutoff
    changed = context.is_ahead(table, stamps[0])[seen]
    if not changed.any():
        return
    has_changed = changed if born is None else (context.lags(table, stamps[0], sample.of(stamps[0])) > 0)[seen]
    evidence = f"{share(changed.mean())} of the rows of {table.name} changed after a cutoff, by {stamps[0]}"
    for name in names:
        cells = _cells(sample.values[name][seen])
        if _tells(cells, changed) or _is_set_by_changes(cells, has_changed, changed):
            found = f"may hold later values: {evidence}, and it differs in those rows"
            context.hide("overwritten", table, name, found, "If it cannot change")
    if others := [name for name in names if context.is_open(table, table.column(name))]:
        found = f"{evidence}. Nothing shows that {_listed(others)} changed with them."
        advice = "List any that can change under ignore. If none can"
        context.note("overwritten", Severity.WARNING, table, others, found, advice)


def _cells(values: pd.Series) -> np.ndarray:
    if values.nunique() > 2 * _BINS:
        values = np.ceil(values.rank(pct=True) * _BINS) if values.dtype.kind == "f" else values.isna()
    return pd.factorize(values, use_na_sentinel=False)[0]


def _tells(cells: np.ndarray, changed: np.ndarray) -> bool:
    """Whether the column's values go with the rows that changed."""
    sizes, n = np.bincount(cells), len(cells)
    if not (variance := changed.var()):
        return False
    between = (np.bincount(cells, changed - changed.mean()) ** 2 / sizes).sum() / variance
    by_chance = len(sizes) + 2 * _STANDARD_ERRORS * np.sqrt(len(sizes))
    return bool(between > max(by_chance, _LEAST_EXPLAINED * n))


def _is_set_by_changes(cells: np.ndarray, has_changed: np.ndarray, changed_later: np.ndarray) -> bool:
    """Whether some value, however rare, is found only in rows that have changed, or only in those that did so later."""
    sizes = np.bincount(cells)
    for changed in (each for each in (has_changed, changed_later) if each.mean() < _NEVER_EMPTY):
        n_changed = np.bincount(cells, changed)
        is_surprising = binom.sf(n_changed - 1, sizes, changed.mean()) < _BY_LUCK
        if (is_surprising & (n_changed >= _NEVER_EMPTY * sizes) & (np.bincount(cells, changed_later) > 0)).any():
            return True
    return False


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_N_NAMED]) + (f" and {len(names) - _N_NAMED} more" if names[_N_NAMED:] else "")
