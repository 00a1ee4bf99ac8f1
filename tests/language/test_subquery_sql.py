"""A lone aggregate as a subquery, against the nested-loop twin."""

from dataclasses import replace

import pytest

from sqlrel.sql import nodes
from sqlrel.sql.compile.scope import example_scope
from sqlrel.sql.compile.subquery import as_subquery, has_subquery
from sqlrel.sql.statement import Statement
from tests.extent import IS_FULL
from tests.language.test_long_history_sql import with_other_cutoffs
from tests.twin import Twin
from tests.worlds import Features, make_world


def test_subqueries_equal_the_twin():
    n_with_lookups = 0
    for seed in range(60 if IS_FULL else 8):
        world = make_world(seed)
        draw, rows = Features(world.problem, seed), with_other_cutoffs(world.examples)
        frame = replace(world, tables={world.problem.table: rows}).arrow(world.problem.table)
        connection = world.connection().register("asked", frame.append_column("i", [range(len(rows))]))
        drawn = dict.fromkeys(draw.aggregate((), nesting=0) for _ in range(30))
        for feature in [each for each in drawn if has_subquery(Statement(world.problem), each)][:6]:
            scope = example_scope(statement := Statement(world.problem), "asked")
            columns = {"i": nodes.column("asked", "i"), "value": as_subquery(scope, feature)}
            sql = statement.dialect.text(statement.finish(scope.select(columns)))
            expected = [Twin(world.problem, world.tables, row).feature(feature) for row in rows]
            found = [value for _, value in sorted(connection.execute(sql).fetchall())]
            assert found == [v if v is None else pytest.approx(v, 1e-9, 1e-9) for v in expected], f"{feature}\n{sql}"
            n_with_lookups += "LEFT JOIN" in sql.rpartition('FROM "asked"')[0]
    assert n_with_lookups > 2
