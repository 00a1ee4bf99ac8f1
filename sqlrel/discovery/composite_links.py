"""Guesses links to keys of several columns."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from sqlrel.discovery.containment import Containment, rows_found_in
from sqlrel.discovery.keys import key_columns, numbers_rows, shortest_key
from sqlrel.discovery.names import YEARS, root
from sqlrel.discovery.survey import Survey, is_view
from sqlrel.schema.tables import Kind, Link, Table, Type

_NEEDED_IF_NAMED = 0.7
_NEEDED = 0.98
_MIN_UNNAMED_NUMBERS = 20
_MIN_UNNAMED_TEXTS = 5

_Key = tuple[str, ...]


@dataclass(frozen=True)
class _Option:
    link: Link
    found: Containment
    is_named: bool
    is_twin: bool  # the two tables describe the same things, row for row


def guess_composite_links(survey: Survey, database_has_links: bool) -> None:
    tables = [t for t in survey.examined() if survey.settings(t).links is None and t.name not in survey.declares_links]
    if not tables:
        return
    for table in tables:  # a link shows a column to be a reference, whatever its name
        is_open = survey.may_guess_key(table.name) and survey.links[table.name]
        if is_open and (found := shortest_key(survey, table, key_columns(survey, table))):
            survey.guess_key(table.name, *found)
    n_uses = Counter(_label(survey, table, name) for table in survey.examined() for name in table.column_names)
    parents: dict[str, list[tuple[Table, _Key]]] = defaultdict(list)  # under the rarest name in the key
    for parent, key in _composite_keys(survey, database_has_links, n_uses):
        parents[min((_label(survey, parent, name) for name in key), key=n_uses.__getitem__)].append((parent, key))
    options: dict[tuple[str, frozenset[str]], list[_Option]] = defaultdict(list)
    for table in (survey.tables[table.name] for table in tables):
        usable = [column.name for column in table.columns if column.kind not in (Kind.NONE, Kind.TEXT)]
        labels = {_label(survey, table, name): name for name in reversed(usable)}
        for parent, key in (each for label in sorted(labels) for each in parents.get(label, ())):
            columns = tuple(labels.get(_label(survey, parent, name), "") for name in key)
            if parent.name == table.name or not all(columns) or len(set(columns)) < len(columns):
                continue
            if option := _option(survey, Link(table.name, columns, parent.name, key), database_has_links):
                options[table.name, frozenset(columns)].append(option)
    extensions = {option.link.table for rivals in options.values() for option in rivals if option.is_twin}
    for rivals in options.values():
        best = max((option.is_named, option.link.to not in extensions) for option in rivals)
        _choose(survey, [option for option in rivals if (option.is_named, option.link.to not in extensions) == best])


def _composite_keys(survey: Survey, database_has_links: bool, n_uses: Counter[str]) -> Iterator[tuple[Table, _Key]]:
    """Also those of tables whose key is a row number or a bare id that nothing refers to."""
    referenced = {link.to for links in survey.links.values() for link in links} | survey.alternates.keys()
    for table in (table for table in survey.examined() if not is_view(table)):
        if len(table.key) > 1:
            yield table, table.key
        elif table.key and not database_has_links and table.name not in referenced:
            others = [column for column in key_columns(survey, table) if column.name not in table.key]
            shared = [column for column in others if n_uses[_label(survey, table, column.name)] > 1]
            is_added = shared[1:] and (
                not survey.name(table, *table.key).stem or numbers_rows(survey, table, *table.key)
            )
            found = is_added and shortest_key(survey, table, shared)
            if found and len(found[0]) > 1:
                yield table, found[0]


def _option(survey: Survey, link: Link, database_has_links: bool) -> _Option | None:
    table, parent, profile = survey.tables[link.table], survey.tables[link.to], survey.profile
    is_named = survey.names.extends(table.name, parent.name) or any(
        parent.name in survey.names.other_tables_named_by(table.name, name) for name in link.columns
    )
    if not _types_agree(link, table, parent) or (database_has_links and not is_named):
        return None
    is_twin = not is_named and profile.identifies_rows(table, link.columns)
    if is_twin and not _may_extend(survey, table, parent, link.columns):
        return None
    found = rows_found_in(profile, table, link.columns, parent, link.to_columns)
    has_text = any(table.column(name).type is Type.TEXT for name in link.columns)
    is_enough = found.n_found >= (_MIN_UNNAMED_TEXTS if has_text else _MIN_UNNAMED_NUMBERS)
    is_convincing = found.share >= _NEEDED_IF_NAMED if is_named else found.share >= _NEEDED and is_enough
    return _Option(link, found, is_named, is_twin) if is_convincing else None


def _may_extend(survey: Survey, table: Table, parent: Table, key: _Key) -> bool:
    """Tables that merely share their key are siblings, such as two kinds of yearly figures."""
    is_dated = any(table.column(n).type.is_moment or YEARS.intersection(survey.name(table, n).words) for n in key)
    is_narrower = (len(table.columns), parent.name) < (len(parent.columns), table.name)
    return is_narrower and not is_dated and survey.profile.n_rows(table) == survey.profile.n_rows(parent)


def _label(survey: Survey, table: Table, column: str) -> str:
    """A column's name as another table would spell it: id in orders is order_id."""
    name = survey.name(table, column)
    stem = name.stem or survey.names.table_words(table.name)
    if name.marker and (called := survey.names.tables_called(root(stem))):
        stem = survey.names.table_words(called[0])
    return f"{root(stem)} id" if name.marker else root(name.words)


def _types_agree(link: Link, table: Table, parent: Table) -> bool:
    pairs = [{table.column(a).type, parent.column(b).type} for a, b in zip(link.columns, link.to_columns, strict=True)]
    return all(len(pair) == 1 or pair <= {Type.INTEGER, Type.REAL, Type.TEXT} for pair in pairs)


def _choose(survey: Survey, options: list[_Option]) -> None:
    link = options[0].link
    if len(options) == 1:
        survey.guess_link(link, f"named as the parts of the key there; {options[0].found}")
    else:
        parents = sorted(option.link.to for option in options)
        survey.offer_link(
            min(option.link for option in options),
            f"{link.table}({', '.join(link.columns)}) fits {' and '.join(parents)} equally well, so it is not linked. "
            "To choose one",
        )
