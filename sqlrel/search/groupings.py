"""The matches that a task offers: the rows of a dated table that share a far parent, a category, two keys or nothing.

They are chosen from the schema and from the examples' own values. No label is read, and no table is tried out.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from sqlrel.compute.encoding import encoded
from sqlrel.compute.examples import Examples
from sqlrel.compute.values import compute
from sqlrel.language.paths import can_match, column_of, end_of, matchable_tables, next_steps
from sqlrel.language.refinement import EXAMPLE_LOOKUPS, ROW_LOOKUPS
from sqlrel.language.terms import Field, Path, Step, matching
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind
from sqlrel.search.categories import MIN_ENTITIES, entities_of
from sqlrel.search.ordering import digest

_ENTITIES_PER_GROUP = 10


class Key(NamedTuple):
    """A link's column or a category."""

    field: Field
    domain: tuple[str, ...]  # the table and the column that its values come from
    is_link: bool


class _Shared(NamedTuple):
    theirs: Key
    ours: Key
    groups: np.ndarray  # a number for each example's value, or -1
    distance: int  # the example's lookups, without those that only lead to its entity


def matches(examples: Examples) -> list[list[Path]]:
    """In tiers, those first whose rows are likeliest to say something of the example."""
    problem = examples.problem
    if not problem.cutoff:
        return []
    groups = _groups_by_key(examples)
    times, tiers = examples.cutoff_order(), defaultdict[tuple[int, ...], list[Path]](list)
    assert times is not None
    entities = _in_order_of_rows(entities_of(examples))
    for table in map(problem.schema.table, matchable_tables(problem)):
        if table.name == problem.table and problem.has_label_table:
            continue
        singles = list(_shared_keys(problem, table.name, groups, _are_alike))
        for tier, parts in _groupings(singles, entities, has_time=bool(table.time)):
            together = _combined([times, *(each.groups for each in parts)])
            # With a few groups and cutoffs, their features would only tell those apart.
            if together.max(initial=0) >= MIN_ENTITIES:
                pairs = [(each.theirs.field, each.ours.field) for each in parts]
                tiers[tier].append((matching(problem.table, table.name, pairs, problem.naming),))
    return [tiers[tier] for tier in sorted(tiers)]


def calendar_matches(examples: Examples, tables: Iterable[str]) -> list[list[Path]]:
    """For rows that are known in advance, in tiers: by one value that no link follows, by none, and by two."""
    problem, groups, tiers = examples.problem, _groups_by_key(examples), defaultdict[int, list[Path]](list)
    for table in tables:
        singles = list(_shared_keys(problem, table, groups, _are_namesakes, fewest_groups=1))
        groupings: list[tuple[_Shared, ...]] = [
            (),
            *filter(lambda pair: _are_independent(*pair), combinations(singles, 2)),
        ]
        groupings += [(each,) for each in singles if each.theirs.field.via or not _is_linked(each)]
        for parts in groupings:
            pairs = [(each.theirs.field, each.ours.field) for each in parts]
            tiers[(1, 0, 2)[len(parts)]].append((matching(problem.table, table, pairs, problem.naming),))
    return [tiers[tier] for tier in sorted(tiers)]


def _is_linked(shared: _Shared) -> bool:
    return shared.theirs.is_link and shared.theirs.domain == shared.ours.domain


def _groups_by_key(examples: Examples) -> dict[Key, np.ndarray]:
    ours = [key for key in _keys(examples.problem, (), EXAMPLE_LOOKUPS) if examples.has_columns_of(key.field)]
    columns = compute(examples, (), [key.field for key in ours])
    return {key: _in_order_of_rows(encoded(column)[1]) for key, column in zip(ours, columns, strict=True)}


def _groupings(
    singles: list[_Shared], entities: np.ndarray, has_time: bool
) -> Iterator[tuple[tuple[int, ...], tuple[_Shared, ...]]]:
    """Each with its tier. A direct link alone needs no match, as a path follows it."""
    # A name or a description is shared by a few entities at most, and only by chance.
    telling = [
        each
        for each in singles
        if each.ours.is_link or _n_groups(each.groups) * _ENTITIES_PER_GROUP <= _n_groups(entities)
    ]
    direct = [each for each in singles if each.theirs.is_link and not each.theirs.field.via]
    near = [each for each in singles if each.ours.is_link and not each.distance]
    for one, other in combinations(near, 2):
        if _are_independent(one, other) and (has_time or one in direct or other in direct):
            yield (0,), (one, other)
    if not singles or not (has_time or direct):
        return
    coarse = [each for each in singles if each not in direct and each in telling]
    for each in coarse:
        yield (1 if each.ours.is_link else 3, each.distance, -_n_groups(each.groups)), (each,)
    yield (2,), ()
    for one, other in ((one, other) for one in near for other in telling if other not in near):
        if _are_independent(one, other):
            yield (4, other.distance, -_n_groups(other.groups), -_n_groups(one.groups)), (one, other)


def _are_independent(one: _Shared, other: _Shared) -> bool:
    """Whether the pair is finer than either of its keys."""
    if one.theirs == other.theirs or one.ours == other.ours:
        return False
    n_pairs = _n_groups(_combined([one.groups, other.groups]))
    return n_pairs > 1.1 * max(_n_groups(one.groups), _n_groups(other.groups))


def _shared_keys(
    problem: Problem,
    table: str,
    groups: dict[Key, np.ndarray],
    are_alike: Callable[[Key, Key], bool],
    fewest_groups: int = 2,
) -> Iterator[_Shared]:
    """Of keys that group the examples alike, and that the rows reach by one link, only the nearest."""
    seen: set[tuple[object, int]] = set()
    for theirs in _keys(problem, (matching(problem.table, table, (), problem.naming),), ROW_LOOKUPS):
        for ours, found in groups.items():
            if _n_groups(found) < fewest_groups or not are_alike(theirs, ours):
                continue
            if column_of(problem, table, theirs.field).type is not column_of(problem, problem.table, ours.field).type:
                continue
            first_link = theirs.field.via[0].link.columns if theirs.field.via else (theirs.field.column,)
            if (mark := (first_link, digest(found))) not in seen:
                seen.add(mark)
                yield _Shared(theirs, ours, found, n_lookups(problem, ours.field.via))


def _are_alike(theirs: Key, ours: Key) -> bool:
    """They have one domain, or a table of examples repeats a column of the rows under the same name."""
    return theirs.domain == ours.domain or (theirs.field == ours.field and not ours.is_link)


def _are_namesakes(theirs: Key, ours: Key) -> bool:
    """A calendar often comes from elsewhere, so that only a column's name says what it shares."""
    is_named_so = not theirs.field.via and theirs.field.column.casefold() == ours.field.column.casefold()
    return theirs.domain == ours.domain or is_named_so


def n_lookups(problem: Problem, via: Path) -> int:
    """Without those to rows that are made at the cutoff, which are as good as the example's own."""
    return sum(not step.link.at_cutoff or step.link == problem.entity_link for step in via)


def _keys(problem: Problem, path: Path, max_lookups: int) -> Iterator[Key]:
    """Of the row at the end of a path and of the rows that it references, the nearest first."""
    chains: list[Path] = [()]
    for via in chains:
        table = end_of(problem, path + via)
        ups = [step for step in next_steps(problem, path + via) if step.up]
        chains += [(*via, step) for step in ups if len(via) < max_lookups and not _is_self_link(step)]
        parents = {step.link.columns: (step.target, *step.target_columns) for step in ups}
        for column in table.columns:
            is_example = not path + via
            if not can_match(problem, table.name, Field(column.name)) or column.name == table.time or column.late:
                continue
            if is_example and column.name in (*problem.outcome, problem.cutoff):
                continue
            if parent := parents.get((column.name,)):
                yield Key(Field(column.name, via), parent, True)
            elif column.kind is Kind.CATEGORY or any(column.name in columns for columns in parents):
                yield Key(Field(column.name, via), (table.name, column.name), False)


def _is_self_link(step: Step) -> bool:
    return step.source == step.target


def _in_order_of_rows(codes: np.ndarray) -> np.ndarray:
    """Numbered by their first rows, so that two columns that group the rows alike get the same numbers."""
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return np.where(codes < 0, -1, np.argsort(np.argsort(first))[inverse])


def _combined(columns: list[np.ndarray]) -> np.ndarray:
    together = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        together = np.unique(together * (column.max() + 2) + column + 1, return_inverse=True)[1]
    return together


def _n_groups(groups: np.ndarray) -> int:
    return int(groups.max(initial=0)) + 1
