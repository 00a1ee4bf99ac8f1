"""Guesses links to keys of several columns."""

from collections import defaultdict

from sqlrel.discovery.containment import Containment, rows_found_in
from sqlrel.discovery.names import root
from sqlrel.discovery.survey import Survey, is_view
from sqlrel.schema.tables import Kind, Link, Table, Type

_NEEDED_IF_NAMED = 0.7
_NEEDED = 0.98
_MIN_UNNAMED_VALUES = 20


def guess_composite_links(survey: Survey, database_has_links: bool) -> None:
    parents: dict[str, list[Table]] = defaultdict(list)
    for parent in survey.examined():
        if len(parent.key) > 1 and not is_view(parent):
            parents[_label(survey, parent, parent.key[-1])].append(parent)
    for table in survey.examined():
        if survey.settings(table).links is not None or table.name in survey.declares_links:
            continue
        usable = [column.name for column in table.columns if column.kind not in (Kind.NONE, Kind.TEXT)]
        labels = {_label(survey, table, name): name for name in reversed(usable)}
        options: dict[frozenset[str], list[tuple[bool, Link, Containment]]] = defaultdict(list)
        for parent in (parent for label in sorted(labels) for parent in parents.get(label, ())):
            columns = tuple(labels.get(_label(survey, parent, name), "") for name in parent.key)
            if parent.name == table.name or not all(columns) or len(set(columns)) < len(columns):
                continue
            link = Link(table.name, columns, parent.name, parent.key)
            is_named = survey.names.extends(table.name, parent.name) or any(
                parent.name in survey.names.other_tables_named_by(table.name, name) for name in columns
            )
            # Tables that merely share their key are siblings, such as two kinds of yearly figures.
            is_sibling = set(columns) == set(table.key)
            if not _types_agree(link, table, parent) or (not is_named and (is_sibling or database_has_links)):
                continue
            found = rows_found_in(survey.profile, table, columns, parent, parent.key)
            if found.share >= (_NEEDED_IF_NAMED if is_named else _NEEDED) and (
                is_named or found.n_found >= _MIN_UNNAMED_VALUES
            ):
                options[frozenset(columns)].append((is_named, link, found))
        for rivals in options.values():
            _choose(survey, table, [option for option in rivals if option[0]] or rivals)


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


def _choose(survey: Survey, table: Table, options: list[tuple[bool, Link, Containment]]) -> None:
    _, link, found = options[0]
    if len(options) == 1:
        survey.guess_link(link, f"named as the parts of the key there; {found}")
    else:
        survey.doubt(
            table,
            f"{table.name}({', '.join(link.columns)}) fits {' and '.join(sorted(o[1].to for o in options))} equally "
            "well, so it is not linked. Choose one under links in the schema file.",
        )
