"""Finds identifiers that start anew in each shop or other tenant, and so need its column in their key and links."""

from collections.abc import Iterator

from sqlrel.discovery.containment import rows_found_in
from sqlrel.discovery.decisions import Topic
from sqlrel.discovery.keys import is_named_for_table, may_identify, possible_identifiers
from sqlrel.discovery.stored_times import is_year
from sqlrel.discovery.survey import Survey, is_view
from sqlrel.discovery.versions import referring
from sqlrel.schema.tables import Column, Link, Table, Type

_MAX_TRIED = 5
_MIN_ROWS_EACH = 3  # of a tenant, on average
_NEEDED = 0.9
_MIN_PAIRS = 10


def guess_tenants(survey: Survey) -> set[str]:
    """Returns the tables whose identifiers repeat for this reason."""
    scoped = set()
    for parent in (table for table in survey.examined() if not (is_view(table) or table.versions)):
        for thing in possible_identifiers(survey, parent):
            children = [each for each in referring(survey, parent, thing.name) if _is_open(survey, *each)]
            if not is_named_for_table(survey, parent, thing):
                children = [each for each in children if _may_number_its_own(survey, each[0], parent, thing)]
            tenants = _tenants(survey, parent, thing) if children else []
            for child, column in children:
                if link := _link(survey, parent, thing, tenants, child, column):
                    scoped.add(parent.name)
                    _guess_key(survey, parent.name, link.to_columns)
                    if key := _numbered_within(survey, child, link):
                        scoped.add(child.name)
                        _guess_key(survey, child.name, key)
    return scoped


def possible_tenant(survey: Survey, table: Table, beside: Column) -> tuple[str, str] | None:
    """In a table that is linked to no list of tenants' things, a column within which its own identifier is unique."""
    named = (each for each in possible_identifiers(survey, table) if is_named_for_table(survey, table, each))
    pairs = ((tenant, own) for own in named for tenant in _tenants(survey, table, own))
    return next(((tenant.name, own.name) for tenant, own in pairs if beside not in (tenant, own)), None)


def _is_open(survey: Survey, table: Table, column: Column) -> bool:
    is_linked = any(column.name in link.columns for link in survey.links[table.name])
    return not (is_linked or is_view(table) or table.name in survey.declares_links)


def _may_number_its_own(survey: Survey, child: Table, parent: Table, thing: Column) -> bool:
    """By names alone, which spares a look at tables that only share a year or a reference."""
    own = {each.name for each in possible_identifiers(survey, child)} - set(parent.column_names)
    return bool(own) and not is_year(survey, parent, thing.name)


def _tenants(survey: Survey, table: Table, thing: Column) -> list[Column]:
    """The columns within which a repeating identifier is unique."""
    profile = survey.profile
    if profile.n_unique(table, (thing.name,)) is not None:
        return []
    few = _few_valued(survey, table, thing)
    return [each for each in few if profile.identifies_rows(table, (each.name, thing.name))]


def _link(
    survey: Survey, parent: Table, thing: Column, tenants: list[Column], child: Table, column: Column
) -> Link | None:
    for tenant in tenants:
        for own in _namesakes(survey, child, column, tenant):
            link = Link(child.name, (own.name, column.name), parent.name, (tenant.name, thing.name))
            # Else it may be a table of accounts, with one of each kind for a customer who is listed nowhere.
            if not (is_named_for_table(survey, parent, thing) or _numbered_within(survey, child, link)):
                continue
            found = rows_found_in(survey.profile, child, link.columns, parent, link.to_columns)
            if found.share >= _NEEDED and found.n_found >= _MIN_PAIRS:
                survey.settle(child.name, column.name)
                survey.guess_link(link, f"{thing.name} is unique only within one {tenant.name}; {found}")
                return link
    return None


def _few_valued(survey: Survey, table: Table, beside: Column) -> list[Column]:
    """The columns that could name a tenant: first those that other tables have too, and then the coarsest."""
    columns = [each for each in table.columns if each != beside and may_identify(survey, table, each)]
    elsewhere = {
        name.casefold() for other in survey.examined() if other.name != table.name for name in other.column_names
    }
    columns = [
        c for c in columns if c.type is Type.TEXT or c.name.casefold() in elsewhere or survey.name(table, c.name).marker
    ]
    varieties = survey.profile.varieties(table, columns)
    few = [c for c in columns if 1 < varieties[c.name].n_distinct <= varieties[c.name].n_known / _MIN_ROWS_EACH]
    return sorted(few, key=lambda c: (c.name.casefold() not in elsewhere, varieties[c.name].n_distinct))[:_MAX_TRIED]


def _namesakes(survey: Survey, child: Table, beside: Column, tenant: Column) -> Iterator[Column]:
    """The child's column for the tenant. Under another name only text will do, as small numbers agree by chance."""
    if same := [each for each in child.columns if each.name.casefold() == tenant.name.casefold() and each != beside]:
        yield from (each for each in same if may_identify(survey, child, each))
    elif tenant.type is Type.TEXT:
        yield from (each for each in _few_valued(survey, child, beside) if each.type is Type.TEXT)


def _numbered_within(survey: Survey, table: Table, link: Link) -> tuple[str, str] | None:
    """The link's tenant and the table's own identifier, if that too starts anew in each tenant."""
    profile, tenant = survey.profile, link.columns[0]
    for column in (each for each in possible_identifiers(survey, table) if each.name not in link.columns):
        if profile.n_unique(table, (column.name,)) is None and profile.identifies_rows(table, (tenant, column.name)):
            return tenant, column.name
    return None


def _guess_key(survey: Survey, name: str, columns: tuple[str, ...]) -> None:
    """It replaces a guess at several columns that nothing refers to, as those may be unique by chance."""
    table = survey.tables[name]
    is_guess = any(found.table == name and found.topic is Topic.KEY for found in survey.guessed)
    is_used = any(link.to == name and link.to_columns == table.key for link in survey.schema.links)
    if survey.may_guess_key(name) or (is_guess and len(table.key) > 1 and not is_used):
        survey.guess_key(name, columns, f"{columns[1]} is unique within one {columns[0]}")
    survey.settle(name, columns[1])
