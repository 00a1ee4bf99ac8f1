"""A small database with a model that uses every function and every type of time, along a single path."""

import random
import warnings
from dataclasses import replace
from datetime import date, datetime, timedelta

import pyarrow as pa

import sqlrel
from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.terms import (
    CALENDAR_PARTS,
    Age,
    Attribute,
    Calendar,
    Condition,
    Day,
    Field,
    Holds,
    Recency,
    Step,
    Test,
    over,
)
from sqlrel.models.model import Ensemble, Model, Output
from sqlrel.schema.tables import Kind
from tests.deployment.awkward import random_ensemble

SCHEMA = """
[task]
table = "member"
target = "stayed"
cutoff = "asked"

[tables.member]
key = "id"
links = []
time = false

[tables.visit]
key = "code"
time = "came"
links = [{ columns = "member", to = "member" }]
numeric = ["size"]
categorical = ["kind", "floor"]
late = { paid = { after = "2 days" } }
"""
ZONED = pa.timestamp("ms", "Asia/Kolkata")  # a copy from SQLite keeps no more than milliseconds
KINDS = ["a", "A", "a ", "é", "e", "it's\\ ${x} {{ y }} %s\n*/ -- 😀"]
SIZES = ["1", " 2.5 ", "-3e2", ".5", "5.", "+7", "", "n/a", "1_000", "1d", "0x10", "nan", "inf", "1e999", "12e345678"]
# Before 1970; an hour that New York's clocks skip; the last moment of a year.
TIMES = [datetime(1969, 12, 31, 23, 30), datetime(2024, 3, 10, 2, 30), datetime(2023, 12, 31, 23, 59, 59, 999999)]


def club_tables(cutoff_type=ZONED):
    rng, start = random.Random(0), datetime(2024, 3, 1)

    def moment(days):
        return start + timedelta(days=rng.randrange(days), hours=rng.choice([0, 3, 23]))

    asked = [*TIMES[1:], *(moment(10) + timedelta(days=8) for _ in range(6))]
    asked = pa.array(asked, pa.timestamp("us")).cast(cutoff_type, safe=False)
    member = {"id": range(8), "asked": asked, "born": [date(1960 + 3 * i, 5, 1) for i in range(8)]}
    n = 90
    visit = {
        "code": [f"{'aB'[i % 2]}{i}" for i in range(n)],  # byte order and dictionary order differ
        "member": [rng.choice(["0", "1", "2", "03", "4", "5.0", "6", "guest", None]) for _ in range(n)],
        "came": [*TIMES * 3, *(moment(16) for _ in range(n - 9))],
        "paid": [rng.choice([None, 0.1, 1e4 + 0.25, 3.0, 12.5]) for _ in range(n)],
        "kind": [rng.choice([*KINDS, None]) for _ in range(n)],
        "floor": [rng.randrange(3) for _ in range(n)],
        "size": [SIZES[i % len(SIZES)] for i in range(n)],
    }
    return {"member": pa.table({**member, "stayed": [True, False] * 4}), "visit": pa.table(visit)}


def club_task(folder, source, schema=SCHEMA):
    (folder / "club.toml").write_text(schema)
    with warnings.catch_warnings(action="ignore", category=sqlrel.SqlrelWarning):
        return sqlrel.Task(sqlrel.connect(source, folder / "club.toml"))


def every_function(task):
    """Over the member's visits, whether the examples are members or link to them."""
    links = {link.table: link for link in task.problem.schema.links}
    path = (*[Step(links[name], up=True) for name in [task.table] if name != "member"], Step(links["visit"], up=False))
    last = len(path) - 1

    def of(function, value):
        return over(path, function, Attribute(last, value))

    timed = [name for name, function in FUNCTIONS.items() if Kind.MOMENT in function.takes]
    numeric = [name for name, function in FUNCTIONS.items() if function.takes and name not in ("mode", *timed)]
    recent = Condition(last, Test(Age("came"), "within", 5))
    return [
        *(over(path, name) for name, function in FUNCTIONS.items() if not function.takes),
        *(of(name, Field("paid")) for name in numeric),
        *(of(name, Age("came")) for name in timed),
        *(of(name, Field("paid")).where(recent) for name in ("latest", "stddev", "trend")),
        *(of(name, Field("size")) for name in ("sum", "count_distinct")),
        *(Holds(Test(of(name, Field("kind")), "=", kind)) for name in ("mode", "latest") for kind in KINDS),
        *(Holds(Test(of("mode", Field("floor")), "=", floor)) for floor in range(2)),
        *(of(name, value) for name in ("min", "max") for value in (Age("came"), Day("came"))),
        of("count_distinct", Field("kind")),
        of("avg", Holds(Test(Field("paid"), ">", 1))),
        of("sum", Field("paid")).where(Condition(last, Test(Recency(), "<=", 3))),
        *(Calendar(part) for part in CALENDAR_PARTS if part != "value"),
        Age("born", path[:-1]),
    ]


def estimator_of(task, features, n_trees=3, depth=3, chain=False, long_histories=()):
    """A classifier with random trees over these features."""
    model = Model(
        "ForestClassifier",
        task.problem,
        Ensemble(tuple(features), (0.0,) * len(features)),
        (False, True),
        long_histories,
    )
    estimator = sqlrel.ForestClassifier(task)
    estimator.adopt(model)
    values = estimator.feature_values(task.all_rows())
    ensemble = random_ensemble(random.Random(0), features, values, 1, Output.MEAN, n_trees, depth, chain)
    estimator.adopt(replace(model, ensemble=ensemble))
    return estimator


def club_on(engine, folder, features=every_function, **options):
    """The model, learned from frames, with the same tables loaded into the engine."""
    tables = club_tables(**options)
    engine.load(tables)
    task = club_task(folder, tables)
    return estimator_of(task, features(task))


def few_features(task):
    return [every_function(task)[i] for i in (1, 4, -1)]
