"""Bad input gets a short message, and its advice works."""

import re

import pytest

import sqlrel
from tests.cli.conftest import calls, run  # noqa: F401
from tests.stored.test_layouts import AT, LABELS_AND_LOG, dimension, event_log

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

TABLE = "CREATE TABLE t AS SELECT i id, i * 2 a, 'x' b, DATE '2024-01-01' d FROM range(9) r(i)"
CHAIN = ", ".join(f'c{n} = "c{n - 1} + c{n - 1}"' for n in range(1, 40))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('derived = { x = "aa + 1" }', "did you mean 'a'"),
        ('derived = { x = "sum(a)" }', "only its own row"),
        ('derived = { x = "(SELECT 1)" }', "no subquery"),
        ('derived = { x = "d < current_date" }', "which changes"),
        ('derived = { x = "a; DROP TABLE t" }', "not a SQL expression"),
        ('derived = { x = "nonesuch(a)" }', "Cannot compute the derived column t.x"),
        ('derived = { x = "[a]" }', "not a SQL expression|Cast it"),
        ('derived = { A = "id" }', "no other column"),
        (f'derived = {{ c0 = "a", {CHAIN} }}', "too many others"),
        ('time_units = { a = "years" }', '"seconds" or "milliseconds"'),
        ('time = ["a", "b"]', "a is of type integer"),
        ("missing = [true]", "words or numbers"),
        ('missing = { c = ["-"] }', "no column 'c'"),
        ('valid_from = "d"', "needs both versions_of"),
        ('links = [{ columns = "a", to = "t", where = { d = 1 } }]', "cannot equal 1"),
        ('implied_by = "a"', "another name"),
        ('[tables.u]\nimplied_by = "idd"', "did you mean 'id'"),
        ("key = " + "[" * 5000 + "]" * 5000, "nested too deeply"),
        ("key." + "a." * 900 + "a = 1", "must be a column name"),
        ("\n".join(f"[tables.t{n}]" for n in range(20_000)), "There are more faults"),
    ],
    ids=range(20),
)
def test_a_fault_in_the_file_is_named_briefly(make_db, line, message):
    with pytest.raises(sqlrel.SqlrelError, match=message) as raised:
        make_db(TABLE, f"[tables.t]\n{line}")
    assert len(str(raised.value)) < 2500


@pytest.mark.parametrize("option", ["target", "cutoff", "where"])
@pytest.mark.parametrize("text", [" + ".join(["a"] * 1500), "(" * 1500 + "a" + ")" * 1500], ids=["long", "deep"])
def test_a_huge_expression_is_refused_briefly(make_db, option, text):
    with pytest.raises(sqlrel.SqlrelError) as raised:
        sqlrel.Task(make_db(TABLE)[1], "t", **{"target": "b", option: text}).examples()
    assert len(str(raised.value)) < 400


def test_the_advice_on_an_epoch_under_dates_works(make_db):
    sql = event_log(f"epoch({AT})::BIGINT x")
    with pytest.raises(sqlrel.SqlrelError) as raised:
        make_db(sql, '[tables.events]\ndates = { x = "%s" }')
    _, db = make_db(sql, "[tables.events]\n" + re.search("time_units = {.*}", str(raised.value))[0])
    assert db.schema.table("events").column("x").type.is_moment


def test_the_advice_on_a_link_to_repeated_values_works(make_db):
    link = '[tables.{}]\nlinks = [{{ columns = "customer_id", to = "{}", to_columns = "customer_id" }}]\n'
    with pytest.raises(sqlrel.SqlrelError, match="versions_of and valid_from") as raised:
        sqlrel.Task(make_db(LABELS_AND_LOG, link.format("transactions", "labels"))[1], "labels", "churned", "time")
    advice = re.search(r'(\[tables.NAME\]) (implied_by = ".*")', str(raised.value))
    task = sqlrel.Task(make_db(LABELS_AND_LOG, "\n".join(advice.groups()))[1], "labels", "churned", "time")
    assert task.problem.schema.table_names == ["NAME", "labels", "transactions"]

    versions = '[tables.dim_customer]\nversions_of = "customer_id"\nvalid_from = "valid_from"'
    _, db = make_db(dimension("NULL::DATE"), link.format("orders", "dim_customer") + versions)
    assert len(sqlrel.Task(db, "orders", "returned", "order_date").examples()[0]) == 60


def test_ignore_and_skip_on_the_command_line(run):  # noqa: F811
    def rules(options):
        found = run(f"mine calls.duckdb --schema calls.toml --no-cutoff --max-conditions 1 --json {options}").json
        return "\n".join(each["rule"] for each in found["rules"])

    everything, fewer = rules(""), rules("--ignore part --ignore PERSON.fold --skip call")
    assert [(word in everything, word in fewer) for word in ("part", "fold", "call")] == [(True, False)] * 3
    assert "did you mean 'call'" in run("mine calls.duckdb --table person --skip cals").err
    assert "--ignore TABLE.part" in run("mine calls.duckdb --ignore part").err
