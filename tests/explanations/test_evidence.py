"""On random worlds, a feature's evidence gives its value back and holds nothing from after the cutoff."""

import statistics
from collections import Counter
from dataclasses import replace

import pandas as pd
import pytest

from sqlrel.engines.duckdb import Session
from sqlrel.estimators.evidence import find_evidence
from sqlrel.language.terms import Age, Aggregate, Condition, Ratio, Recency, Test
from tests.twin import Twin
from tests.worlds import Features, make_world

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

LAST_TWO = Test(Recency(), "<=", 2)


def plain(cell):
    return None if pd.isna(cell) else str(cell).lower() if isinstance(cell, bool) else cell


def slope(ages, values):
    return statistics.linear_regression([-age for age in ages], values).slope if len(set(ages)) > 1 else None


def recomputed(problem, aggregate, rows, measure):
    """The aggregate as a reader would work it out from the rows."""
    values = [plain(cell) for cell in rows[measure].tolist()] if measure else [1] * len(rows)
    if not values:
        return 0 if aggregate.function in ("exists", "count", "instances", "count_distinct", "sum") else None
    time = problem.schema.table(aggregate.path[-1].target).time
    return {
        "exists": lambda: 1,
        "count": lambda: len(values),
        "instances": lambda: sum(values),
        "count_distinct": lambda: len(set(values)),
        "sum": lambda: sum(values),
        "avg": lambda: statistics.mean(values),
        "min": lambda: values[0],
        "max": lambda: values[0],
        "mode": lambda: min(statistics.multimode(values)),
        "stddev": lambda: statistics.stdev(values) if len(values) > 1 else None,
        "latest": lambda: values[0],
        "trend": lambda: slope(rows[str(Age(time, in_days=problem.has_calendar))].tolist(), values),
    }[aggregate.function]()


def value_from(problem, evidence):
    feature, rows, measure = evidence.feature, evidence.rows, evidence.measure
    if isinstance(feature, Ratio):
        part = recomputed(problem, feature.numerator, rows[rows[evidence.part] == 1], measure)
        whole = recomputed(problem, feature.denominator, rows, measure)
        return part / whole if whole and part is not None else None
    if isinstance(feature, Aggregate):
        return recomputed(problem, feature, rows, measure)
    assert len(rows) <= 1
    return plain(rows[measure].tolist()[0]) if len(rows) else None


def as_stored(cell, like):
    """A frame's cell as the world spells it."""
    return cell if not isinstance(cell, pd.Timestamp) else cell.to_pydatetime() if like != "date" else cell.date()


def assert_known_by_the_cutoff(world, twin, evidence, path):
    problem, table = world.problem, world.problem.schema.table(evidence.table)
    at_cutoff_too = problem.inclusive or all(step.link.at_cutoff for step in path)
    for row in evidence.rows.to_dict("records"):
        dates = {
            name: as_stored(row[name], table.column(name).type) for name in ("at", "closed") if pd.notna(row.get(name))
        }
        if table.time:
            age = twin.age(dates[table.time])
            assert age > 0 or (age == 0 and at_cutoff_too)
        closed = table.column("closed") if "closed" in dates else None
        if closed and closed.type.is_moment and not closed.planned:
            assert twin.age(dates["closed"]) >= 0
        for column in (each for each in table.columns if each.late and pd.notna(row.get(each.name))):
            known_from = dates[column.late.column or table.time]
            assert twin.age(known_from) > 0 or (problem.inclusive and twin.age(known_from) == 0)


def check_world(seed, seen):
    world = make_world(seed)
    problem, session, draw = world.problem, Session(world.connection()), Features(world.problem, seed)
    timed = [draw.aggregate((), 1, ("latest", "trend")) for _ in range(6)]
    features = [each for each in timed if each and each.function != "count"][:1]
    features += [
        replace(each, function="sum").where(Condition(len(each.path) - 1, LAST_TWO))
        for each in features
        if each.function == "trend"
    ]
    features += draw.draw(6)
    sums = [each for each in features if isinstance(each, Aggregate) and each.function in ("sum", "avg", "max")]
    features += [Ratio(draw.conditioned(each, (), 1), each) for each in sums[:1]]
    twins = [Twin(problem, world.tables, row) for row in world.examples]
    for feature in features[:7] + features[7:][::2]:
        expected = [twin.feature(feature) for twin in twins]
        i = max(range(len(twins)), key=lambda i: (bool(expected[i]), (i + seed) % len(twins)))
        evidence = find_evidence(session, problem, world.arrow(problem.table).slice(i, 1), feature)
        wanted = expected[i] if isinstance(expected[i], str | None) else pytest.approx(expected[i], 1e-9, 1e-9)
        assert value_from(problem, evidence) == wanted, f"seed {seed}: {feature}\n{evidence.rows}"
        aggregate = feature.denominator if isinstance(feature, Ratio) else feature
        path = aggregate.path if isinstance(aggregate, Aggregate) else getattr(feature, "via", ())
        if problem.cutoff and path:
            assert_known_by_the_cutoff(world, twins[i], evidence, path)
        if len(evidence.rows):
            seen.update(constructs(problem, feature, aggregate, path))
            if seen["any"] % 5 == 0:
                assert len(session.connection.sql(evidence.to_sql()).fetchall()) == len(evidence.rows)


def constructs(problem, feature, aggregate, path):
    yield from ("any", type(feature).__name__)
    if not isinstance(aggregate, Aggregate):
        yield "lookup" if path else "own"
        return
    yield aggregate.function
    if problem.schema.table(path[-1].target).symmetric:
        yield "symmetric"
    for _, test in aggregate.conditions:
        yield from (test.operator, f"on {type(test.value).__name__}", f"with {type(test.operand).__name__}")


def test_the_rows_give_the_value_and_precede_the_cutoff():
    seen = Counter()
    for seed in range(36):
        check_world(seed, seen)
    functions = "exists count instances count_distinct sum avg min max mode stddev latest trend"
    wanted = [*functions.split(), "Ratio", "lookup", "own", "symmetric", "within", "missing"]
    assert not [each for each in (*wanted, "on Aggregate", "on Recency", "with Own") if not seen[each]]
