"""The plain features of a pair: what its sources say, and the groupings by item, entity, pair and shared parent."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from sqlrel.language.derivations import age_along
from sqlrel.language.paths import can_match, column_of, end_of, is_category, matchable_tables, next_steps
from sqlrel.language.refinement import row_values
from sqlrel.language.terms import Age, Attribute, Condition, Field, Path, Ratio, Step, Test, Value, matching, over
from sqlrel.models.ranking import Source, SourceKind
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind
from sqlrel.sql.labels.lists import items_of, rows_part
from sqlrel.sql.ranking.problems import PairProblem, source_columns

_WINDOWS = (0.25, 1, 3)  # in horizons
_MOST_MEASURES = 4


def pair_features(problem: Problem, pairs: PairProblem, sources: Sequence[Source]) -> list[Value]:
    said = [Field(name) for some in source_columns(problem, sources) for name in some.values()]
    own = [
        each
        for each in row_values(pairs, (), 1)
        if getattr(each, "via", ()) and not is_category(pairs, pairs.table, each)
    ]
    return [*said, *own, *(each for path in _groupings(problem, pairs, sources) for each in _aggregates(pairs, path))]


def _groupings(problem: Problem, pairs: PairProblem, sources: Sequence[Source]) -> Iterator[Path]:
    """Of the target's rows, and of the item's other dated rows."""
    items = items_of(problem)
    rows = rows_part(problem, items.path)
    table, lookups = rows[-1].target, items.path[len(rows) :]
    yield (Step(pairs.entity_link, True, naming=pairs.naming), *rows)
    for step in next_steps(pairs, pairs.to_item) if pairs.to_item else ():
        if not step.up and step.target not in (table, pairs.table) and pairs.schema.table(step.target).time:
            yield (*pairs.to_item, step)
    item = _by_link(items.column.name, lookups), Field(pairs.item)
    shared = [[item]]
    if not any(step.up for step in rows) and len(key := pairs.entity_link.columns) == 1:
        back = tuple(replace(step, up=True, has_other_dates=False) for step in reversed(rows))
        entity = _by_link(key[0], back), Field(key[0])
        groups = [each.group for each in sources if each.kind is SourceKind.ALIKE and each.group]
        shared += [[entity, item]]
        shared += [
            [entity, (replace(g, via=(*lookups, *g.via)), replace(g, via=(*pairs.to_item, *g.via)))] for g in groups
        ]
    for fields in shared if table in matchable_tables(pairs) else ():
        if all(_can_share(pairs, table, *each) for each in fields):
            yield (matching(pairs.table, table, fields, pairs.naming),)


def _by_link(column: str, via: Path) -> Field:
    """A key is read from the row that references it, which saves a join."""
    is_key = via and via[-1].up and via[-1].target_columns == (column,)
    return Field(via[-1].source_columns[0], via[:-1]) if is_key else Field(column, via)


def _can_share(pairs: Problem, table: str, theirs: Field, ours: Field) -> bool:
    sides = (table, theirs), (pairs.table, ours)
    return all(can_match(pairs, *side) for side in sides) and len({column_of(pairs, *side).type for side in sides}) == 1


def _aggregates(pairs: Problem, path: Path) -> Iterator[Value]:
    assert pairs.question.horizon
    yield (count := over(path))
    numbers = [each.name for each in end_of(pairs, path).columns if each.kind is Kind.NUMBER]
    numbers = [name for name in numbers if name != end_of(pairs, path).time]
    for name in numbers * (len(numbers) <= _MOST_MEASURES):
        yield over(path, "avg", Attribute(len(path) - 1, Field(name)))
    if (age := age_along(pairs, path)) and isinstance(age.value, Age):
        yield from (over(path, function, age) for function in ("min", "max"))
        lengths = (float(f"{share * pairs.question.horizon.in_ages:.2g}") for share in _WINDOWS)
        tests = (Test(age.value, "within", round(each) if each >= 3 or each.is_integer() else each) for each in lengths)
        short, middle, long = (count.where(Condition(age.position, each)) for each in tests)
        yield from (short, middle, long, Ratio(short, middle), Ratio(middle, long))
