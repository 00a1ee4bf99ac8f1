"""Rows that seem older than they are, and rows with no time at all. The labels are random, so any skill is a leak."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import sqlrel
from tests.checks.support import CUTOFF, N, found, held_out_auc, labels, on, open_task
from tests.checks.test_later_values import SCHEMA, opened, shop

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

IDS = np.arange(1, N + 1)
LINK = 'links = [{ columns = "member_id", to = "label" }]\n'
LINKED = f'[tables.label]\nkey = "member_id"\ntime = false\n[tables.fact]\n{LINK}'


def usage(period, cutoff):
    """Synthetic use per hour, added up by period. Leavers stop at the cutoff."""
    random = np.random.default_rng(0)
    label, y = labels(random, cutoff=pd.Timestamp(cutoff).as_unit("us"))
    step = {"D": "h", "Q": "7D"}.get(period, "D")
    times = pd.date_range(
        end=pd.Timestamp(cutoff) + 30 * pd.Timedelta(f"1{step}" if step != "7D" else step), periods=150, freq=step
    )
    used = (random.random((N, len(times))) < 0.7) & ~(y[:, None] & (times >= cutoff))
    rows = pd.DataFrame({"member_id": IDS.repeat(len(times)), "t": np.tile(times.to_period(period).start_time, N)})
    return {"label": label, "fact": rows.assign(n=used.ravel()).groupby(["member_id", "t"], as_index=False).sum()}


@pytest.mark.parametrize(
    ("period", "cutoff"), [("M", "2023-06-10"), ("Q", "2023-05-02"), ("W", "2023-06-06"), ("D", "2023-06-06 09:00")]
)
def test_a_row_that_sums_up_a_period_waits_for_its_end(period, cutoff, tmp_path):
    task = open_task(tables := usage(period, cutoff), tmp_path, LINKED)
    assert found(task) == {"fact.t": "period_start"} and held_out_auc(task) < 0.58
    assert held_out_auc(open_task(tables, tmp_path, LINKED + 'trusted = ["t"]')) > 0.9


def test_a_period_that_has_ended_is_seen_in_python_and_in_sql(tmp_path):
    tables = usage("M", "2023-06-10")
    tables["label"]["left"] = tables["fact"].n[tables["fact"].t == pd.Timestamp("2023-05-01")].to_numpy() > 21
    task = open_task(tables, tmp_path, LINKED)
    model = sqlrel.BoostedTreesClassifier(task, random_state=0).fit(*(examples := task.examples()))
    with duckdb.connect() as connection:
        connection.register("label", tables["label"]).register("fact", tables["fact"])
        exported = connection.sql(model.to_sql()).order("member_id").df().iloc[:, -1]
    assert model.score(*examples) > 0.98 and exported.to_numpy() == pytest.approx(
        model.predict_proba(examples[0])[:, 1]
    )


def test_cutoffs_between_periods_need_no_finding(tmp_path):
    assert found(open_task(usage("M", "2023-06-01"), tmp_path, LINKED)) == {}


@pytest.mark.parametrize(("offset", "zoned", "by_day"), [(-8, "as_of", True), (-8, "as_of", False), (9, "t", False)])
def test_local_times_never_pass_a_cutoff_in_another_zone_too_soon(offset, zoned, by_day, tmp_path):
    random = np.random.default_rng(1)
    called = CUTOFF + random.uniform(16, 22, N) / 24
    label, y = labels(random, cutoff=on(called))
    days = [*(called - random.uniform(3, 99, N)), *(called + random.uniform(0.01, 0.05, N))[y]]
    tables = {"label": label, "fact": pd.DataFrame({"member_id": [*IDS, *IDS[y]], "t": on(days)})}
    holder = tables["label" if zoned == "as_of" else "fact"]
    holder[zoned] = holder[zoned].dt.tz_localize(f"Etc/GMT{-offset:+}")
    if by_day:
        tables["fact"]["t"] = tables["fact"].t.dt.date
    task = open_task(tables, tmp_path, LINKED)
    assert found(task) == {"fact.t": "mixed_zones"} and held_out_auc(task) < 0.58
    assert held_out_auc(open_task(tables, tmp_path, LINKED + 'trusted = ["t"]')) > 0.9


@pytest.mark.parametrize("form", ["corrected on %m/%d/%Y", "behoben am %d.%m.%y", "fixed %Y-%m-%d", "seen %B %d, %Y"])
def test_text_that_quotes_a_later_date_is_left_out_and_text_that_quotes_an_earlier_one_is_not(form, tmp_path):
    random = np.random.default_rng(2)
    label, y = labels(random)
    days, words = (
        random.uniform(300, 390, N),
        np.array(["wall", "door", "sink", "wet", "dirty", "broken"]),
    )
    notes = pd.Series([" ".join(random.choice(words, 14)) for _ in IDS])
    later = notes + np.where(y, " " + on(CUTOFF + random.uniform(1, 60, N)).strftime(form), "")
    fact = pd.DataFrame(
        {"member_id": IDS, "t": on(days), "x": later, "honest": notes + " " + on(days - 9).strftime(form)}
    )
    task = open_task({"label": label, "fact": fact}, tmp_path, LINKED)
    assert found(task) == {"fact.x": "later_text"} and held_out_auc(task) < 0.58


def sales(random):
    return pd.DataFrame({"sale_id": range(3 * N), "member_id": IDS.repeat(3), "t": on(random.uniform(0, 390, 3 * N))})


@pytest.mark.parametrize("layout", ["of the member", "of some sales", "one for some sales", "on the way to a shop"])
def test_undated_rows_are_not_counted_until_their_table_is_said_not_to_change(layout, tmp_path):
    random = np.random.default_rng(3)
    label, y = labels(random)
    tables, schema = {"label": label, "sale": sales(random)}, LINKED
    if "sales" in layout:
        tables["fact"] = tables["sale"].loc[y.repeat(3) & (random.random(3 * N) < 0.8), ["sale_id"]].assign(n=1)
        key = '"sale_id"' if "one" in layout else "[]"
        schema = LINKED.replace(LINK, f'key = {key}\nlinks = [{{ columns = "sale_id", to = "sale" }}]\n')
    else:
        tables["fact"] = pd.DataFrame({"member_id": IDS.repeat(2 + 9 * y)})
    if "shop" in layout:
        tables["shop"] = pd.DataFrame({"shop_id": range(3)})
        tables["delivery"] = pd.DataFrame({"shop_id": np.arange(30) % 3, "t": on(np.arange(30) * 9.1)})
        tables["fact"]["shop_id"] = random.integers(0, 3, len(tables["fact"]))
        schema = LINKED.replace("}]", '}, { columns = "shop_id", to = "shop" }]')
    task = open_task(tables, tmp_path, schema)
    [finding] = (each for each in task.findings if each.kind == "undated_table")
    assert finding.fix == "[tables.fact]\ntime = false" and held_out_auc(task, 3) < 0.58
    assert held_out_auc(open_task(tables, tmp_path, schema + "time = false"), 3) > 0.9


def test_an_undated_table_still_links_to_dated_rows(tmp_path):
    random = np.random.default_rng(4)
    label, y = labels(random)
    holders = pd.DataFrame({"member_id": IDS.repeat(2), "account_id": range(2 * N)})
    accounts = np.arange(2 * N).repeat(1 + random.poisson(1 + 5 * y.repeat(2)))
    payment = pd.DataFrame({"account_id": accounts, "t": on(random.uniform(0, 390, len(accounts)))})
    tables = {"label": label, "fact": holders, "account": holders[["account_id"]], "payment": payment}
    task = open_task(tables, tmp_path, LINKED.replace("}]", '}, { columns = "account_id", to = "account" }]'))
    assert "undated_table" in [each.kind for each in task.findings] and held_out_auc(task, 3) > 0.9


def test_the_lines_of_the_example_itself_take_its_date(tmp_path):
    random = np.random.default_rng(5)
    label, y = labels(random, cutoff=on(random.uniform(0, 400, N)))
    tables = {"label": label, "fact": pd.DataFrame({"member_id": IDS.repeat(1 + random.poisson(1 + 5 * y))})}
    task = open_task(tables, tmp_path, LINKED.replace("time = false", 'time = "as_of"'))
    assert not task.findings and held_out_auc(task) > 0.9


def test_with_no_cutoff_dated_rows_are_not_counted_until_that_is_confirmed(tmp_path):
    label, y = labels(np.random.default_rng(6))
    tables = {"label": label.drop(columns="as_of"), "fact": pd.DataFrame({"member_id": IDS[y], "t": on(IDS[y] / 7)})}
    task = open_task(tables, tmp_path, LINKED, table="label", target="left")
    assert found(task) == {"fact.t": "no_cutoff"} and held_out_auc(task) == 0.5
    assert held_out_auc(open_task(tables, tmp_path, LINKED, table="label", target="left", cutoff=False)) == 1


@pytest.mark.parametrize("has_newcomers", [True, False])
def test_an_undated_entity_is_no_example_before_its_first_row_if_such_rows_keep_coming(has_newcomers, tmp_path):
    random = np.random.default_rng(7)
    joined = random.uniform(0, 300, N) * has_newcomers
    sale = pd.DataFrame({"member_id": IDS.repeat(12), "t": on(random.uniform(joined.repeat(12), 400))})
    question = {"table": "member", "target": "count(sale.*) > 0", "horizon": "30 days", "cutoffs": on([100])}
    task = open_task({"member": pd.DataFrame({"member_id": IDS}), "sale": sale}, tmp_path, **question)
    expected = sale.member_id[sale.t < on([100])[0]].nunique() if has_newcomers else N
    assert len(task.examples()[0]) == expected


@pytest.mark.parametrize("has_end", [True, False])
@pytest.mark.parametrize("is_dated_by_start", [True, False])
def test_a_bill_waits_for_the_end_of_its_customers_own_cycle(has_end, is_dated_by_start, tmp_path):
    tables, random = shop()
    sale = tables["sale"]
    offsets = random.integers(0, 60, N + 1)[sale.member_id]
    starts = ((sale.day - offsets) // 60 * 60 + offsets).rename("start")
    bill = sale.groupby(["member_id", starts]).amount.sum().rename("total").reset_index()
    first, last = on(bill.start), on(bill.pop("start") + 59)
    tables["bill"] = bill.assign(t=first if is_dated_by_start else last)
    if has_end:
        tables["bill"]["other"] = last if is_dated_by_start else first
    task = opened(tables, tmp_path, SCHEMA + '[tables.bill]\ntime = "t"')
    assert found(task) == ({"bill.t": "period_start"} if is_dated_by_start else {})
    assert held_out_auc(task) < 0.58
