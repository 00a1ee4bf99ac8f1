"""Models learned from real data, as views on every engine.

Each learner meets one data set. With SQLREL_FULL=1 every default model meets every data set, on all rows.
"""

import warnings
from functools import cache, partial
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import sqlrel
from sqlrel.export.dialects import DIALECTS
from sqlrel.export.installing import install
from sqlrel.export.targets import open_target
from tests.datasets import require
from tests.deployment.agreement import assert_views_agree
from tests.deployment.exporting import with_a_current_schema
from tests.extent import IS_FULL

# One process fits each model, and it is the one that has Spark.
pytestmark = [
    pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning"),
    pytest.mark.xdist_group("spark"),
    pytest.mark.external,
]

SCHEMAS = Path(__file__).parents[2] / "schemas"
LEARNERS = {
    "rules": sqlrel.RuleBoostClassifier,
    "forest": sqlrel.ForestClassifier,
    "boosting": sqlrel.BoostedTreesClassifier,
    "500-trees": partial(sqlrel.BoostedTreesClassifier, n_estimators=500),
}
SMALL_FOREST = partial(sqlrel.ForestClassifier, n_estimators=3, max_depth=1)
CASES = [("f1", "500-trees"), ("mutagenesis", "rules"), ("financial", "small forest")]
if IS_FULL:
    CASES = [(data, learner) for data, _ in CASES for learner in LEARNERS]


@cache
def fitted(data, learner):
    """The model, and the tables with one more, "scored", of the rows to compare."""
    tables = {
        file.stem: pq.read_table(file)
        for part in ("tables", "tasks")
        for file in (require(data) / part).glob("*.parquet")
    }
    with warnings.catch_warnings(action="ignore"):
        task = sqlrel.Task(sqlrel.connect(tables, SCHEMAS / f"{data}.toml"))
        X, y = task.examples()
        step = 1 if IS_FULL else 1 + len(X) // 700
        model = LEARNERS.get(learner, SMALL_FOREST)(task, random_state=0).fit(X.iloc[::step], y.iloc[::step])
    rows = tables[task.table].sort_by([(name, "ascending") for name in task.problem.examples.key])
    scored = rows if IS_FULL else rows.take(list(range(0, len(rows), len(rows) // 40)))
    return model, {**{name: tables[name] for name in task.problem.schema.table_names}, "scored": scored}


@with_a_current_schema  # GoogleSQL's reference engine joins by nested loops
@pytest.mark.parametrize(("data", "learner"), CASES)
def test_the_views_give_what_python_gives(engine, data, learner):
    model, tables = fitted(data, learner)
    assert model.features_
    engine.load(tables)
    views = model.views(DIALECTS[engine.dialect], "sqlrel_", None, "scored", None)
    engine.index(view.query for view in views)
    with open_target(engine.opened) as target:
        install(target, views)
    assert_views_agree(engine, model, tables["scored"])
