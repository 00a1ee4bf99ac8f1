"""A question that cannot be answered gets a short message with the fix."""

import re

import pytest

import sqlrel
from tests.questions.market import connect, make_market

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

CHURN = {"table": "customer", "target": "count(sale.*) = 0", "horizon": "20 days"}
BANK = """
CREATE TABLE account (id INT PRIMARY KEY);
CREATE TABLE transfer (sender INT REFERENCES account, receiver INT REFERENCES account, day DATE);
CREATE TABLE card (account INT REFERENCES account, colour TEXT);
INSERT INTO account FROM range(3);
INSERT INTO transfer SELECT 0, 1 + i % 2, DATE '2024-01-01' + i::INT FROM range(100) t(i);
INSERT INTO card VALUES (0, 'red'), (0, 'blue');
"""


@pytest.fixture(scope="module")
def db():
    return connect(make_market(0))


def refusal(db, **options):
    with pytest.raises(sqlrel.SqlrelError) as raised:
        sqlrel.Task(db, **options).examples()
    assert len(str(raised.value)) < 330
    return str(raised.value)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"target": "count(sael.*) = 0"}, "unknown table 'sael'.*'sale'"),
        ({"where": "count(sales.*) > 0"}, "filter.*unknown table 'sales'.*'sale'"),
        ({"target": "sum(sale.amuont)"}, "'amuont'.*'amount'"),
        ({"horizon": None}, "--horizon"),
        ({"horizon": None, "cutoff": "joined"}, "--horizon"),
        ({"horizon": 20}, 'needs a unit, such as "20 days"'),
        ({"horizon": "1.5 months"}, "horizon must be a length"),
        ({"horizon": "-3 days"}, "horizon must be a length"),
        ({"target": "count(*) = 0"}, r"as in count\(sale.\*\)"),
        ({"target": "sale.amount > 3"}, r"Aggregate it, as in max\(sale.amount\)"),
        ({"target": "stddev(sale.amount)"}, "Use count, .*median"),
        ({"target": "max(count(sale.*))"}, "one aggregate inside another"),
        ({"target": "max(sale.sold)"}, "is a time"),
        ({"target": "budget > 3"}, "same at every cutoff"),
        ({"target": "count(sale.*) > (SELECT 1)"}, "no subquery"),
        ({"target": "count(sale.*) = 0; DROP TABLE sale"}, "not a SQL expression"),
        ({"where": "joined < current_date"}, "write cutoff"),
        ({"where": "count(sale.*)"}, "must be true or false"),
        ({"where": "budget > 100"}, "no example.*do not pass the filter"),
        ({"lookback": "9 days"}, "Add one: --where"),
        ({"cutoffs": ["2024-04-10"]}, "not known yet.*List cutoffs up to 2024-03-30"),
        ({"cutoffs": ["01/02/2024"]}, "dates such as 2024-01-31"),
        ({"cutoffs": ["2024-01-01"], "every": "7 days"}, "not both"),
        ({"cutoff": "joined", "every": "7 days"}, "Give one of them"),
        ({"cutoff": "joinde - INTERVAL 1 DAY"}, "'joinde'.*'joined'"),
        ({"table": "line"}, "has no key"),
        ({"target": "budget", "horizon": None, "where": "budget > 1"}, "part of the outcome"),
    ],
)
def test_the_message_names_the_fault_and_the_fix(db, changes, expected):
    assert re.search(expected, refusal(db, **CHURN | changes))


def test_too_little_history_names_a_horizon_that_fits(db):
    [fitting] = re.findall(r'Try --horizon "(.*)"', refusal(db, **CHURN | {"horizon": "3 months"}))
    assert sqlrel.Task(db, **CHURN | {"horizon": fitting}).examples()[0].cutoff.nunique() == 2


def test_an_ambiguous_path_lists_the_ways_and_each_can_be_named(make_db):
    _, db = make_db(BANK)
    asked = {"table": "account", "horizon": "10 days", "cutoffs": ["2024-02-01"]}
    ways = sorted(set(re.findall('"transfer[^"]*"', refusal(db, target="count(transfer.*)", **asked))))
    assert ways == ['"transfer (receiver)"', '"transfer (sender)"']
    counts = [sqlrel.Task(db, target=f"count({way}.*)", **asked).examples()[1].tolist() for way in ways]
    assert counts == [[0, 5, 5], [10, 0, 0]]


def test_a_table_with_no_time_has_no_window(make_db):
    _, db = make_db(BANK)
    message = refusal(db, table="account", target="count(card.*) > 0", horizon="10 days")
    assert "'card' has no time" in message and '[tables.card] time = "COLUMN"' in message
