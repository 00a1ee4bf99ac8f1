"""Finds columns that only number the rows. Such a number tells how the table was sorted, perhaps by the outcome."""

import re
from collections.abc import Iterator

import numpy as np

from sqlrel.discovery.stored_times import may_count_time
from sqlrel.discovery.survey import Survey
from sqlrel.schema.tables import Column, Table

_LOOKED_AT = 500  # rows
_MIN_ROWS = 30
_NEARLY_ALL = 0.95
_EVEN_STEPS = 2.2  # the ninth decile of the steps over their median; for a sorted measurement it is 3.3 or more
_UNNAMED = re.compile(r"column_1|Unnamed: 0(\.\d+)?|__index_level_0__|_c0")  # what readers call an index with no header


def serials(survey: Survey, table: Table, columns: list[Column]) -> Iterator[tuple[Column, str]]:
    """Each of these columns that is one, with the evidence."""
    profile = survey.profile
    numbers = [each for each in columns if each.type.is_number and not survey.name(table, each.name).is_measure]
    unique = {}
    for column, values in zip(numbers, profile.first_numbers(table, numbers, _LOOKED_AT), strict=True):
        if len(values) < _MIN_ROWS or (values % 1).any():
            continue
        if _is_unnamed_index(survey, table, column):
            yield column, "has no name, and counts rows as the index of a frame does"
        elif len(np.unique(values)) >= _NEARLY_ALL * len(values):
            unique[column] = values
    orders = {column: "the stored order" for column, values in unique.items() if _counts_on(values)}
    if len(table.key) == 1:
        others = [column for column in unique if column not in orders]
        by_key = zip(others, profile.first_numbers(table, others, _LOOKED_AT, table.key), strict=True)
        orders |= {column: table.key[0] for column, values in by_key if _counts_on(values)}
    timeless = [column for column in orders if not may_count_time(survey, table, column)]
    for name, variety in profile.varieties(table, timeless).items():
        if variety.n_distinct >= _NEARLY_ALL * variety.n_known:
            yield table.column(name), f"only numbers the rows: it follows {orders[table.column(name)]} in even steps"


def _counts_on(values: np.ndarray) -> bool:
    """A table that is sorted by a measurement has it in order too, but in uneven steps and with ties."""
    if len(values) < _MIN_ROWS:
        return False
    steps = np.diff(values)
    steps *= np.sign(np.median(steps))
    if np.mean(steps > 0) < _NEARLY_ALL:
        return False
    n_ties, n_adjacent = np.sum(steps == 0), np.sum(steps == 1)
    avoids_ties = n_adjacent >= _MIN_ROWS and 10 * n_ties <= n_adjacent  # chance gives a tie for every two of these
    return bool(avoids_ties or np.quantile(steps, 0.9) <= _EVEN_STEPS * np.median(steps))


def _is_unnamed_index(survey: Survey, table: Table, column: Column) -> bool:
    """It keeps an earlier order of the rows, whatever was done to them since: sorting, filtering or stacking."""
    has_no_header = {"column_2", "_c1"}.intersection(table.column_names)
    if has_no_header or not _UNNAMED.fullmatch(column.name):
        return False
    variety = survey.profile.varieties(table, [column])[column.name]
    return variety.n_distinct >= max(_MIN_ROWS, variety.n_known / 10)
