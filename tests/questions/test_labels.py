"""Examples, labels and earlier outcomes, against their twin."""

from datetime import date, datetime

import duckdb
import numpy as np
import pandas as pd
import pytest

import sqlrel
from sqlrel.language.terms import Earlier, Step
from sqlrel.task import read_examples, schedule
from tests.estimators.support import count_of, given
from tests.extent import IS_FULL
from tests.questions.market import (
    TARGETS,
    Twin,
    Window,
    arrow,
    as_given,
    connect,
    labels_of,
    make_market,
    moment,
    random_question,
    shifted,
    task_of,
)

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

CHURN = "count(sale.*) = 0"


def earlier_outcomes(task):
    to_customer = Step(task.problem.entity_link, True)
    to_region = Step(task.problem.schema.links_from("customer")[0], True)
    label = "much" if "CASE" in task.target else None
    return [Earlier(n, str(task.horizon), via, label) for n in (1, 3) for via in ((), (to_customer, to_region))]


@pytest.mark.parametrize("seed", range((3 if IS_FULL else 1) * len(TARGETS)))
@pytest.mark.sampled
def test_labels_and_earlier_outcomes_are_the_twins(seed):
    twin, cutoffs = random_question(seed)
    task = task_of(twin, cutoffs=cutoffs)
    assert labels_of(twin, task) == pytest.approx(twin.labels(cutoffs))
    X, features = task.examples()[0], earlier_outcomes(task)
    expected = [
        [twin.earlier(twin.market["customer"][key], as_given(twin, c), f.n_horizons, f.via, f.label) for f in features]
        for key, c in X.itertuples(index=False)
    ]
    np.testing.assert_allclose(given(task, *features).transform(X), np.array(expected, float), atol=1e-8)


@pytest.mark.parametrize("seed", range(3))
def test_the_printed_query_gives_the_examples(seed):
    twin, cutoffs = random_question(seed)
    with duckdb.connect() as connection:
        for name, rows in arrow(twin.market).items():
            connection.register(name, rows)
        rows = connection.execute(task_of(twin, cutoffs=cutoffs).to_sql()).fetchall()
    assert {(key, cutoff): label for key, cutoff, label in rows} == pytest.approx(twin.labels(cutoffs))


@pytest.mark.parametrize(
    ("clock", "options", "days"),
    [
        # The last day, 200, is whole, so a window that leaves out its end may end on 201.
        ("date", {"horizon": "40 days"}, [41, 81, 121, 161]),
        ("date", {"horizon": "40 days", "inclusive": True}, [40, 80, 120, 160]),
        ("date", {"horizon": "40 days", "every": "50 days"}, [61, 111, 161]),
        ("date", {"horizon": "40 days", "where": "count(sale.*) > 1", "lookback": "70 days"}, [81, 121, 161]),
        ("timestamp", {"horizon": "40 days"}, [40, 80, 120, 160]),
        ("number", {"horizon": 40}, [41, 81, 121, 161]),
    ],
)
def test_cutoffs_step_back_from_the_last_whose_horizon_is_covered(clock, options, days):
    market = make_market(0, clock)
    market["sale"][1]["sold"] = moment(clock, 0)
    X, _ = sqlrel.Task(connect(market), "customer", CHURN, **options).examples()
    assert [as_given(Twin(market, "", ""), each) for each in sorted(set(X.cutoff))] == [moment(clock, d) for d in days]


def test_cutoffs_a_month_apart_keep_their_day_after_a_short_month():
    market = make_market(0)
    market["sale"][0]["sold"] = date(2024, 4, 29)
    twin = Twin(market, CHURN, "1 month")
    cutoffs = [date(2023, 11, 30), date(2023, 12, 30), date(2024, 1, 30), date(2024, 2, 29), date(2024, 3, 30)]
    assert labels_of(twin, task_of(twin)) == twin.labels(cutoffs)


@pytest.mark.parametrize("clock", ["date", "timestamp"])
@pytest.mark.parametrize("stray", [datetime(9999, 12, 31), datetime(2099, 1, 1), datetime(1900, 1, 1)])
@pytest.mark.sampled
def test_stray_dates_neither_end_nor_start_the_data(clock, stray):
    twin = Twin(make_market(0, clock), CHURN, "20 days")
    clean = labels_of(twin, task_of(twin))
    odd = {**twin.market["sale"][0], "customer_id": 0, "sold": stray if clock == "timestamp" else stray.date()}
    twin.market["sale"] += [{**odd, "id": 1000 + i} for i in range(3)]
    assert labels_of(twin, task := task_of(twin)) == clean
    if stray.year == 1900:
        assert "placeholder_time" in [finding.kind for finding in task.findings]
    else:
        assert "apart from 3 with a stray time" in task.describe()


def test_the_question_is_said_back():
    twin = Twin(make_market(0), "avg(amount)", "20 days", where="count(sale.*) > 1", lookback="1 month")
    cutoffs = [moment("date", day) for day in (50, 100)]
    labels, pairs = twin.labels(cutoffs), [(each, c) for each in twin.market["customer"] for c in cutoffs]
    n_absent, n_counted = sum(not twin.exists(*pair) for pair in pairs), sum(twin.counts(*pair) for pair in pairs)
    lines = task_of(twin, cutoffs=cutoffs).describe().splitlines()
    assert lines[0] == (
        "For each customer where the number of sales in the last month is over 1, "
        "predict the average amount of sales in the next 20 days."
    )
    assert lines[1] == "2 cutoffs from 2023-11-20 to 2024-01-09."
    assert lines[3].startswith(f"{len(labels)} examples of {len({key for key, _ in labels})} customers; ")
    assert lines[4] == (
        f"Left out: of 24 pairs of a customer and a cutoff, {n_absent} where the customer did not exist yet; "
        f"{24 - n_absent - n_counted} that do not pass the filter; {n_counted - len(labels)} whose target is NULL."
    )


def test_too_many_examples_are_thinned_whatever_the_order_of_rows(monkeypatch):
    twin = Twin(make_market(0), CHURN, "20 days")
    everything = labels_of(twin, task_of(twin))
    monkeypatch.setattr(read_examples, "MAX_COLLECTED", 30)
    some = labels_of(twin, task_of(twin))
    assert len(some) == 30 and some.items() < everything.items()
    assert f"a random sample of all {len(everything)}" in task_of(twin).describe()
    twin.market["customer"].reverse()
    assert labels_of(twin, task_of(twin)) == some


def test_too_many_cutoffs_keep_the_latest(monkeypatch):
    twin = Twin(make_market(0), CHURN, "7 days")
    everything = sorted({cutoff for _, cutoff in labels_of(twin, task_of(twin))})
    monkeypatch.setattr(schedule, "MAX_CANDIDATES", 12 * 15)
    assert sorted({cutoff for _, cutoff in labels_of(twin, task_of(twin))}) == everything[-15:]
    assert f"{len(everything) - 15} earlier cutoffs would be too much work" in task_of(twin).describe()


def test_the_schema_file_can_ask_the_question():
    twin = Twin(make_market(0), CHURN, "20 days", where="count(sale.*) > 1", lookback="1 month")
    asked = f'[task]\ntable = "customer"\ntarget = "{CHURN}"\nhorizon = "20 days"\nwhere = "{twin.where}"\n'
    db = connect(twin.market, more_schema=f'{asked}lookback = "1 month"\ncutoffs = [2024-01-01, "2024-02-01"]')
    assert labels_of(twin, sqlrel.Task(db)) == twin.labels([date(2024, 1, 1), date(2024, 2, 1)])
    assert labels_of(twin, sqlrel.Task(db, every="30 days")) == labels_of(twin, task_of(twin, every="30 days"))


def test_a_stored_example_is_labelled_from_its_own_cutoff_once_that_has_settled():
    market = make_market(1)
    market["customer"][0]["joined"] = moment("date", 190)
    task = sqlrel.Task(connect(market), "customer", "count(sale.*)", "joined + INTERVAL 3 DAY", horizon="20 days")
    X, y = task.examples()
    windows = [
        Window(market, each, shifted(each["joined"], "3 days"), shifted(each["joined"], "23 days"), False)
        for each in market["customer"][1:]
    ]
    assert (X.id.tolist(), y.tolist()) == (list(range(1, 12)), [len(each.sales) for each in windows])
    assert "1 whose horizon runs past the end of the data" in task.describe()


def test_a_computed_cutoff_hides_rows_and_need_not_be_in_x():
    market = make_market(2, "timestamp")
    task = sqlrel.Task(connect(market), "customer", "budget > 3", "joined + INTERVAL 36 HOUR")
    X, model = task.examples()[0], given(task, count_of(task, ("sale", "customer_id", False)))
    cutoffs = [each["joined"] + pd.Timedelta(hours=36) for each in market["customer"]]
    expected = [len(Window(market, each, None, cutoffs[each["id"]], False).sales) for each in market["customer"]]
    assert X.cutoff.tolist() == cutoffs and any(expected)
    for rows in (X, X.drop(columns="cutoff")):
        assert model.transform(rows).iloc[:, 0].tolist() == expected


def test_a_filter_needs_no_horizon():
    market = make_market(3)
    X, _ = sqlrel.Task(connect(market), "customer", "budget > 3", False, where="count(sale.*) > 20").examples()
    n_sales = pd.Series([each["customer_id"] for each in market["sale"]]).value_counts()
    assert X.id.tolist() == sorted(n_sales.index[n_sales > 20]) != []


@pytest.mark.parametrize("inclusive", [False, True])
def test_a_prepared_label_is_known_to_other_examples_once_its_horizon_has_passed(make_db, inclusive):
    days = ["2024-01-31", "2024-02-28", "2024-02-29", "2024-03-01"]
    _, db = make_db(
        f"""CREATE TABLE person (id INT PRIMARY KEY); INSERT INTO person VALUES (1);
        CREATE TABLE visit (person INT REFERENCES person, day DATE, spent DOUBLE, PRIMARY KEY (person, day));
        INSERT INTO visit SELECT 1, unnest({days})::DATE, 5"""
    )
    task = sqlrel.Task(db, "visit", "spent", "day", inclusive, horizon="1 month")
    total = count_of(task, ("visit", "person", True), ("visit", "person", False), function="sum", of="spent")
    assert given(task, total).transform(task.examples()[0]).iloc[:, 0].tolist() == [0, 0, 5, 5]
