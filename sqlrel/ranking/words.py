"""What the sources of candidates are called, and what each says of an item."""

from collections.abc import Mapping

from sqlrel.language.terms import Field, Path
from sqlrel.models.ranking import CandidateSource, SourceKind
from sqlrel.schema.problem import Problem
from sqlrel.sql.labels.lists import items_of, rows_part
from sqlrel.sql.labels.references import dated_by
from sqlrel.sql.ranking.problems import AGE, COUNT, RANK, SCORE
from sqlrel.wording.nouns import role_of, row_of, rows_of, stands_for
from sqlrel.wording.quantities import describe_length


def source_name(problem: Problem, kind: SourceKind, paths: tuple[Path, ...], group: Field | None) -> str:
    if group:
        return f"{'popularity by' if kind is SourceKind.POPULAR else 'shared'} {_group(group)}"
    if kind is SourceKind.OWN:
        return f"own {_rows(problem, paths[0])}" if paths[0] else "own items"
    return {SourceKind.POPULAR: "popularity", SourceKind.NEWEST: "newness", SourceKind.TOGETHER: "co-occurrence"}[kind]


def source_fact(problem: Problem, source: CandidateSource, said: Mapping[str, float], seed: object) -> str | None:
    """`said` has NaN for what the source does not say. None if that is nothing in the item's favour."""
    entities, is_offered = rows_of(problem.entities.name, problem.naming), said[RANK] > 0
    if not said[SCORE] > 0:
        return None
    match source.kind:
        case SourceKind.OWN:
            return _own_fact(problem, source.paths[0], int(said[COUNT]), said[AGE])
        case SourceKind.TOGETHER:
            return None if seed is None else f"often goes with {seed}"
        case SourceKind.NEWEST:
            return "is among the newest" if is_offered else None
        case SourceKind.ALIKE:
            assert source.group
            owner = row_of(problem.entities.name, problem.naming)
            return f"shares its {_group(source.group)} with items that the {owner} has had"
    peers = f" with the same {_group(source.group)}" if source.group else ""
    if n := int(said[COUNT]):
        who = entities if n > 1 else row_of(problem.entities.name, problem.naming)
        return f"{n:,} {who}{peers} had it in the last {str(problem.question.horizon).removeprefix('1 ')}"
    return f"has been popular among {entities}{peers}" if is_offered else None


def _own_fact(problem: Problem, path: Path, n: int, age: float) -> str:
    when = ""
    if dated_by(problem, rows_part(problem, path or items_of(problem).path)):
        length = describe_length(round(age) if age >= 1 else float(f"{age:.2g}"), problem.has_calendar)
        when = f", {'last ' * (n > 1)}{length} ago"
    if not path:
        return f"had it {'once' if n == 1 else f'{n:,} times'}{when}"
    owner = row_of(problem.entities.name, problem.naming)
    if path[-1].up or not items_of(problem).have_rows:
        return f"is in {n:,} of the {owner}'s {_rows(problem, path)}{when}"
    return f"is one of the {owner}'s {_rows(problem, path)}{when}"


def _rows(problem: Problem, path: Path) -> str:
    """With the roles that tell one path to them from another."""
    last = rows_part(problem, path)[-1]
    links = problem.schema.links
    roles = [
        role_of(each) for each in path if sum((k.table, k.to) == (each.link.table, each.link.to) for k in links) > 1
    ]
    named = ", ".join(filter(None, roles))
    return rows_of(last.target, last.naming) + f" (by {named})" * bool(named)


def _group(group: Field) -> str:
    return stands_for(group.via, group.column)
