"""Chooses the columns worth trying as links."""

import sys

from sqlrel.discovery.candidates import Fit, LinkProposals
from sqlrel.discovery.containment import Place
from sqlrel.discovery.hierarchies import guess_hierarchies
from sqlrel.discovery.keys import find_alternates, may_refer, repeats
from sqlrel.discovery.link_choice import MIN_RANGE_COVERED, LinkChooser
from sqlrel.discovery.names import DIRECTIONS, Marker, Name
from sqlrel.discovery.polymorphic_links import guess_polymorphic_links
from sqlrel.discovery.survey import Survey
from sqlrel.schema.tables import Column, Link, Table, Type


def guess_links(survey: Survey, database_has_links: bool) -> None:
    tables = [table for table in survey.examined() if survey.settings(table).links is None]
    if not tables:
        return
    if not database_has_links:
        find_alternates(survey)
    polymorphic = {table.name: guess_polymorphic_links(survey, table, database_has_links) for table in tables}
    candidates = LinkProposals(survey, not database_has_links)
    proposed: dict[Place, dict[Place, Fit]] = {}
    by_values: dict[Place, float] = {}
    for table in tables:
        linked = {name for link in survey.links[table.name] for name in link.columns} | polymorphic[table.name]
        wordy = set() if database_has_links or candidates.has_texts else _without_numbers(survey, table)
        for column in table.columns:
            if column.name in linked or not may_refer(survey, table, column):
                continue
            fits = _proposals(survey, candidates, table, column.name)
            if database_has_links:
                is_id = survey.name(table, column.name).marker is Marker.ID
                fits = {target: fit for target, fit in fits.items() if fit is Fit.TABLE and is_id}
            if fits and table.name in survey.declares_links:
                parent, key = min(fits)
                survey.offer_link(
                    Link(table.name, (column.name,), parent, (key,)),
                    f"{table.name}.{column.name} is named after {parent}, but is not among the links that its table "
                    "declares, so it is not followed. If it is one",
                )
                continue
            is_spoken_for = Fit.TABLE in fits.values() and column.type is not Type.TEXT
            if not (database_has_links or is_spoken_for or column.name in wordy) and _may_refer_namelessly(
                survey, table, column
            ):
                if _is_row_number(survey, table, column):
                    fits = dict.fromkeys(candidates.extended_by(table), Fit.NONE) | fits
                else:
                    by_values[table.name, column.name] = _reach(survey, table, column)
            if fits or (table.name, column.name) in by_values:
                proposed[table.name, column.name] = fits
    if proposed and candidates.targets():
        LinkChooser(survey, candidates, proposed, by_values).decide_all()
    for table in tables:
        if not (database_has_links or survey.is_looked_at(table)):
            guess_hierarchies(survey, survey.tables[table.name])


def _without_numbers(survey: Survey, table: Table) -> set[str]:
    """The columns of text whose values all start with a letter, and so cannot refer to a key of numbers."""
    texts = [] if survey.is_looked_at(table) else [column for column in table.columns if column.type is Type.TEXT]
    return {name for name, found in survey.profile.text_ranges(table, texts).items() if found.first[:1].isalpha()}


def _may_refer_namelessly(survey: Survey, table: Table, column: Column) -> bool:
    if survey.is_looked_at(table):
        return False
    name = survey.name(table, column.name)
    if survey.names.is_own(table.name, column.name) and name.stem and name.marker:
        return False
    return column.type is Type.TEXT or name.marker is not Marker.NONE or not DIRECTIONS.isdisjoint(name.words[:1])


def _is_row_number(survey: Survey, table: Table, column: Column) -> bool:
    """Such a key lies within that of every longer table."""
    if not survey.is_key(table.name, column.name) or column.type is Type.TEXT:
        return False
    spread = survey.profile.spread(table, column.name)
    return spread.n_known >= 0.9 * spread.width


def _reach(survey: Survey, table: Table, column: Column) -> float:
    """The widest range of keys that the column could be said to spread over."""
    if column.type is Type.TEXT:
        return sys.float_info.max
    return min(survey.profile.spread(table, column.name).width / MIN_RANGE_COVERED, sys.float_info.max)


def _names_versions(survey: Survey, name: Name, parent: Table) -> bool:
    """Whether it names the thing that the parent's rows are versions of, and so not one of those rows."""
    return parent.versions is not None and any(
        survey.name(parent, each).words == name.words for each in parent.versions.of
    )


def _proposals(survey: Survey, candidates: LinkProposals, table: Table, column: str) -> dict[Place, Fit]:
    fits = {
        target: fit
        for target, fit in candidates.of(table, column).items()
        if not _names_versions(survey, survey.name(table, column), survey.tables[target[0]])
    }
    if survey.name(table, column).words == ("id",) and len(table.key) != 1 and repeats(survey, table, column):
        return {target: Fit.HINT for target in candidates.bare_ids() if target[0] != table.name}
    if survey.names.is_own(table.name, column):  # it refers elsewhere only if it is named after that table too
        return {target: fit for target, fit in fits.items() if fit >= Fit.KEY and target[0] != table.name}
    if table.key == (column,):
        return {target: fit for target, fit in fits.items() if fit >= Fit.PART and target[0] != table.name}
    return fits
