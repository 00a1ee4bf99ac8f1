"""The sources of candidates that a schema offers. No row is read."""

from collections.abc import Iterator

from sqlrel.language.paths import can_match, end_of, is_to_one, next_steps
from sqlrel.language.terms import Field, Path, Step
from sqlrel.models.ranking import TARGET_ROWS, CandidateSource, SourceKind
from sqlrel.ranking.choosing import SIZES
from sqlrel.ranking.words import source_name
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind
from sqlrel.sql.labels.lists import items_of, rows_part
from sqlrel.sql.labels.questions import target_of
from sqlrel.sql.labels.references import dated_by
from sqlrel.sql.ranking.problems import item_problem

_MAX_STEPS = 3
_MOST_PATHS, _MOST_GROUPS = 6, 6


def offered_sources(problem: Problem) -> list[CandidateSource]:
    """Each at its largest size. The first is plain popularity."""
    items, paths = items_of(problem), own_paths(problem)
    found: list[tuple[SourceKind, tuple[Path, ...], Field | None]] = [(SourceKind.POPULAR, (), None)]
    found += [(SourceKind.OWN, (path,), None) for path in paths if path or not problem.question.new_only]
    found += [(SourceKind.TOGETHER, (), None)]
    found += [(SourceKind.POPULAR, (), group) for group in _groups(problem)]
    if items.have_rows:
        found += [(SourceKind.NEWEST, (), None)] * bool(items.table.time)
        found += [(SourceKind.ALIKE, paths, group) for group in _groups(item_problem(problem))]
    return [
        CandidateSource(kind, source_name(problem, kind, some, group), SIZES[-1], some, group)
        for kind, some, group in found
    ]


def own_paths(problem: Problem) -> tuple[Path, ...]:
    """The target's rows, and then the other ways down to dated rows that name an item, the shortest first."""
    items, start = items_of(problem), _to_entity(problem)
    level: list[Path] = [()]
    found: list[Path] = [TARGET_ROWS]
    for _ in range(max(_MAX_STEPS, len(items.path))):
        level = [
            (*path, step)
            for path in level
            for step in next_steps(problem, start + path)
            if _leads_on(problem, path, step)
        ]
        arrived = [path for path in level if path[-1].target == items.table.name]
        level = [path for path in level if path not in arrived]
        # Without its FILTER the target's path is another source, as views are beside purchases.
        new = [path for path in arrived if path != items.path or target_of(problem).summaries[0].condition]
        new = [path for path in new if _is_in_time(problem, path)]
        if len(found) + len(new) > _MOST_PATHS:  # only names could choose among equally long paths
            break
        found += new
    return tuple(found)


def _leads_on(problem: Problem, path: Path, step: Step) -> bool:
    """Down to the entity's own rows, and then up to what they reference."""
    if step.up:
        return not all(is_to_one(problem, each) for each in path) and step.link != path[-1].link
    return not any(each.up for each in path)


def _is_in_time(problem: Problem, path: Path) -> bool:
    """Undated rows could have been added after the cutoff, unless the user has said that they never change."""
    if all(is_to_one(problem, step) for step in path):
        return False
    rows = rows_part(problem, path)
    table = problem.schema.table(rows[-1].target)
    return not table.uncounted and (bool(dated_by(problem, rows)) or table.static)


def _to_entity(problem: Problem) -> Path:
    assert problem.entity_link
    return (Step(problem.entity_link, True),)


def _groups(problem: Problem) -> list[Field]:
    """The parents and categories of a problem's entities, and then those of their parents."""
    start, found = _to_entity(problem), list[Field]()
    parents = [(step,) for step in next_steps(problem, start) if step.up and step.source != step.target]
    for ways in ([()], parents):
        tier = [each for via in ways for each in _keys_at(problem, start, via)]
        if len(found) + len(tier) > _MOST_GROUPS:
            tier = [each for each in tier if _is_link(problem, start, each)]
        found += tier * (len(found) + len(tier) <= _MOST_GROUPS)
    return found


def _keys_at(problem: Problem, start: Path, via: Path) -> Iterator[Field]:
    table = end_of(problem, start + via)
    for column in (each for each in table.columns if (each.name,) != table.key and each.name != table.time):
        field = Field(column.name, via)
        if (column.kind is Kind.CATEGORY or _is_link(problem, start, field)) and can_match(
            problem, problem.entities.name, field
        ):
            yield field


def _is_link(problem: Problem, start: Path, field: Field) -> bool:
    return any(
        link.columns == (field.column,) for link in problem.schema.links_from(end_of(problem, start + field.via).name)
    )
