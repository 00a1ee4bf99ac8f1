"""Finds the entities that no table lists, and that a column shared by several tables implies."""

from collections import defaultdict
from collections.abc import Iterator

from sqlrel.discovery.containment import overlap
from sqlrel.discovery.decisions import Decision, Topic
from sqlrel.discovery.keys import is_marked_identifier, leading_column, may_identify
from sqlrel.discovery.names import GENERIC
from sqlrel.discovery.stored_times import may_count_time
from sqlrel.discovery.survey import Survey, is_view
from sqlrel.schema.computed import free_name, with_entity
from sqlrel.schema.merge import holders_of
from sqlrel.schema.tables import Column, Kind, Table, Type

_MIN_ENTITIES = 20  # fewer values are a code, such as a status
_MIN_SHARED = 0.5
_MAX_COMPARED = 8  # columns under different names

_Holder = tuple[Table, Column]


def guess_implied_entities(survey: Survey, database_has_links: bool) -> None:
    """Tables that share an identifier and its values, with no table for it, share an entity."""
    joined, is_described = _joined(survey), database_has_links or survey.file_has_links
    alike = defaultdict(list)
    for table in (each for each in survey.examined() if not is_view(each)):
        for column in (each for each in table.columns if may_identify(survey, table, each)):
            alike[column.name.casefold()].append((table, column))
    shared = [each for each in alike.values() if each[1:] and not any(_is_spoken_for(survey, *p, joined) for p in each)]
    for holders in (each for each in shared if is_marked_identifier(survey, *each[0])):
        has_stem = survey.name(holders[0][0], holders[0][1].name).stem
        if has_stem and (not is_described or _are_apart(survey.groups(), holders)):
            _imply_if_shared(survey, holders)
    # Where no name marks an identifier, a shared column is trusted only to join tables that nothing else joins.
    groups = survey.groups()
    if database_has_links or len({groups[table.name] for table in survey.examined() if not is_view(table)}) < 2:
        return
    for holders in _unmarked(survey, [each for each in shared if _are_apart(groups, each)]):
        if _are_apart(groups, holders) and _imply_if_shared(survey, holders):
            groups = survey.groups()
    for holders in _spelled_alike(survey, groups):
        if _are_apart(groups, holders) and _imply_if_shared(survey, holders):
            groups = survey.groups()


def _joined(survey: Survey) -> set[tuple[str, str]]:
    ends = (end for link in survey.schema.links for end in ((link.table, link.columns), (link.to, link.to_columns)))
    return {(table, name) for table, names in ends for name in names}


def _are_apart(groups: dict[str, str], holders: list[_Holder]) -> bool:
    return len({groups[table.name] for table, _ in holders}) > 1


def _is_spoken_for(survey: Survey, table: Table, column: Column, joined: set[tuple[str, str]]) -> bool:
    is_described = survey.settings(table).links is not None or column.kind not in (None, Kind.CATEGORY)
    has_a_table = bool(survey.names.other_tables_named_by(table.name, column.name))
    return is_described or has_a_table or (table.name, column.name) in joined or survey.is_target(table, column.name)


def _unmarked(survey: Survey, shared: list[list[_Holder]]) -> list[list[_Holder]]:
    """The columns of one name that stand or are spelled as identifiers are, the most varied first."""

    def n_values(holders: list[_Holder]) -> int:
        return max(survey.profile.varieties(table, [column])[column.name].n_distinct for table, column in holders)

    plain = [each for each in shared if not is_marked_identifier(survey, *each[0])]
    likely = [each for each in plain if _may_be_identifiers(survey, each)]
    return sorted(likely, key=lambda holders: (-len(holders), -n_values(holders)))


def _may_be_identifiers(survey: Survey, holders: list[_Holder]) -> bool:
    table, column = holders[0]
    if any(survey.is_looked_at(each) for each, _ in holders) or GENERIC.issuperset(
        survey.name(table, column.name).words
    ):
        return False
    if column.type is Type.TEXT and survey.profile.text_range(table, column.name).looks_generated:
        return True
    leads = any(leading_column(survey, each, after_key=True) == held for each, held in holders)
    return leads and (column.type is Type.TEXT or not may_count_time(survey, table, column))


def _spelled_alike(survey: Survey, groups: dict[str, str]) -> Iterator[list[_Holder]]:
    """Columns of generated texts that have the same values under different names."""
    joined, by_length = _joined(survey), defaultdict(list)
    for table in (each for each in survey.examined() if not (is_view(each) or survey.is_looked_at(each))):
        texts = [c for c in table.columns if c.type is Type.TEXT and not _is_spoken_for(survey, table, c, joined)]
        for name, found in survey.profile.text_ranges(table, texts).items():
            if found.looks_generated and found.n_known >= _MIN_ENTITIES and table.key != (name,):
                by_length[round(found.mean_length)].append((table, table.column(name)))
    for alike in (each for each in by_length.values() if _are_apart(groups, each) and len(each) <= _MAX_COMPARED):
        while alike[1:]:
            first, *others = alike
            same = [each for each in others if each[0] is not first[0] and _share_values(survey, first, each)]
            alike = [each for each in others if each not in same]
            yield [first, *same]


def _share_values(survey: Survey, one: _Holder, other: _Holder) -> bool:
    m, n, n_both = overlap(survey.profile, one, other)
    return n_both >= max(_MIN_ENTITIES, _MIN_SHARED * min(m, n))


def _imply_if_shared(survey: Survey, places: list[_Holder]) -> bool:
    holders, key = [(table.name, column.name) for table, column in places], places[0][1].name
    largest = max(places, key=lambda place: survey.profile.n_rows(place[0]))
    if not all(_share_values(survey, largest, other) for other in places if other is not largest):
        return False
    repeats = not all(survey.profile.n_unique(table, (column.name,)) for table, column in places)
    if not repeats or not set(holders_of(survey.schema, key)) <= set(holders):
        return False
    name = free_name("_".join(survey.name(places[0][0], key).stem) or key, [*survey.tables, *survey.given.left_out])
    survey.adopt(with_entity(survey.schema, name, key, holders))
    evidence = f"no table lists it, and {' and '.join(table for table, _ in holders)} share its values"
    survey.guessed.append(Decision(name, Topic.KEY, (key,), True, evidence))
    survey.guessed += [Decision.of_link(link, True, evidence) for link in survey.schema.links if link.to == name]
    return True
