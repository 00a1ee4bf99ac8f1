"""The SQL means the same on a connection with default settings, and after a client has changed its line ends."""

import duckdb
import pytest

from sqlrel.compute.examples import load_examples
from sqlrel.engines.duckdb import Session
from sqlrel.export.dialects import DIALECTS
from sqlrel.export.model_query import usual_rows
from sqlrel.export.queries import one_query
from sqlrel.models.model import Ensemble, Model
from sqlrel.sql import nodes
from sqlrel.sql.printing import printed
from tests.deployment.exporting import DATABASES
from tests.language.test_twin import assert_as_twin, compute
from tests.worlds import Features, make_world, numeric

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


@pytest.mark.parametrize("seed", [69, 251])
@pytest.mark.sampled
def test_joins_of_a_table_with_itself_on_a_plain_duckdb_connection(seed):
    """DuckDB's optimiser would share a self-join between two features of these worlds, and mix up its columns."""
    world, connection = make_world(seed), duckdb.connect()
    problem, features = world.problem, Features(world.problem, seed).draw(20)
    for name in problem.schema.table_names:
        connection.from_arrow(world.arrow(name)).create(name)
    examples = load_examples(Session(connection), problem, world.arrow(problem.table))
    for feature, column in zip(features, compute(examples, (), features), strict=True):
        assert_as_twin(world, feature, column.to_pylist())

    numbers = tuple(numeric(problem, each) for each in features)
    model = Model("FeatureLearner", problem, Ensemble(numbers, (0.0,) * len(numbers)), (), ())
    connection.execute(f"CREATE VIEW v AS {one_query(model, DIALECTS['duckdb'], 'features', usual_rows(problem)).text}")
    found = connection.execute("FROM v ORDER BY ALL").fetchall()
    expected = connection.execute("SET disabled_optimizers = 'common_subplan'; FROM v ORDER BY ALL").fetchall()
    assert found == [tuple(pytest.approx(v) if isinstance(v, float) else v for v in row) for row in expected]


@pytest.mark.parametrize("engine_name", DATABASES)
def test_line_breaks_in_text_survive_windows_line_ends(engine):
    dialect, text = DIALECTS[engine.dialect], "\nit's\r\n.\r"
    sql = printed(dialect, nodes.select({"text": nodes.literal(text)}, None))
    assert engine.rows(sql.replace("\n", "\r\n")) == [(text,)]
