"""On random worlds, a feature's evidence gives its value back and holds nothing from after the cutoff."""

import sqlite3
import statistics
from collections import Counter
from contextlib import closing
from dataclasses import astuple, replace

import pandas as pd
import pytest

import sqlrel
from sqlrel.engines.duckdb import Session
from sqlrel.explain.evidence import find_evidence
from sqlrel.language.terms import Age, Aggregate, Condition, Field, Holds, Ratio, Recency, Test, Weight
from sqlrel.models.model import Ensemble, Model
from sqlrel.wording.rates import rate_in
from tests.estimators.support import count_of
from tests.twin import Twin
from tests.worlds import Features, make_world

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

LAST_TWO = Test(Recency(), "<=", 2)


def plain(cell):
    return None if pd.isna(cell) else str(cell).lower() if isinstance(cell, bool) else cell


def slope(ages, values):
    return statistics.linear_regression([-age for age in ages], values).slope if len(set(ages)) > 1 else None


def usual_gap(ages):
    return (max(ages) - min(ages)) / (len(ages) - 1) if len(ages) > 1 else None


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
        "first": lambda: values[0],
        "median": lambda: statistics.median(values),
        "gap": lambda: usual_gap(values),
        "overdue": lambda: min(values) / usual_gap(values) if usual_gap(values) else None,
        "trend": lambda: slope(rows[str(Age(time, in_days=problem.has_calendar))].tolist(), values),
    }[aggregate.function]()


def value_from(problem, evidence):
    feature, rows, measure = evidence.feature, evidence.rows, evidence.measure
    if evidence.age:
        total = recomputed(problem, feature.numerator, rows.dropna(subset=[measure]) if measure else rows, measure)
        return total / (rows[evidence.age].iloc[0] + feature.prior_rows) if len(rows) else None
    if isinstance(feature, Ratio):
        part = recomputed(
            problem, feature.numerator, rows[rows[evidence.part] == 1] if evidence.part else rows, measure
        )
        whole, n = recomputed(problem, feature.denominator, rows, measure), feature.prior_rows
        return (part + n * feature.prior) / (whole + n) if (whole or n) and part is not None else None
    if isinstance(feature, Aggregate):
        return recomputed(problem, feature, rows, measure)
    if isinstance(feature, Weight) and isinstance(feature.of, Aggregate):
        value = recomputed(problem, feature.of, rows, measure)
        return None if value is None else dict(zip(*astuple(feature.table), strict=True)).get(value, 0)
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
    timed = [draw.aggregate((), 1, ("latest", "trend", "first", "gap", "overdue")) for _ in range(6)]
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
    yield from ("any", "rate" if rate_in(feature) else type(feature).__name__)
    if not isinstance(aggregate, Aggregate):
        yield "lookup" if path else "own"
        return
    yield from (aggregate.function, f"of {type(aggregate.of).__name__}")
    if problem.schema.table(path[-1].target).symmetric:
        yield "symmetric"
    for _, test in aggregate.conditions:
        yield from (test.operator, f"on {type(test.value).__name__}", f"with {type(test.operand).__name__}")


def test_the_rows_give_the_value_and_precede_the_cutoff():
    seen = Counter()
    for seed in range(28):
        check_world(seed, seen)
    functions = (
        "exists count instances count_distinct sum avg min max mode stddev latest trend first median gap overdue"
    )
    wanted = [*functions.split(), "Ratio", "rate", "Season", "lookup", "own", "symmetric", "within", "missing"]
    wanted += ["Formula", "Weight", "Contains", "TextLength", "AsNumber", "Elapsed", "of Formula", "of Weight"]
    assert not [each for each in (*wanted, "on Aggregate", "on Recency", "with Own") if not seen[each]]


LOANS = """
CREATE TABLE account (id INTEGER PRIMARY KEY);
CREATE TABLE loan (
    id INTEGER PRIMARY KEY, account INTEGER REFERENCES account, day DATE,
    amount REAL, clerk TEXT, ended DATE, status TEXT
);
INSERT INTO account VALUES (1), (2);
INSERT INTO loan VALUES
    (1, 1, '2024-01-01', 10, 'ann', '2024-02-01', 'bad'), (2, 1, '2024-02-01', 20, 'bob', '2024-06-01', 'bad'),
    (3, 1, '2024-03-01', 40, 'ann', '2024-02-15', 'good'), (4, 1, '2024-04-01', 80, 'bob', '2024-07-01', 'good'),
    (5, 2, '2024-01-01', 99, 'ann', '2024-02-01', 'good');
"""


def third_loan(folder, settings):
    """Its explanation by a model that keeps the account's other loans as running totals, and their total."""
    with closing(sqlite3.connect(folder / "bank.sqlite")) as connection:
        connection.executescript(LOANS)
    (folder / "bank.toml").write_text(f"[tables.loan]\ntime = 'day'\nignore = ['clerk']\n{settings}")
    task = sqlrel.Task(sqlrel.connect(folder / "bank.sqlite", folder / "bank.toml"), "loan", "status", "day")
    total = count_of(task, ("loan", "account", True), ("loan", "account", False), function="sum", of="amount")
    model = sqlrel.BoostedTreesRegressor(task)
    model.adopt(
        Model(
            "BoostedTreesRegressor",
            task.problem,
            Ensemble((total, Field("amount")), (1.0, 0.0)),
            long_histories=(total.path,),
        )
    )
    return model.explain(task.examples()[0])[2], total


def test_outcomes_and_ignored_columns_are_not_shown_and_the_query_runs_on_the_source(tmp_path):
    explanation, total = third_loan(tmp_path, "")
    evidence = explanation.evidence(total)
    assert list(evidence.rows) == ["id", "account", "day", "amount", "ended"]
    assert evidence.rows.id.tolist() == [2, 1] and evidence.rows.amount.sum() == explanation.reasons[0].value == 30
    with closing(sqlite3.connect(tmp_path / "bank.sqlite")) as connection:
        rows = connection.execute(evidence.to_sql("sqlite")).fetchall()
    assert rows == [(2, 1, "2024-02-01", 20, None), (1, 1, "2024-01-01", 10, "2024-02-01")]


def test_a_late_outcome_is_shown_once_known_and_never_for_the_example(tmp_path):
    explanation, total = third_loan(tmp_path, "late = { status = 'ended' }")
    assert [plain(cell) for cell in explanation.evidence(total).rows.status] == [None, "bad"]
    assert list(explanation.evidence(Field("amount")).rows) == ["id", "day", "amount"]
    for hidden in ("status", "clerk"):
        with pytest.raises(sqlrel.SqlrelError, match="one of the reasons"):
            explanation.evidence(Holds(Test(Field(hidden), "=", "good")))
