"""Planted faults are named, and data that only goes on as it did raises no alarm."""

import pytest

from sqlrel.language.terms import Age, Attribute, Calendar, Condition, Field, Holds, Ratio, Step, Test, over
from tests.extent import IS_FULL
from tests.monitoring.shops import TRAINED, finding, kinds, prepared_shop, quietly, raw_shop

pytestmark = quietly


def features_of(problem):
    """Some that stay put, and some of each kind that moves with time."""
    links = {(link.table, link.to): link for link in problem.schema.links}
    customer = (Step(links[problem.table, "customer"], True),)
    store = (*customer, Step(links["customer", "store"], True))
    purchases, tickets = ((*customer, Step(links[name, "customer"], False)) for name in ("purchase", "ticket"))
    recent = Condition(1, Test(Age("bought_on"), "within", 60))
    return [
        over(purchases).where(recent).where(Condition(1, Test(Field("delivery"), "=", "late"))),
        over(purchases, "sum", Attribute(1, Field("amount"))).where(recent),
        over(purchases).where(Condition(1, Test(Field("channel"), "=", "web"))),
        over(tickets).where(Condition(1, Test(Age("opened_on"), "within", 120))),
        Holds(Test(Field("plan", customer), "=", "plus")),
        Holds(Test(Field("region", store), "=", "north")),
        over(purchases),
        over(purchases, "max", Attribute(1, Age("bought_on"))),
        Ratio(over(purchases).where(recent), over(purchases)),
        Age("joined_on", customer),
        Calendar("month"),
    ]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return raw_shop(tmp_path_factory.mktemp("faults")).record(features_of)


LATELY = "bought_on >= '2023-10-20'"
FAULTS = {
    "stopped": (
        "DELETE FROM ticket WHERE closed_on >= '2023-09-15'",
        "stopped_table",
        "ticket",
        "no row after 2023-09",
    ),
    "emptied": ("DELETE FROM ticket", "stopped_table", "ticket", "is empty"),
    "cents": (f"UPDATE purchase SET amount = amount * 100 WHERE {LATELY}", "changed_unit", "purchase.amount", "larger"),
    "pounds": (
        f"UPDATE purchase SET amount = amount / 2.2 WHERE {LATELY}",
        "changed_unit",
        "purchase.amount",
        "smaller",
    ),
    "all in cents": ("UPDATE purchase SET amount = amount * 100", "changed_unit", "purchase.amount", "times larger"),
    "unfilled": (f"UPDATE purchase SET amount = NULL WHERE {LATELY}", "missing_values", "purchase.amount", "100%"),
    "new channel": (
        f"UPDATE purchase SET channel = 'kiosk' WHERE {LATELY} AND purchase_id % 5 = 0",
        "new_category",
        "purchase.channel",
        "is kiosk",
    ),
    "lost channel": (
        f"UPDATE purchase SET channel = 'app' WHERE {LATELY} AND channel = 'web'",
        "lost_category",
        "purchase.channel",
        "is web in none",
    ),
    "respelled": ("UPDATE purchase SET delivery = upper(delivery)", "lost_category", "purchase.delivery", "is late"),
    "new plan": (
        "UPDATE customer SET plan = 'gold' WHERE customer_id % 4 = 0",
        "new_category",
        "customer.plan",
        "gold",
    ),
    "no plans": ("UPDATE customer SET plan = NULL WHERE customer_id % 2 = 0", "missing_values", "customer.plan", "%"),
}


LIKE_ANOTHER = ("emptied", "cents", "no plans")


@pytest.mark.parametrize("name", [name for name in FAULTS if IS_FULL or name not in LIKE_ANOTHER])
@pytest.mark.sampled
def test_a_planted_fault_is_named_and_no_other(shop, name):
    change, kind, culprit, words = FAULTS[name]
    checkup = shop.monitor(change)
    [found] = [each for each in checkup.findings if each.severity == "alarm" and each.kind != "drift"]
    assert checkup.alarm and found.kind == kind and words in found.evidence
    assert all(f"{column}.".startswith(f"{culprit}.") for column in found.columns) and found.columns
    assert all(drift.causes == (kind,) for drift in checkup.drifts)


def test_a_fault_has_its_size_its_start_and_the_features_that_it_moved(shop):
    checkup = shop.monitor(FAULTS["cents"][0])
    words = finding(checkup, "changed_unit").evidence.split()
    assert 80 < float(words[3]) < 125 and "2023-10-13" <= words[-1] <= "2023-10-27"
    [drift] = checkup.drifts
    assert drift.feature.startswith("total amount") and drift.now < 0.2 < 0.8 < drift.before


def test_drift_with_no_fault_in_the_tables_is_an_alarm_too(shop):
    checkup = shop.monitor(f"UPDATE purchase SET delivery = 'late' WHERE {LATELY} AND purchase_id % 3 > 0")
    [drift] = checkup.drifts
    assert "late" in drift.feature and not drift.causes and "retrain" in finding(checkup, "drift").advice


COPIES = "p.* REPLACE (-3 * purchase_id - i AS purchase_id)"


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (f"DELETE FROM purchase WHERE {LATELY} AND purchase_id % 4 > 0", "lost_rows"),
        (f"INSERT INTO purchase SELECT {COPIES} FROM purchase p, range(1, 4) r(i) WHERE {LATELY}", "repeated_rows"),
    ],
)
def test_far_fewer_or_far_more_rows_explain_the_drift(shop, change, kind):
    checkup = shop.monitor(change)
    [noted] = [each for each in checkup.findings if each.kind == kind and "purchase.amount" in each.columns]
    assert noted.severity == "alarm" and checkup.drifts[0].causes == (kind,)


def test_only_as_of_shows_that_all_tables_have_stopped(shop):
    stop = [change.replace(TRAINED, "2023-10-01").replace("opened", "closed") for change in shop.earlier]
    assert not shop.monitor(*stop).alarm
    stopped = [
        each.columns[0] for each in shop.monitor(*stop, as_of="2023-11-15").findings if each.kind == "stopped_table"
    ]
    assert [name.split(".")[0] for name in stopped] == ["purchase", "ticket"]


def test_a_table_with_no_time_has_stopped_when_new_rows_miss_it(tmp_path):
    shop = raw_shop(tmp_path, n_customers=100)
    shop.schema.write_text(shop.schema.read_text().replace('time = "joined_on"', "time = false"))
    strangers = f"UPDATE purchase SET customer_id = -1 WHERE {LATELY} AND purchase_id % 2 = 0"
    checkup = shop.record(lambda problem: features_of(problem)[:3]).monitor(strangers)
    assert finding(checkup, "stopped_table").columns == ("customer.customer_id",)


def test_without_its_table_of_labels_the_other_tables_are_still_checked(tmp_path):
    shop = prepared_shop(tmp_path, n_customers=100).record(features_of)
    shop.schema.write_text("")
    checkup = shop.monitor(
        "DROP TABLE checkup", "UPDATE purchase SET amount = -9 * amount WHERE bought_on > '2024-06-01'"
    )
    assert kinds(checkup) == ["changed_unit", "no_outcomes"]


def test_a_stray_date_stops_no_table(shop):
    assert not shop.monitor("UPDATE ticket SET opened_on = '2025-01-01' WHERE ticket_id < 2").alarm


# Sales double every other month, and prices rise by a fifth in those months.
SEASONS = [
    "DELETE FROM purchase WHERE month(bought_on) % 2 = 0 AND purchase_id % 2 = 0",
    "UPDATE purchase SET amount = amount * 1.2 WHERE month(bought_on) % 2 = 1",
]


@pytest.mark.parametrize("seed", range(60 if IS_FULL else 4))
@pytest.mark.sampled
def test_undisturbed_data_raises_no_alarm_and_shows_no_drift(tmp_path, seed):
    changes = SEASONS if seed % 4 > 1 else []
    shop = (prepared_shop if seed % 2 else raw_shop)(tmp_path, seed, [40, 200, 800][seed % 3])
    checkup = shop.record(features_of, *changes).monitor(*changes)
    assert len(checkup.training.distributions) >= 10
    assert not checkup.drifts and set(kinds(checkup)) <= {"row_count"}
