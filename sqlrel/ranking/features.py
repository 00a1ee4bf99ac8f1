"""The plain features of a pair: what its sources say, and the groupings by item, entity, pair and shared parent."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlrel.language.derivations import age_along
from sqlrel.language.paths import can_match, column_of, end_of, is_category, matchable_tables, next_steps
from sqlrel.language.refinement import row_values
from sqlrel.language.terms import Age, Attribute, Condition, Field, Path, Ratio, Step, Test, Value, matching, over
from sqlrel.models.ranking import CandidateSource, SourceKind
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind
from sqlrel.sql.labels.lists import items_of, rows_part
from sqlrel.sql.ranking.problems import PairProblem, source_columns

_WINDOWS = (0.25, 1, 3)  # in horizons
_MOST_MEASURES = 8  # a table with more numbers gets no averages, as only names could choose among them


def pair_features(problem: Problem, pairs: PairProblem, sources: Sequence[CandidateSource]) -> list[Value]:
    found: list[Value] = [Field(name) for some in source_columns(problem, sources) for name in some.values()]
    looked_up = (each for each in row_values(pairs, (), 1) if each.via)
    found += (each for each in looked_up if not is_category(pairs, pairs.table, each))
    rows = rows_part(problem, items_of(problem).path)
    for path in ((Step(pairs.entity_link, True, naming=pairs.naming), *rows), *_of_the_item(pairs, rows[-1].target)):
        found += () if end_of(pairs, path).uncounted else _aggregates(pairs, path, age_along(pairs, path))
    if (table := rows[-1].target) in matchable_tables(pairs):
        back = _way_back(rows)
        times = (
            Age(time, back[:n], pairs.has_calendar)
            for n in range(len(back) or 1)
            if (time := end_of(pairs, back[:n], table).time)
        )
        age = next((Attribute(0, each) for each in times), None)
        for shared in _shared_fields(problem, pairs, sources, back):
            if all(_can_share(pairs, table, *each) for each in shared):
                path = (matching(pairs.table, table, shared, pairs.naming),)
                found += _aggregates(pairs, path, age or age_along(pairs, path))
    return found


def _of_the_item(pairs: PairProblem, targeted: str) -> Iterator[Path]:
    """The item's dated rows in other tables than the target's."""
    for step in next_steps(pairs, pairs.to_item) if pairs.to_item else ():
        if not step.up and step.target not in (targeted, pairs.table) and pairs.schema.table(step.target).time:
            yield (*pairs.to_item, step)


def _way_back(rows: Path) -> Path:
    """From a row to its entity; none if it may have several."""
    if any(step.up for step in rows):
        return ()
    return tuple(replace(step, up=True, has_other_dates=False) for step in reversed(rows))


def _shared_fields(
    problem: Problem, pairs: PairProblem, sources: Sequence[CandidateSource], back: Path
) -> Iterator[list[tuple[Field, Field]]]:
    """What a row of the target may share with a pair: the item; the entity too; or the entity and the item's group."""
    items, key = items_of(problem), pairs.entity_link.columns
    lookups = items.path[len(rows_part(problem, items.path)) :]
    item = _by_link(items.column.name, lookups), Field(pairs.item)
    yield [item]
    if back and not key[1:]:
        entity = _by_link(key[0], back), Field(key[0])
        yield [entity, item]
        for group in (each.group for each in sources if each.kind is SourceKind.ALIKE and each.group):
            theirs, ours = (replace(group, via=(*start, *group.via)) for start in (lookups, pairs.to_item))
            yield [entity, (theirs, ours)]


def _by_link(column: str, via: Path) -> Field:
    """A key is read from the row that references it, which saves a join."""
    is_key = via and via[-1].up and via[-1].target_columns == (column,)
    return Field(via[-1].source_columns[0], via[:-1]) if is_key else Field(column, via)


def _can_share(pairs: Problem, table: str, theirs: Field, ours: Field) -> bool:
    sides = (table, theirs), (pairs.table, ours)
    return all(can_match(pairs, *side) for side in sides) and len({column_of(pairs, *side).type for side in sides}) == 1


def _aggregates(pairs: Problem, path: Path, age: Attribute | None) -> Iterator[Value]:
    assert pairs.question.horizon
    table, count = end_of(pairs, path), over(path)
    yield count
    numbers = [each.name for each in table.columns if each.kind is Kind.NUMBER and each.name != table.time]
    for name in numbers * (len(numbers) <= _MOST_MEASURES):
        yield over(path, "avg", Attribute(len(path) - 1, Field(name)))
    if age:
        yield from (over(path, function, age) for function in ("min", "max"))
        lengths = (share * pairs.question.horizon.in_ages for share in _WINDOWS)
        rounded = (round(each) if each >= 3 or each.is_integer() else float(f"{each:.2g}") for each in lengths)
        short, middle, long = (count.where(Condition(age.position, Test(age.value, "within", n))) for n in rounded)
        yield from (short, middle, long, Ratio(short, middle), Ratio(middle, long))
