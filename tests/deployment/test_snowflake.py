"""Snowflake cannot be run here. Its SQL is parsed, and may call only functions that its reference documents."""

import json
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
import sqlglot
from sqlglot.tokens import TokenType

from sqlrel import SqlrelError
from sqlrel.export.dialects import DIALECTS
from sqlrel.export.opening import find_scored, open_model
from sqlrel.export.queries import all_queries
from sqlrel.schema.tables import Storage
from tests.deployment import dbt_models
from tests.deployment.awkward import make_case
from tests.deployment.club import club_tables, club_task, estimator_of, every_function, few_features
from tests.deployment.engines import split
from tests.deployment.exporting import export
from tests.extent import seeds

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

SAMPLES = Path(__file__).parents[1] / "samples"
DOCUMENTED = set(
    """
    ABS AVG CAST COALESCE COLLATE CONTAINS CONVERT_TIMEZONE COUNT CURRENT_SCHEMA CURRENT_TIMESTAMP DATEADD DATEDIFF
    DATE_FROM_PARTS DATE_PART DAY DAYOFWEEKISO DENSE_RANK EXP FIRST_VALUE FLOOR GREATEST HOUR IFF LEAD LEAST LENGTH LN
    MAX MEDIAN MIN MONTH NULLIF POLICY_REFERENCES REGEXP_LIKE ROUND ROW_NUMBER SQRT SUBSTR SUM TO_NUMBER
    TO_TIMESTAMP_LTZ TO_TIMESTAMP_NTZ TRANSLATE TRIM TRY_TO_DECIMAL TRY_TO_DOUBLE YEAR
    """.split()  # noqa: SIM905
)
NOT_FUNCTIONS = {"TIMESTAMP_NTZ", "TABLE"}


def assert_is_documented(sql):
    sqlglot.parse_one(sql, "snowflake")
    tokens = sqlglot.tokenize(sql, "snowflake")
    quoted = (TokenType.IDENTIFIER, TokenType.STRING)
    # A call has no space before its bracket, and a keyword has.
    called = {
        name.text.upper()
        for name, bracket in pairwise(tokens)
        if bracket.text == "("
        and bracket.start == name.end + 1
        and name.text.isidentifier()
        and name.token_type not in quoted
    }
    assert called and called - NOT_FUNCTIONS <= DOCUMENTED


def texts(model, cutoff=None):
    return [each.text for each in all_queries(model, DIALECTS["snowflake"], find_scored(model.problem, None, cutoff))]


@pytest.fixture
def model(tmp_path):
    task = club_task(tmp_path, club_tables())
    return estimator_of(task, few_features(task))


def test_the_check_refuses_duckdbs_sql(model):
    with pytest.raises(AssertionError, match="EPOCH_US"):
        assert_is_documented(model.to_sql("duckdb"))


@pytest.mark.parametrize("cutoff", [None, "now"])
def test_every_function(model, cutoff):
    assert_is_documented(texts(estimator_of(model.task, every_function(model.task), 30).fitted_model(), cutoff)[1])


@pytest.mark.parametrize("seed", seeds(0, 12))
def test_random_features(seed):
    assert_is_documented(texts(make_case(seed, 8, holds_nan=True).model)[1])


@pytest.mark.parametrize("name", ["v3-stored", "v3-clients-question", "v4-season", "v4-range", "v4-wait"])
def test_stored_times_questions_seasons_ranges_and_waits(name):
    assert_is_documented(texts(open_model(SAMPLES / f"model-{name}.json"))[-1])


def test_the_script_guards_and_keeps_grants_and_never_drops(model):
    result = json.loads(export(model, "--dialect", "snowflake", "--target-schema", "scoring", "--store", "--json"))
    statements = split(result["script"])
    for statement in (each for each in statements if "SELECT" in each and "EXECUTE IMMEDIATE" not in each):
        assert_is_documented(statement)
    assert "was not made by sqlrel" in statements[0] and "was not made by sqlrel" in result["refresh"]
    assert result["script"].count("COPY GRANTS") == 2 and "DROP " not in result["script"]
    assert 'FROM "SCORING"."MEMBER"' in result["script"]


def test_names_are_in_upper_case_unless_they_were_read_from_snowflake(model):
    assert '"VISIT"' in (sql := model.to_sql("snowflake")) and '"p_True"' in sql and '"visit"' not in sql
    fitted = model.fitted_model()
    schema, visit = fitted.problem.schema, fitted.problem.schema.table("visit")
    visit = replace(visit, columns=tuple(replace(each, storage=Storage("snowflake", "")) for each in visit.columns))
    model.adopt(replace(fitted, problem=replace(fitted.problem, schema=schema.with_table(visit))))
    assert '"visit"' in (sql := model.to_sql("snowflake")) and '"came"' in sql and '"VISIT"' not in sql


def test_dbt_models(model, tmp_path):
    export(model, "--dialect", "snowflake", "--dbt", tmp_path, "--store", "--cutoff-parameter")
    settings, sql = dbt_models.rendered(tmp_path, "sqlrel_predictions", str, str)
    assert settings["copy_grants"] and '"VISIT"' in sql
    assert_is_documented(sql)
    assert_is_documented(dbt_models.rendered(tmp_path, "sqlrel_scores", str, str, is_incremental=True)[1])


def test_nothing_is_created_before_the_rows_have_been_read_to_verify(model):
    class Refusing:
        def cursor(self):
            return self

        def execute(self, sql):
            raise RuntimeError(sql)

        def close(self):
            pass

    with pytest.raises(SqlrelError, match=r"Cannot read '\w+' in Snowflake: SELECT COUNT"):
        model.create_views(Refusing(), dialect="snowflake")
