"""Guesses a table's key. Being unique is never enough: the columns must also look like identifiers."""

from collections.abc import Iterator
from itertools import combinations

from sqlrel.discovery.names import YEARS, Marker, word_set
from sqlrel.discovery.survey import Survey
from sqlrel.schema.tables import Column, Kind, Table, Type

_SEQUENCES = word_set(
    "line seq sequence sequential ordinal ordering index idx stint round lap step version period week"
)
_MAX_KEY_PARTS = 3
_MAX_CANDIDATE_PARTS = 5
_MIN_NUMBERED_ROWS = 20
_MIN_EXPECTED_REPEATS = 3


def guess_keys(survey: Survey) -> None:
    referenced = {
        entry.to.casefold()
        for table in survey.examined()
        for entry in survey.settings(table).links or ()
        if entry.to_columns is None
    }
    for table in survey.examined():
        if not survey.may_guess_key(table.name):
            continue
        is_needed = table.name.casefold() in referenced
        # Whoever described a table's links and gave it no key most likely meant that.
        is_described = survey.settings(table).links is not None or table.name in survey.declares_links
        columns = [column for column in table.columns if not survey.is_target(table, column.name)]
        own = _named_for_table(survey, table, columns)
        found = next(_own_keys(survey, table, own), None)
        if found is None and (is_needed or not is_described):
            found = next(_other_keys(survey, table, columns, is_needed), None) or _composite_key(survey, table, columns)
        if found:
            survey.guess_key(table.name, *found)
        elif own and not is_described and _is_spoiled_key(survey, table, own[0]):
            survey.doubt(
                table,
                f"{table.name}.{own[0]} is named like a key, but its values repeat, so nothing can link to it. "
                "Remove the duplicates, or set key in the schema file.",
            )


def _is_spoiled_key(survey: Survey, table: Table, column: str) -> bool:
    return survey.name(table, column).marker is Marker.ID and not repeats(survey, table, column)


def repeats(survey: Survey, table: Table, column: str) -> bool:
    return survey.profile.varieties(table, [table.column(column)])[column].repeats


def is_one_to_one(survey: Survey, table: Table, column: str, parent: str) -> bool:
    """Whether a reference is unique, in so many rows that chance would have repeated it."""
    n, n_parents = survey.profile.n_rows(table), survey.profile.n_rows(survey.tables[parent])
    is_no_accident = n == n_parents or n * n >= 2 * _MIN_EXPECTED_REPEATS * n_parents
    return is_no_accident and not survey.is_target(table, column) and survey.profile.identifies_rows(table, (column,))


def may_identify(survey: Survey, table: Table, column: Column) -> bool:
    """Whether the column could be a key or a link at all. Frames store whole numbers with gaps as reals."""
    name = survey.name(table, column.name)
    if column.kind is Kind.NUMBER or name.is_measure:
        return False
    return column.type in (Type.INTEGER, Type.TEXT) or (column.type is Type.REAL and name.marker is not Marker.NONE)


def _named_for_table(survey: Survey, table: Table, columns: list[Column]) -> list[str]:
    own = [
        column.name
        for column in columns
        if may_identify(survey, table, column)
        and survey.names.is_own(table.name, column.name)
        and (survey.name(table, column.name).marker is Marker.ID or _leads(table, column))
    ]
    return sorted(own, key=lambda name: -survey.name(table, name).marker)


def _leads(table: Table, column: Column) -> bool:
    return column.name == table.columns[0].name


def _own_keys(survey: Survey, table: Table, own: list[str]) -> Iterator[tuple[tuple[str, ...], str]]:
    for name in own:
        is_plain = survey.name(table, name).marker is Marker.NONE
        if is_plain and table.column(name).type is not Type.TEXT:
            continue  # rating in ratings is a measurement
        n_known = survey.profile.n_unique(table, (name,))
        if n_known is not None and 2 * n_known >= survey.profile.n_rows(table):
            yield (name,), f"named as the table's identifier, and unique in {n_known:,} rows"


def _other_keys(
    survey: Survey, table: Table, columns: list[Column], is_needed: bool
) -> Iterator[tuple[tuple[str, ...], str]]:
    """An identifier by another name, the key of the table that this one extends, or a row number."""
    profile = survey.profile
    for column in (column for column in columns if may_identify(survey, table, column)):
        name, key = survey.name(table, column.name), (column.name,)
        parents = survey.names.other_tables_named_by(table.name, column.name)
        is_own_code = name.marker is Marker.NUMBERING and survey.names.is_own(table.name, column.name) and name.stem
        if not (_leads(table, column) or is_own_code):
            continue
        if parents and not is_needed:
            if is_one_to_one(survey, table, column.name, parents[0]):
                yield key, f"unique: at most one row for each of {parents[0]}"
        elif name.marker is not Marker.NONE or is_needed:
            if profile.n_rows(table) and profile.identifies_rows(table, key):
                yield key, f"looks like an identifier, and is unique in {profile.n_rows(table):,} rows"
        elif column.type is Type.INTEGER and not _orders_rows(survey, table, column) and _numbers_rows(survey, table):
            yield key, f"comes first, and numbers the {profile.n_rows(table):,} rows without a gap"


def _numbers_rows(survey: Survey, table: Table) -> bool:
    name, n = table.columns[0].name, survey.profile.n_rows(table)
    if n < _MIN_NUMBERED_ROWS:
        return False
    spread = survey.profile.spread(table, name)
    return spread.low in (0, 1) and spread.width == n and survey.profile.identifies_rows(table, (name,))


def _orders_rows(survey: Survey, table: Table, column: Column) -> bool:
    words = set(survey.name(table, column.name).words)
    return bool(words & (YEARS | _SEQUENCES | {"day", "month", "date", "time", "timestamp"}) - {"index", "idx"})


def _composite_key(survey: Survey, table: Table, columns: list[Column]) -> tuple[tuple[str, ...], str] | None:
    """References to other rows, with perhaps a line number or a date."""
    references, counters, times = [], [], []
    for column in columns:
        name = survey.name(table, column.name)
        if column.type.is_moment or (column.type is Type.INTEGER and YEARS.intersection(name.words)):
            times.append(column.name)
        elif not may_identify(survey, table, column):
            continue
        elif _SEQUENCES.intersection(name.words):
            counters.append(column.name)
        elif name.marker or (not name.is_plural and survey.names.other_tables_named_by(table.name, column.name)):
            references.append(column.name)
    references.sort(key=lambda name: not survey.names.is_own(table.name, name))
    # The first unique combination wins, and two references are more often unique by chance than one and a counter.
    others = [*counters[:2], *times[:1]]
    parts = [*references[:1], *counters[:2], *references[1 : _MAX_CANDIDATE_PARTS - len(others)], *times[:1]]
    if not references or len(parts) < 2 or survey.profile.n_rows(table) < 2:
        return None
    if survey.profile.n_unique(table, tuple(parts)) is None:
        return None
    for size in range(2, _MAX_KEY_PARTS + 1):
        for chosen in combinations(parts, size):
            key = tuple(name for name in table.column_names if name in chosen)
            if set(key) & set(references) and survey.profile.identifies_rows(table, key):
                return key, f"together unique in {survey.profile.n_rows(table):,} rows"
    return None
