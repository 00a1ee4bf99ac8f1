"""A task: its examples, what it hides, and what it warns of."""

import copy
import pickle

import pandas as pd
import pytest

import sqlrel
from sqlrel import SqlrelError, SqlrelWarning, Task
from sqlrel.language.terms import Field, Test
from tests.estimators.support import (
    all_features,
    assert_sql_agrees,
    count_of,
    fitted,
    given,
    offered,
    run_sql,
    stump,
    warnings_given,
)

BANK = """
CREATE TABLE account (id INT PRIMARY KEY, opened DATE, size INT);
CREATE TABLE loan (id INT PRIMARY KEY, account INT REFERENCES account, day DATE, ended DATE, amount INT, status TEXT);
INSERT INTO account SELECT i, DATE '2020-01-01', i * 7 % 5 FROM range(12) t(i);
INSERT INTO loan SELECT i, i % 12, DATE '2021-01-01' + 10 * i::INT, DATE '2021-06-01' + 10 * i::INT, i * 13 % 17,
    if(i % 12 < 5, 'bad', 'good') FROM range(59, -1, -1) t(i);
"""
LOANS = """
[task]
table = "loan"
target = "status = 'bad'"
cutoff = "day"
[tables.account]
time = "opened"
[tables.loan]
time = "day"
"""
OTHER_LOANS = (("loan", "account", True), ("loan", "account", False))


def test_examples_are_the_labelled_rows_in_order_without_the_outcome(make_db):
    _, db = make_db(BANK + "UPDATE loan SET status = NULL WHERE id = 2", LOANS + 'ignore = ["amount"]')
    X, y = Task(db).examples()
    assert list(X.columns) == ["id", "account", "day", "ended", "amount"]
    assert X.id.tolist() == [0, 1, *range(3, 60)] and y.tolist() == (X.account < 5).tolist()


def test_arguments_win_over_the_schema_file(make_db):
    _, db = make_db(BANK, LOANS)
    task, other = Task(db), Task(db, "LOAN", "Amount", cutoff=False, inclusive=True)
    assert (task.table, task.target, task.cutoff, task.inclusive) == ("loan", "status = 'bad'", "day", False)
    assert (other.table, other.cutoff, other.inclusive) == ("loan", None, True)
    assert "amount" not in other.examples()[0]
    with pytest.raises(AttributeError):
        task.target = "amount"
    assert copy.copy(task).db is copy.deepcopy(task).db is db


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"table": "laon"}, "did you mean 'loan'"),
        ({"table": ["loan"]}, "table must be"),
        ({"target": "statis"}, "did you mean 'status'"),
        ({"target": "statis = 'bad'"}, "did you mean 'status'"),
        ({"target": "status ="}, "neither a column"),
        ({"target": "status; DROP TABLE loan"}, "neither a column"),
        ({"target": "amount > (SELECT 1)"}, "own row"),
        ({"target": "no_such_function(amount)"}, "no_such_function"),
        ({"target": "status + 1"}, "target 'status \\+ 1'"),
        ({"target": "nullif(amount, amount)"}, "no row where the target"),
        ({"target": 0}, "target must be"),
        ({"target": ""}, "target must be"),
        ({"cutoff": "dya"}, "did you mean 'day'"),
        ({"cutoff": "status"}, "cannot be the cutoff"),
        ({"cutoff": True}, "cutoff must name"),
        ({"inclusive": "false"}, "inclusive must be"),
    ],
)
def test_a_wrong_argument_is_named(make_db, arguments, message):
    with pytest.raises(SqlrelError, match=message):
        Task(make_db(BANK, LOANS)[1], **arguments).examples()


def test_without_a_table_the_choices_are_listed(make_db):
    with pytest.raises(SqlrelError, match="'account', 'loan'"):
        Task(make_db(BANK)[1])


def test_the_outcome_is_hidden_on_every_row_even_if_x_holds_it(make_db):
    task = Task(make_db(BANK, LOANS)[1])
    X, y = task.examples()
    wording = "\n".join(map(str, offered(task, X.assign(status=y.map(str)), y, max_depth=3)))
    assert "other loans" in wording and "status" not in wording
    assert not any("status" in str(rule) for rule in sqlrel.mine_rules(task, 1, 1))


def test_the_outcome_option_hides_more_columns_and_a_link_on_one_is_not_followed(make_db):
    task = Task(make_db(BANK, LOANS.replace("[task]", '[task]\noutcome = ["status", "account"]'))[1])
    assert list(task.examples()[0].columns) == ["id", "day", "ended", "amount"]
    assert "account" not in all_features(task)


def test_the_cutoff_cannot_be_an_outcome(make_db):
    with pytest.raises(SqlrelError, match=r"outcome.*'day'.*cutoff"):
        Task(make_db(BANK, LOANS.replace("[task]", '[task]\noutcome = ["status", "day"]'))[1])


def test_the_key_the_cutoff_and_planned_columns_are_no_outcomes(make_db):
    _, db = make_db(BANK, LOANS + 'planned = ["ended"]')
    assert list(Task(db, target="id + (ended - day) + amount").examples()[0]) == [
        "id",
        "account",
        "day",
        "ended",
        "status",
    ]


@pytest.mark.parametrize("view", ["SELECT id, account, day, status = 'bad' AS y FROM loan", "FROM inner_view"])
@pytest.mark.filterwarnings("ignore:Most rows of")
def test_hiding_follows_a_view_to_its_base_columns(make_db, view):
    views = f"""CREATE VIEW inner_view AS SELECT id, account, day, upper(status) = 'BAD' AS y FROM loan;
        CREATE VIEW example AS {view}"""
    task = Task(make_db(BANK + views, LOANS)[1], "example", "y", "day")
    wording = all_features(task)
    assert "amount" in wording and "status" not in wording


@pytest.mark.parametrize(
    ("label", "hidden"), [("sum(amount)", "loan.amount"), ("count(*) FILTER (status = 'bad')", "loan.status")]
)
def test_a_view_whose_target_hides_a_history_says_so(make_db, label, hidden):
    view = f"""CREATE VIEW example AS SELECT a.id, DATE '2022-01-01' AS moment, {label} AS y
        FROM account a LEFT JOIN loan l ON l.account = a.id AND l.day >= DATE '2021-01-01' GROUP BY ALL"""
    with pytest.warns(SqlrelWarning, match=f"computes its target from {hidden}, so"):
        Task(make_db(BANK + view, LOANS)[1], "example", "y", "moment")


@pytest.mark.parametrize("inclusive", [False, True])
def test_a_late_outcome_is_read_on_other_rows_once_known_and_never_on_its_own(make_db, inclusive):
    def with_status(status):
        change = f"UPDATE loan SET ended = day - 1, status = '{status}' WHERE id = 48"
        return Task(make_db(BANK + change, LOANS + 'late = { status = "ended" }')[1], inclusive=inclusive)

    task = with_status("bad")
    X, y = task.examples()
    known_bad = given(task, count_of(task, *OTHER_LOANS, where=[Test(Field("status"), "=", "bad")]))
    # Account 0 borrows every 120 days, and each outcome is known 151 days later.
    assert known_bad.transform(X[X.account == 0]).iloc[:, 0].tolist() == [0, 0, 1, 2, 3]
    about_status = [each for each in dict.fromkeys(offered(task, X, y)) if "status" in str(each)]
    assert any("other loans" in str(each) for each in about_status)
    if_bad, if_good = (given(each, *about_status).transform(X[X.id == 48]) for each in (task, with_status("good")))
    pd.testing.assert_frame_equal(if_bad, if_good)


def test_without_a_cutoff_a_late_outcome_stays_hidden(make_db):
    _, db = make_db(BANK, LOANS + 'late = { status = "ended" }')
    assert "status" not in all_features(Task(db, cutoff=False))


def test_the_examples_own_late_column_and_future_date_are_missing(make_db):
    _, db = make_db(BANK + "UPDATE loan SET amount = (status = 'bad')::INT", LOANS + 'late = { amount = "ended" }')
    task = Task(db)
    X, _ = task.examples()
    model = given(task, Field("amount"))
    assert model.transform(X).isna().all(axis=None)
    assert model.transform(X.assign(day=pd.Timestamp("2030-01-01"))).iloc[:, 0].tolist() == X.amount.tolist()


def test_a_row_of_x_stands_for_the_stored_row_with_its_key(make_db):
    task = Task(make_db(BANK, LOANS)[1], cutoff=False)
    X = pd.DataFrame({"id": [0, 999, 998], "account": [0, 0, 0]})
    assert given(task, count_of(task, *OTHER_LOANS)).transform(X).iloc[:, 0].tolist() == [4, 5, 5]


def test_a_keyless_table_is_dated_by_its_cutoff_and_exports_all_of_x(make_db):
    sql = "CREATE TABLE visit AS SELECT account, day AS moment, amount, status FROM loan; DROP TABLE loan"
    schema = '[tables.visit]\nkey = []\nlinks = [{ columns = "account", to = "account" }]'
    path, db = make_db(BANK + sql, schema)
    task = Task(db, "visit", "status", "moment")
    X, _ = task.examples()
    earlier = given(task, count_of(task, ("visit", "account", True), ("visit", "account", False)))
    assert earlier.transform(X[X.account == 0].sort_values("moment")).iloc[:, 0].tolist() == [0, 1, 2, 3, 4]
    assert_sql_agrees(fitted(task), path, X, ["account", "moment", "amount"])


def test_a_row_dated_at_the_cutoff_needs_at_cutoff_and_a_warning_says_so(make_db):
    sql = BANK + "DELETE FROM loan WHERE id >= 12; UPDATE loan SET day = DATE '2020-01-01'"
    marked = LOANS + 'links = [{ columns = "account", to = "account", at_cutoff = true }]'
    for schema, is_seen in ((LOANS, False), (marked, True)):
        with warnings_given() as texts:
            task = Task(make_db(sql, schema)[1])
        size = Field("size", count_of(task, OTHER_LOANS[0]).path)
        assert set(given(task, size).transform(task.examples()[0]).iloc[:, 0].notna()) == {is_seen}
        assert ["loan(account) -> account(id)" in text and "at_cutoff" in text for text in texts] == [True] * (
            not is_seen
        )


@pytest.mark.parametrize(("setting", "n_warnings"), [("", 1), ("time = false", 0)])
def test_an_undated_to_many_table_draws_a_warning(make_db, setting, n_warnings):
    _, db = make_db(BANK + "CREATE TABLE card (account INT REFERENCES account)", f"{LOANS}[tables.card]\n{setting}")
    with warnings_given() as texts:
        Task(db)
    assert ["'card' has no time column" in text for text in texts] == [True] * n_warnings


def test_an_undated_table_that_is_reached_as_siblings_draws_the_warning_too(make_db):
    sql = """
        CREATE TABLE branch (id INT PRIMARY KEY);
        CREATE TABLE account (id INT PRIMARY KEY, branch INT REFERENCES branch);
        CREATE TABLE loan (id INT PRIMARY KEY, account INT REFERENCES account, day DATE, status TEXT)"""
    with warnings_given() as texts:
        Task(make_db(sql)[1], "loan", "status", "day")
    assert ["'account' has no time column" in text for text in texts] == [True]


def test_null_times_are_counted_in_a_warning(make_db):
    with pytest.warns(SqlrelWarning, match=r"account\.opened is NULL in 3 ") as caught:
        Task(make_db(BANK.replace("DATE '2020-01-01'", "if(i < 3, NULL, DATE '2020-01-01')"), LOANS)[1])
    assert caught[0].filename == __file__


def test_a_numeric_cutoff_leaves_dates_out_with_a_warning(make_db):
    _, db = make_db(BANK, '[tables.loan]\ntime = "amount"\n[tables.account]\ntime = false')
    with warnings_given() as texts:
        task = Task(db, "loan", "status", "amount")
    assert {text.split()[0] for text in texts} == {"account.opened", "loan.day", "loan.ended"}
    assert "ended" not in all_features(task)


def test_a_null_cutoff_is_refused_and_gives_null_in_sql(make_db):
    path, db = make_db(BANK, LOANS)
    model = fitted(Task(db))
    run_sql(path, "UPDATE loan SET day = NULL WHERE id = 3")
    X, y = model.task.examples()
    for call in (lambda: model.predict(X), lambda: sqlrel.ForestClassifier(model.task).fit(X, y)):
        with pytest.raises(SqlrelError, match=r"loan\.day is NULL or infinite in 1 of the examples, first in row 4"):
            call()
    for what in ("predictions", "features"):
        rows = run_sql(path, model.to_sql(what=what)).set_index("id")
        assert rows.index[rows.isna().all(axis=1)].tolist() == [3]


@pytest.mark.parametrize(
    ("leak", "schema", "culprit", "words"),
    [
        ("ALTER TABLE loan ADD letter TEXT; UPDATE loan SET letter = upper(status)", "", "letter", "is left out"),
        (
            "CREATE TABLE notice (loan INT REFERENCES loan);"
            "INSERT INTO notice SELECT id FROM loan WHERE status = 'bad'",
            "[tables.notice]\ntime = false",
            "notice",
            "nearly determines",
        ),
    ],
)
@pytest.mark.parametrize("name", ["ForestClassifier", "BoostedTreesClassifier", "RuleBoostClassifier"])
def test_a_feature_that_nearly_determines_the_target_is_named(make_db, name, leak, schema, culprit, words):
    with warnings_given() as texts:
        fitted(Task(make_db(BANK + leak, LOANS + schema)[1]), name)
    assert any(culprit in text and words in text for text in texts)


@pytest.mark.filterwarnings("ignore:.*nearly determines", "ignore:.*learned nothing")
def test_keys_and_links_are_features_only_if_categorical(make_db):
    sql = (
        BANK
        + "DELETE FROM loan WHERE account NOT IN (0, 11);"
        + "UPDATE loan SET amount = 0, day = DATE '2000-01-01', ended = NULL"
    )
    assert stump(Task(make_db(sql, LOANS)[1])).features_ == []
    assert "account" in str(stump(Task(make_db(sql, LOANS + 'categorical = ["account"]')[1])).features_[0])


def test_a_pickled_task_holds_a_location_and_no_rows(make_db):
    task = Task(make_db(BANK, LOANS)[1])
    pickled = pickle.dumps(task)
    assert b"good" not in pickled
    pd.testing.assert_frame_equal(pickle.loads(pickled).examples()[0], task.examples()[0])
