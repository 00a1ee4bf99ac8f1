"""The SQL for owners with many cutoffs, and for paths cut to their longest window, against the nested-loop twin."""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice

import pytest

from sqlrel.language.paths import repeats_rows
from sqlrel.language.refinement import own_age
from sqlrel.language.terms import Aggregate, Condition, Decay, Field, Formula, Own, Recency, Test, walk
from sqlrel.sql import nodes
from sqlrel.sql.compile.many_cutoffs import recurs
from sqlrel.sql.compile.narrowing import longest_windows
from sqlrel.sql.compile.scope import example_scope
from sqlrel.sql.compile.shared_rows import shareable
from sqlrel.sql.features import select_features
from sqlrel.sql.statement import Statement
from tests.extent import IS_FULL
from tests.language.test_long_history_sql import with_other_cutoffs
from tests.twin import Twin
from tests.worlds import Features, make_world


def on_few_paths(world, seed, are_matches=False):
    """Several aggregates of each path, so that they meet in one step."""
    draw, by_path = Features(world.problem, seed), {}
    drawn = draw.matched(120, nesting=1) if are_matches else (draw.aggregate((), nesting=1) for _ in range(120))
    for each in dict.fromkeys(filter(None, drawn)):
        by_path.setdefault(each.path, []).append(each)
    scope = example_scope(Statement(world.problem), "asked")
    groups = (some[:8] for path, some in by_path.items() if recurs(scope, path) and shareable(world.problem, some[:8]))
    return draw.rng, list(islice(groups, 3))


def limited(problem, rng, aggregate):
    """With a window on one of its rows, or over its last few."""
    ages = [(i, own_age(problem, aggregate.path[: i + 1])) for i in range(len(aggregate.path))]
    limits = [Condition(i, Test(age, "within", rng.randint(1, 3))) for i, age in ages if age]
    limits += [Condition(i, Test(Recency(), "<=", rng.randint(1, 3))) for i, age in ages[-1:] if age]
    return aggregate.where(rng.choice(limits)) if limits else aggregate


def plain_totals(problem, aggregate):
    clause, path = aggregate.clause, aggregate.path
    over_own = Condition(len(path) - 1, Test(Field("n"), ">", Own(Field("n"))))
    found = [Aggregate("count", clause).where(over_own), Aggregate("count", clause)]
    found += [Aggregate(name, clause, Field("n")) for name in ("sum", "avg", "max", "stddev", "count_distinct")]
    for back, age in enumerate(own_age(problem, path[: len(path) - i]) for i in range(len(path))):
        found += [Aggregate("sum", clause, Decay(age, 2), back)] if age else []
        found += [Aggregate(name, clause, age, back) for name in ("min", "avg")] if age else []
    if age := own_age(problem, path):
        found.append(Aggregate("sum", clause, Formula(Field("n"), "*", Decay(age, 2))))
        found.append(Aggregate("latest", clause, Field("n")))
    return found


def checked_sql(world, features, has_many_cutoffs):
    rows, statement = with_other_cutoffs(world.examples), Statement(world.problem)
    statement.has_many_cutoffs = has_many_cutoffs
    scope, named = example_scope(statement, "asked"), {f"f{i}": each for i, each in enumerate(features)}
    sql = statement.dialect.text(statement.finish(select_features(scope, {"i": nodes.column("asked", "i")}, named)))
    frame = replace(world, tables={world.problem.table: rows}).arrow(world.problem.table)
    connection = world.connection().register("asked", frame.append_column("i", [range(len(rows))]))
    _, *columns = zip(*sorted(connection.execute(sql).fetchall()), strict=True)
    for feature, values in zip(features, columns, strict=True):
        expected = [Twin(world.problem, world.tables, row).feature(feature) for row in rows]
        close = [v if v is None or isinstance(v, str) else pytest.approx(v, 1e-9, 1e-9) for v in expected]
        assert list(values) == close, f"{feature}\n{feature!r}"
    return sql


@pytest.mark.parametrize("are_matches", [False, True])
def test_shared_rows_equal_the_twin(are_matches):
    met = Counter()
    for seed in range(150 if IS_FULL else 6):
        world = make_world(seed)
        problem, (rng, groups) = world.problem, on_few_paths(world, seed, are_matches)
        for some in groups:
            totals = plain_totals(problem, some[0])
            mixed = [limited(problem, rng, each) if rng.random() < 0.7 else each for each in (*some, *totals)]
            for features in (mixed, [*totals[1:], limited(problem, rng, totals[1])]):
                met.update(
                    set(re.findall("leaves_last|subtotals|superseded|origin", checked_sql(world, features, True)))
                )
                met.update({type(term) for each in shareable(problem, features) for term in walk(each)})
            met["repeats"] += repeats_rows(problem, some[0].path)
    wanted = ["leaves_last", "subtotals", "superseded", "origin", Decay, Own, Recency, "repeats"]
    assert [each for each in wanted if not met[each]] == []


def test_a_path_that_is_cut_to_its_longest_window_equals_the_twin():
    n_cut = 0
    for seed in range(100 if IS_FULL else 8):
        world = make_world(seed)
        rng, groups = on_few_paths(world, seed)
        for some in groups:
            features = [limited(world.problem, rng, limited(world.problem, rng, each)) for each in some[:3]]
            if longest_windows(world.problem, features):
                checked_sql(world, features, False)
                n_cut += 1
    assert n_cut >= 3
