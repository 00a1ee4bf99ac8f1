"""Guesses a table's key. Being unique is never enough: the columns must also look like identifiers."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations

from sqlrel.discovery.advice import put
from sqlrel.discovery.decisions import Topic
from sqlrel.discovery.markers import learn_marker
from sqlrel.discovery.names import YEARS, Marker, word_set
from sqlrel.discovery.stored_times import may_count_time
from sqlrel.discovery.survey import Survey, is_view
from sqlrel.schema.tables import Column, Kind, Table, Type

_SEQUENCES = word_set(
    "line seq sequence sequential ordinal ordering index idx stint round lap step version period week"
)
_MAX_KEY_PARTS = 3
_MAX_CANDIDATE_PARTS = 5
_MAX_IDENTIFIERS = 2
_MAX_LEADING = 4
_LOWEST_SERIAL = 10_000  # a count from a lower number, but for 0 and 1, may be one of years or ages
_MIN_NUMBERED_ROWS = 20
_MIN_GENERATED_LENGTH = 8  # shorter texts may be codes of something else, and unique by chance
_MIN_EXPECTED_REPEATS = 3


def guess_keys(survey: Survey) -> None:
    referenced = {
        entry.to.casefold()
        for table in survey.examined()
        for entry in survey.settings(table).links or ()
        if entry.to_columns is None
    }
    learn_marker(survey)
    unkeyed = [table for table in survey.examined() if survey.may_guess_key(table.name)]
    for table in unkeyed:
        if found := next(_own_keys(survey, table, _named_for_table(survey, table)), None):
            survey.guess_key(table.name, *found)
    owned = {table.name for table in survey.tables.values() if table.key}
    for table in (table for table in unkeyed if table.name not in owned):
        is_needed = table.name.casefold() in referenced
        # Whoever described a table's links and gave it no key most likely meant that.
        is_described = survey.settings(table).links is not None or table.name in survey.declares_links
        columns, own, found = key_columns(survey, table), _named_for_table(survey, table), None
        if is_needed or not is_described:
            found = next(_other_keys(survey, table, columns, is_needed), None) or shortest_key(survey, table, columns)
        if found:
            survey.guess_key(table.name, *found)
        elif own and not (is_described or table.versions) and _is_spoiled_key(survey, table, own[0]):
            survey.doubt(
                table,
                f"{table.name}.{own[0]} is named like a key, but its values repeat, so nothing can link to it. "
                "Remove the duplicates. If the rows are versions, and COLUMN says when each began, "
                + put(table.name, versions_of=own[0], valid_from="COLUMN"),
                about=(own[0],),
            )


def prefer_referenced_keys(survey: Survey) -> None:
    """A unique column that links point at is a better key than none, or than a loader's own text for each row."""
    referenced = defaultdict(set)
    for link in survey.schema.links:
        referenced[link.to].add(link.to_columns)
    for table in map(survey.tables.__getitem__, referenced):
        [key, *others] = referenced[table.name]
        is_guess = (
            not table.implied_by and survey.settings(table).key is None and not survey.given.table(table.name).key
        )
        if others or key[1:] or key == table.key or table.versions or not is_guess or survey.is_target(table, *key):
            continue
        is_weak = not table.key or (
            not table.key[1:]
            and table.column(*table.key).type is Type.TEXT
            and not survey.names.is_own(table.name, *table.key)
            and not any(link.columns == table.key for link in survey.links[table.name])
        )
        if is_weak and survey.settings(table).links is None and survey.profile.identifies_rows(table, key):
            survey.guess_key(table.name, key, "unique, and other tables refer to it")


def leading_column(survey: Survey, table: Table, after_key: bool = False) -> Column | None:
    """The first column that tells rows apart. One before it may hold the same client or company in every row."""
    columns = [column for column in table.columns[:_MAX_LEADING] if not (after_key and table.key == (column.name,))]
    if survey.settings(table).links is not None or survey.profile.n_rows(table) < _MIN_NUMBERED_ROWS:
        return next(iter(columns), None)
    constants = survey.profile.constants(table, columns)
    return next((column for column in columns if column.name not in constants), None)


def key_columns(survey: Survey, table: Table) -> list[Column]:
    return [column for column in table.columns if not survey.is_target(table, column.name)]


def find_alternates(survey: Survey) -> None:
    """A key that was added to a table, such as a row number, leaves the one that links use in the next column."""
    n_uses = Counter(survey.name(table, name).words for table in survey.examined() for name in table.column_names)
    for table in survey.examined():
        column = next((column for column in table.columns if table.key != (column.name,)), None)
        if len(table.key) != 1 or not column or is_view(table) or not may_identify(survey, table, column):
            continue
        name = survey.name(table, column.name)
        is_worth_trying = name.marker or column.type is Type.TEXT or n_uses[name.words] > 1
        if is_worth_trying and column.kind not in (Kind.NONE, Kind.TEXT) and not survey.is_target(table, column.name):
            n_known = survey.profile.n_unique(table, (column.name,))
            if n_known and 2 * n_known >= survey.profile.n_rows(table):
                survey.alternates[table.name] = column.name


def is_named_for_table(survey: Survey, table: Table, column: Column) -> bool:
    name = survey.name(table, column.name)
    is_own = name.marker is not Marker.NONE and survey.names.is_own(table.name, column.name)
    return is_own or table.name in survey.names.tables_inflecting(name.noun)


def possible_identifiers(survey: Survey, table: Table) -> list[Column]:
    """The columns that may say what a row is about, although they are not its key and lead to no other table."""
    own_key = table.column(table.key[0]) if len(table.key) == 1 else None
    has_own_key = own_key is not None and is_named_for_table(survey, table, own_key)
    if own_key and has_own_key and survey.name(table, own_key.name).stem:
        return []
    links = [link for link in survey.links[table.name] if link.to != table.name]
    n_links = Counter(link.to for link in links)
    guessed = {found.columns for found in survey.guessed if found.table == table.name and found.topic is Topic.LINK}
    # A bare id that was taken for a second link to one table lies among its keys by chance.
    linked = {
        link.columns[0]
        for link in links
        if not link.columns[1:]
        and (link.columns not in guessed or n_links[link.to] == 1 or survey.name(table, link.columns[0]).stem)
    }
    columns = [
        column
        for column in key_columns(survey, table)
        if column != own_key
        and column.name not in linked
        and not column.unit
        and may_identify(survey, table, column)
        and not survey.names.other_tables_named_by(table.name, column.name)
    ]
    named = [column for column in columns if is_named_for_table(survey, table, column)]
    return named[:_MAX_IDENTIFIERS] or ([] if has_own_key else columns[:_MAX_IDENTIFIERS])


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


def is_marked_identifier(survey: Survey, table: Table, column: Column) -> bool:
    return may_identify(survey, table, column) and survey.name(table, column.name).marker is not Marker.NONE


def may_refer(survey: Survey, table: Table, column: Column) -> bool:
    is_real = column.type is Type.REAL and column.kind is None and not survey.name(table, column.name).is_measure
    return column.kind not in (Kind.NONE, Kind.TEXT) and (is_real or may_identify(survey, table, column))


def _named_for_table(survey: Survey, table: Table) -> list[str]:
    own = [
        column.name
        for column in key_columns(survey, table)
        if may_identify(survey, table, column)
        and survey.names.is_own(table.name, column.name)
        and (survey.name(table, column.name).marker is Marker.ID or column == leading_column(survey, table))
    ]
    return sorted(own, key=lambda name: -survey.name(table, name).marker)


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
    profile, leading = survey.profile, leading_column(survey, table)
    for column in (column for column in columns if may_identify(survey, table, column)):
        name, key = survey.name(table, column.name), (column.name,)
        parents = _parents(survey, table, column.name)
        is_own_code = name.marker is Marker.NUMBERING and survey.names.is_own(table.name, column.name) and name.stem
        if not (is_own_code or column == leading):
            continue
        if parents and not is_needed:
            if is_one_to_one(survey, table, column.name, parents[0]):
                yield key, f"unique: at most one row for each of {parents[0]}"
        elif name.marker is not Marker.NONE or is_needed or _looks_generated(survey, table, column):
            if profile.n_rows(table) and profile.identifies_rows(table, key):
                yield key, f"looks like an identifier, and is unique in {profile.n_rows(table):,} rows"
        elif column.type is Type.INTEGER and not _orders_rows(survey, table, column):
            n_rows = profile.n_rows(table)
            is_numbering = n_rows >= _MIN_NUMBERED_ROWS and numbers_rows(survey, table, column.name)
            if is_numbering and _starts_as_a_serial(survey, table, column):
                yield key, f"comes first, and numbers the {n_rows:,} rows without a gap"


def _starts_as_a_serial(survey: Survey, table: Table, column: Column) -> bool:
    low = survey.profile.spread(table, column.name).low
    return low in (0, 1) or (low >= _LOWEST_SERIAL and not may_count_time(survey, table, column))


def _looks_generated(survey: Survey, table: Table, column: Column) -> bool:
    if column.type is not Type.TEXT:
        return False
    texts = survey.profile.text_range(table, column.name)
    return texts.looks_generated and texts.n_known >= _MIN_NUMBERED_ROWS and texts.mean_length >= _MIN_GENERATED_LENGTH


def _parents(survey: Survey, table: Table, column: str) -> list[str]:
    """The tables that a column is named after, but for those in which the same name repeats its values."""
    words = survey.name(table, column).words
    return [
        parent.name
        for parent in map(survey.tables.__getitem__, survey.names.other_tables_named_by(table.name, column))
        if not any(
            survey.name(parent, name).words == words and parent.key != (name,) and repeats(survey, parent, name)
            for name in parent.column_names
        )
    ]


def numbers_rows(survey: Survey, table: Table, name: str) -> bool:
    if table.column(name).type is not Type.INTEGER:
        return False
    spread, n = survey.profile.spread(table, name), survey.profile.n_rows(table)
    return spread.width == n and survey.profile.identifies_rows(table, (name,))


def _orders_rows(survey: Survey, table: Table, column: Column) -> bool:
    words = set(survey.name(table, column.name).words)
    return bool(words & (YEARS | _SEQUENCES | {"day", "month", "date", "time", "timestamp"}) - {"index", "idx"})


def shortest_key(survey: Survey, table: Table, columns: list[Column]) -> tuple[tuple[str, ...], str] | None:
    """References to other rows, with perhaps a line number or a date."""
    references, counters = [], []
    times: dict[bool, str] = {}  # the first date, and the first year
    linked = {name for link in survey.links[table.name] for name in link.columns}
    for column in columns:
        name = survey.name(table, column.name)
        if column.type.is_moment or (column.type is Type.INTEGER and YEARS.intersection(name.words)):
            times.setdefault(column.type.is_moment, column.name)
        elif not may_identify(survey, table, column):
            continue
        elif _SEQUENCES.intersection(name.words):
            counters.append(column.name)
        elif name.marker or column.name in linked or _is_named_after_a_table(survey, table, column.name):
            references.append(column.name)
    references.sort(key=lambda name: not survey.names.is_own(table.name, name))
    # The first unique combination wins, and two references are more often unique by chance than one and a counter.
    n_references = _MAX_CANDIDATE_PARTS - len(counters[:2]) - bool(times)
    parts = [*references[:1], *counters[:2], *references[1:n_references], *times.values()]
    n_rows = survey.profile.n_rows(table)
    if not references or len(parts) < 2 or n_rows < 2 or survey.profile.n_unique(table, tuple(parts)) is None:
        return None
    if _is_enough(survey, table, references[0]):
        return (references[0],), f"looks like an identifier, and is unique in {n_rows:,} rows"
    for size in range(2, _MAX_KEY_PARTS + 1):
        for chosen in combinations(parts, size):
            key = tuple(name for name in table.column_names if name in chosen)
            if set(key) & set(references) and survey.profile.identifies_rows(table, key):
                return key, f"together unique in {n_rows:,} rows"
    return None


def _is_named_after_a_table(survey: Survey, table: Table, column: str) -> bool:
    return not survey.name(table, column).is_plural and bool(survey.names.other_tables_named_by(table.name, column))


def _is_enough(survey: Survey, table: Table, column: str) -> bool:
    """Whether a reference is a key by itself, and not just unique by chance in a few rows."""
    if not survey.profile.identifies_rows(table, (column,)):
        return False
    linked = [link.to for link in survey.links[table.name] if link.columns == (column,)]
    parents = linked or _parents(survey, table, column)
    return not parents or is_one_to_one(survey, table, column, parents[0])
