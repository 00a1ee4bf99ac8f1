"""Dates that move when a row changes, and the columns that such a change may have overwritten."""

import re

import numpy as np
import pandas as pd

from sqlrel.checks.clocks import share
from sqlrel.checks.context import Scene, rank_correlation
from sqlrel.discovery.names import words_of
from sqlrel.findings import Severity, setting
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
_LEAST_EXPLAINED = 0.05
_BINS = 8
_N_NAMED = 8


def check_last_changes(scene: Scene, table: Table) -> None:
    for column in scene.other_times(table):
        name = column.name
        if not (is_movable(scene, table, name) and scene.is_ahead(table, name).any()):
            continue
        times, born, words = scene.sample(table).of(name), scene.births(table), " ".join(words_of(name))
        if (times == times[0]).all():
            continue  # one time for all rows, as of a bulk load, tells none apart
        if born is not None and moves(scene.lags(table, name, times), born):
            evidence = f"is never empty and moves on from {table.time}, as the time of a row's last change does"
        elif _CHANGE.search(words) or _LAST.search(words):
            evidence = "is named as the time of a last change"
        else:
            continue
        leave_out_last_change(scene, table, name, evidence, is_of_row=not _LAST.search(words))


def is_movable(scene: Scene, table: Table, name: str) -> bool:
    """Whether the time is open to doubt, or was only hidden for being a number."""
    if table.versions and table.versions.until == name:
        return False
    label = (f"{table.name}.{name}",)
    is_hidden_number = any(found.kind == "numeric_time" and found.columns == label for found in scene.findings)
    return (table.name, name) not in scene.moving and (is_hidden_number or scene.is_open(table, table.column(name)))


def leave_out_last_change(scene: Scene, table: Table, name: str, evidence: str, is_of_row: bool) -> None:
    """A last login or order is not `is_of_row`: it does not say that other columns were overwritten."""
    label = (f"{table.name}.{name}",)
    scene.findings = [found for found in scene.findings if (found.kind, found.columns) != ("numeric_time", label)]
    scene.moving[table.name, name] = is_of_row or bool(_CHANGE.search(" ".join(words_of(name))))
    evidence += ". Even hiding its later values would tell which rows are going to change"
    scene.hide("last_change", table, name, evidence, "If it never changes once it is set")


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


def check_overwritten(scene: Scene, table: Table) -> None:
    """A row that changed after a cutoff shows its new values, and nothing says which those are."""
    sample, born = scene.sample(table), scene.births(table)
    stamps = [name for (owner, name), is_of_row in scene.moving.items() if owner == table.name and is_of_row]
    times = {column.name for column in scene.other_times(table)}
    names = [column.name for column in scene.open_columns(table) if column.name not in {*times, *table.key}]
    if not stamps or not names:
        return
    seen = np.ones(len(sample.values), dtype=bool) if born is None else born <= scene.last_cutoff
    changed = scene.is_ahead(table, stamps[0])[seen]
    if not changed.any():
        return
    suspects = [name for name in names if _tells(sample.values[name][seen], changed)]
    evidence = f"By {stamps[0]}, {share(changed.mean())} of the rows of {table.name} changed after a cutoff"
    if suspects:
        verb, pronoun = ("differs", "it") if len(suspects) == 1 else ("differ", "they")
        found = f"{evidence}, and {_listed(suspects)} {verb} in those rows, so {pronoun} may leak later values."
        fix = setting(table.name, "ignore", suspects)
        advice = f"Unless {pronoun} cannot change (then list {'it' if pronoun == 'it' else 'them'} under trusted)"
        scene.note("overwritten", Severity.LEAK, table, suspects, found, advice, fix)
    if others := [name for name in names if name not in suspects]:
        found = f"{evidence}, so {_listed(others)} may hold later values."
        advice = "List any that can change under ignore. If none can"
        scene.note("overwritten", Severity.WARNING, table, others, found, advice)


def _tells(values: pd.Series, changed: np.ndarray) -> bool:
    """Whether the column's values go with the rows that changed."""
    if values.nunique() > 2 * _BINS:
        is_number = values.dtype.kind == "f"
        values = np.ceil(values.rank(pct=True) * _BINS) if is_number else values.isna()
    cells = pd.factorize(values, use_na_sentinel=False)[0]
    sizes, n = np.bincount(cells), len(cells)
    if not (variance := changed.var()):
        return False
    between = (np.bincount(cells, changed - changed.mean()) ** 2 / sizes).sum() / variance
    by_chance = len(sizes) + 2 * _STANDARD_ERRORS * np.sqrt(len(sizes))
    return bool(between > max(by_chance, _LEAST_EXPLAINED * n))


def _listed(names: list[str]) -> str:
    return ", ".join(names[:_N_NAMED]) + (f" and {len(names) - _N_NAMED} more" if names[_N_NAMED:] else "")
