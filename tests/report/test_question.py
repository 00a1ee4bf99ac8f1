"""The heading is the question in words, and no class reads as a count."""

import pytest

import sqlrel
from sqlrel.cli.report import _class_and_name
from sqlrel.models.model import Ensemble, Model
from sqlrel.report.question import ask
from sqlrel.report.schema_map import map_schema
from tests.estimators.support import run_sql

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

SQL = """
CREATE TABLE customers (id INT PRIMARY KEY, joined DATE, due DATE, paid DATE, is_cancelled BOOL, stars INT, target INT);
INSERT INTO customers SELECT i, '2023-01-01', '2023-02-01', DATE '2023-01-25' + i::INT, i % 2 = 0, i % 3, i % 2
    FROM range(12) t(i);
CREATE TABLE sale (customer INT REFERENCES customers, day DATE, amount DOUBLE);
INSERT INTO sale SELECT i % 12, DATE '2023-01-02' + i::INT, i FROM range(300) t(i);
CREATE TABLE visit (customer INT REFERENCES customers, day DATE);
INSERT INTO visit SELECT customer, day FROM sale;
CREATE TABLE churn (customer INT REFERENCES customers, day DATE, target INT);
INSERT INTO churn SELECT id, '2023-06-01', target FROM customers;
CREATE TABLE "customer-spend" (customer INT REFERENCES customers, day DATE, label DOUBLE);
INSERT INTO "customer-spend" FROM churn;
"""
YES_OR_NO = (False, True)
NEXT = {"table": "customers", "horizon": "30 days"}
OWN = {"table": "customers", "cutoff": False}


@pytest.fixture(scope="module")
def model_of(tmp_path_factory):
    run_sql(path := tmp_path_factory.mktemp("question") / "shop.duckdb", SQL)
    db = sqlrel.connect(path)
    return lambda classes, **task: Model("", sqlrel.Task(db, **task).problem, Ensemble((), ()), classes)


@pytest.mark.parametrize(
    ("target", "classes", "question", "names"),
    [
        ("count(sale.*) = 0", YES_OR_NO, "Which customers will have no sales", ["some sales", "no sales"]),
        (
            "count(sale.*) > 2",
            YES_OR_NO,
            "Which customers will have at least 3 sales",
            ["fewer than 3 sales", "at least 3 sales"],
        ),
        (
            "count(sale.*) + count(visit.*) >= 1",
            YES_OR_NO,
            "Which customers will have any sales or visits",
            ["no sales or visits", "some sales or visits"],
        ),
        (
            "max((sale.amount > 9)::int)",
            (0, 1),
            "Which customers will have any sales (where amount is over 9)",
            ["no", "yes"],
        ),
        (
            "min(sale.amount) <= 3",
            YES_OR_NO,
            "For which customers will the lowest amount of sales be at most 3",
            ["no", "yes"],
        ),
        ("count(sale.*)", (0, 1, 2), "How many sales will each customer have", ["0 sales", "1 sale", "2 sales"]),
        ("round(sum(sale.amount), 2)", (), "What will each customer's total amount of sales be", []),
    ],
)
def test_a_question_of_the_future(model_of, target, classes, question, names):
    asked = ask(model_of(classes, **NEXT, target=target), {})
    assert (asked.question, asked.named(classes)) == (f"{question} in the next 30 days?", names)


NONE, LITTLE = "if there are no sales", "if the total amount of sales is under 9"


@pytest.mark.parametrize(
    ("target", "question", "meanings"),
    [
        (
            "CASE WHEN count(sale.*) = 0 THEN 'gone' WHEN sum(sale.amount) < 9 THEN 'small' ELSE 'big' END",
            "Will each customer be “gone”, “small” or “big”",
            {"gone": NONE, "small": f"otherwise, {LITTLE}", "big": "otherwise"},
        ),
        (
            "if(count(sale.*) = 0, '休眠', (CASE WHEN sum(sale.amount) < 9 THEN 'b' ELSE '休眠' END))",
            "Will each customer be “休眠” or “b”",
            {"休眠": f"{NONE}; otherwise, and then otherwise", "b": f"otherwise, and then {LITTLE}"},
        ),
        (
            "CASE count(sale.*) WHEN 0 THEN -1 WHEN 1 THEN 0.5 ELSE 2 END",
            "What will each customer's outcome be",
            {-1.0: NONE, 0.5: "otherwise, if the number of sales is 1", 2.0: "otherwise"},
        ),
        (
            "CASE WHEN sum(sale.amount) < 9 THEN 1 ELSE 0 END",
            "What will each customer's outcome be",
            {1: LITTLE, 0: "otherwise"},
        ),
    ],
)
def test_classes_are_defined_in_the_order_of_their_branches(model_of, target, question, meanings):
    asked = ask(model_of(tuple(sorted(meanings)), **NEXT, target=target), {})
    assert asked.question == f"{question} in the next 30 days?" and list(asked.meanings.items()) == list(
        meanings.items()
    )


def test_an_outcome_that_has_no_wording_is_given_as_written(model_of):
    target = "CASE WHEN count(sale.*) = 0 THEN 0 ELSE sum(sale.amount) END"
    for classes in ((), (0, 1, 2)):
        asked = ask(model_of(classes, **NEXT, target=target), {})
        assert asked.definition == target and not asked.meanings


@pytest.mark.parametrize(
    ("task", "classes", "question", "names"),
    [
        (OWN | {"target": "is_cancelled"}, YES_OR_NO, "Which customers are cancelled?", ["not cancelled", "cancelled"]),
        (OWN | {"target": "stars"}, (0, 1, 2), "What is each customer's stars?", ["stars 0", "stars 1", "stars 2"]),
        (OWN | {"target": "target"}, (0, 1), "What is each customer's outcome?", ["no", "yes"]),
        (OWN | {"target": "paid > due"}, YES_OR_NO, "For which customers is paid after due?", ["no", "yes"]),
        (
            {"table": "churn", "target": "target", "cutoff": "day"},
            (0, 1),
            "Which customers will be marked “churn”?",
            ["not churn", "churn"],
        ),
        (
            {"table": "customer-spend", "target": "label", "cutoff": "day"},
            (),
            "What will each customer's spend be?",
            [],
        ),
    ],
)
def test_a_prepared_label(model_of, task, classes, question, names):
    asked = ask(model_of(classes, **task), {})
    assert (asked.question, asked.named(classes)) == (question, names)


def test_who_is_asked_about_and_where_the_map_starts(model_of):
    model = model_of(YES_OR_NO, **NEXT, target="count(sale.*) = 0", where="count(sale.*) > 0", lookback="1 month")
    asked = ask(model, {True: "leaves"})
    assert asked.scope == "Asked of each customer with sales in the last month, from what was known at the time."
    assert asked.named(YES_OR_NO) == ["some sales", "leaves"]
    boxes = map_schema(model).boxes
    assert boxes[0].name == "customers" and model.problem.table not in {box.name for box in boxes}
    with pytest.raises(sqlrel.SqlrelError, match="predicts no classes"):
        ask(model_of((), **NEXT, target="sum(sale.amount)"), {1: "one"})


def test_a_class_on_the_command_line_may_hold_an_equals_sign():
    assert _class_and_name("<=50k=a=b", ("<", "<=50K", ">50K")) == ("<=50K", "a=b")
    assert _class_and_name("10=ten", (1, 10)) == (10, "ten")
