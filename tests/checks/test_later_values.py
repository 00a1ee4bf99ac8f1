"""Stored values that were computed from rows after the cutoff, whatever they are called and wherever they are kept."""

import numpy as np
import pandas as pd
import pytest

from tests.checks.support import CUTOFF, N, found, held_out_auc, labels, on, open_task

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

END = CUTOFF + 120
SCHEMA = """
[tables.member]
key = "member_id"
time = false
[tables.sale]
key = "sale_id"
time = "t"
links = [{ columns = "member_id", to = "member" }]
"""


def shop(seed=0):
    """Synthetic. Until the cutoff all members buy alike, and after it only those who do not leave."""
    random = np.random.default_rng(seed)
    label, y = labels(random)
    before, after = 1 + random.poisson(4, N), ~y * (2 + random.poisson(5, N))
    days = np.append(random.uniform(0, CUTOFF, before.sum()), random.uniform(CUTOFF, END, after.sum()))
    buyers, n = np.append(label.member_id.repeat(before), label.member_id.repeat(after)), len(days)
    sale = pd.DataFrame({"member_id": buyers, "day": days, "amount": random.gamma(2, 20, n).round(2)})
    sale = sale.assign(
        way=random.choice(["web", "shop", "phone"], n), item=[f"i{k}" for k in random.integers(0, 60, n)]
    )
    sale = sale.assign(sale_id=[f"{k:012x}" for k in random.integers(0, 2**48, n)], t=on(days)).sort_values("day")
    return {"label": label, "member": label[["member_id"]], "sale": sale}, random


def opened(tables, tmp_path, schema=SCHEMA):
    return open_task(tables | {"sale": tables["sale"].drop(columns="day")}, tmp_path, schema)


def per_member(sale, column, how):
    return sale.groupby("member_id")[column].agg(how)


STORED = {
    "count that drifts": lambda sale: per_member(sale.sample(frac=0.98, random_state=0), "day", "size"),
    "total with tax, rounded": lambda sale: (1.19 * per_member(sale, "amount", "sum")).round(),
    "log of a total": lambda sale: np.log(per_member(sale, "amount", "sum")),
    "total of one kind": lambda sale: per_member(sale[sale.way == "web"], "amount", "sum"),
    "average": lambda sale: per_member(sale, "amount", "mean").round(1),
    "distinct count": lambda sale: per_member(sale, "item", "nunique"),
    "share": lambda sale: per_member(sale.assign(is_web=sale.way == "web"), "is_web", "mean").round(2),
    "rate": lambda sale: per_member(sale, "day", "size") / (END - per_member(sale, "day", "min")),
    "days since": lambda sale: (END + 3 - per_member(sale, "day", "max")).round(),
    "recent count": lambda sale: per_member(sale[sale.day > END - 90], "day", "size").reindex(range(N + 1)).fillna(0),
    "status by recency": lambda sale: per_member(sale, "day", "max").gt(END - 60).map({True: "a", False: "b"}),
    "tier by total": lambda sale: pd.qcut(per_member(sale, "amount", "sum"), 3, list("bca")).astype(str),
    "stale count": lambda sale: per_member(sale[sale.day < END - 40], "day", "size"),
    "score of three fifths": lambda sale: sum(
        pd.qcut(per_member(sale, *each).rank(method="first"), 5, labels=False)
        for each in (("day", "max"), ("day", "size"), ("amount", "sum"))
    ),
    "latest kind": lambda sale: per_member(sale, "way", "last"),
}


@pytest.mark.parametrize("kind", STORED)
def test_any_summary_of_later_rows_is_left_out_and_the_same_as_of_the_cutoff_is_kept(kind, tmp_path):
    tables, _ = shop()
    member, sale = tables["member"], tables["sale"]
    tables["member"] = member.assign(x=member.member_id.map(STORED[kind](sale)))
    tables["member"]["honest"] = member.member_id.map(STORED[kind](sale[sale.day < CUTOFF]))
    assert found(opened(tables, tmp_path)) == {"member.x": "all_time_total"}


@pytest.mark.parametrize("holder", ["label", "sale", "profile"])
def test_a_total_is_found_in_any_table_that_repeats_it(holder, tmp_path):
    tables, _ = shop()
    rows = tables.get(holder, tables["member"])
    tables[holder] = rows.assign(x=rows.member_id.map(per_member(tables["sale"], "amount", "sum")))
    profile = '[tables.profile]\nkey = "member_id"\nlinks = [{ columns = "member_id", to = "member" }]'
    task = opened(tables, tmp_path, SCHEMA + profile * (holder == "profile"))
    assert found(task) == {f"{holder}.x": "all_time_total"} and held_out_auc(task) < 0.58


def test_a_link_to_the_latest_row_is_not_followed_until_it_is_trusted(tmp_path):
    tables, _ = shop()
    member = tables["member"]
    tables["member"] = member.assign(x=member.member_id.map(per_member(tables["sale"], "sale_id", "last")))
    schema = SCHEMA.replace("time = false", 'time = false\nlinks = [{ columns = "x", to = "sale" }]')
    assert found(task := opened(tables, tmp_path, schema)) == {"member.x": "all_time_total"}
    assert held_out_auc(task) < 0.58
    assert held_out_auc(opened(tables, tmp_path, schema.replace("time = false", 'time = false\ntrusted = ["x"]'))) > 0.9


def test_a_refund_that_is_written_back_to_its_sale_is_left_out(tmp_path):
    tables, random = shop()
    sale = tables["sale"].query(f"day < {CUTOFF}")
    is_back = random.random(len(sale)) < 0.4 * sale.member_id.map(tables["label"].set_index("member_id").left)
    tables["sale"] = sale.assign(x=sale.amount * is_back)
    tables["refund"] = sale.loc[is_back, ["sale_id", "amount"]].assign(t=on(random.uniform(401, 430, is_back.sum())))
    task = opened(tables, tmp_path)
    assert found(task) == {"sale.x": "all_time_total", "refund.t": "time_range"} and held_out_auc(task) < 0.58


@pytest.mark.parametrize(("seed", "typical"), [(0, 3), (1, 30), (2, 300)])
def test_an_honest_cause_of_the_rows_is_kept_however_closely_they_follow_it(seed, typical, tmp_path):
    random = np.random.default_rng(seed)
    size, price = random.lognormal(0, 0.8, N), random.uniform(5, 50, N)
    buyers = np.arange(N).repeat(random.poisson(typical * size))
    amounts, days = price[buyers] * random.lognormal(0, 0.2, len(buyers)), random.uniform(300, 900, len(buyers))
    sale = pd.DataFrame({"sale_id": range(len(buyers)), "member_id": buyers + 1, "t": on(days), "amount": amounts})
    label = labels(random)[0]
    member = label[["member_id"]].assign(size=size, price=price, band=pd.qcut(size, 4, list("abcd")).astype(str))
    assert found(open_task({"label": label, "member": member, "sale": sale}, tmp_path, SCHEMA)) == {}


def test_an_amount_that_its_one_payment_copies_is_kept(tmp_path):
    tables, random = shop()
    paid = tables["sale"].sample(frac=0.97, random_state=0)
    tables["payment"] = paid[["sale_id", "amount"]].assign(t=on(paid.day + random.uniform(1, 60, len(paid))))
    assert found(opened(tables, tmp_path)) == {}


OF_NEXT_ROWS = {
    "is latest": lambda sales: sales.cumcount(ascending=False) == 0,
    "rows to come": lambda sales: sales.cumcount(ascending=False),
    "days to the next": lambda sales: -sales["day"].diff(-1).round(),
    "days to the next, or 999": lambda sales: (-sales["day"].diff(-1).round()).fillna(999),
    "next amount": lambda sales: sales["amount"].shift(-1),
    "share of the total": lambda sales: sales["amount"].transform(lambda each: (100 * each / each.sum()).round(1)),
}
OF_EARLIER_ROWS = {
    "is first": lambda sales: sales.cumcount() == 0,
    "days since the last": lambda sales: sales["day"].diff().round(),
    "running total": lambda sales: sales["amount"].cumsum(),
    "a supply that lasts until the next": lambda sales: (-sales["day"].diff(-1)).fillna(sales["amount"].shift(0)),
}


@pytest.mark.parametrize("name", [*OF_NEXT_ROWS, *OF_EARLIER_ROWS])
def test_a_row_may_tell_of_the_rows_before_it_and_not_of_those_after(name, tmp_path):
    tables, _ = shop()
    tables["sale"]["v"] = (OF_NEXT_ROWS | OF_EARLIER_ROWS)[name](tables["sale"].groupby("member_id"))
    task = opened(tables, tmp_path)
    assert [each.columns for each in task.findings] == [("sale.v",)] * (name in OF_NEXT_ROWS)
    if name == "is latest":
        assert held_out_auc(task) < 0.6


def test_a_size_that_drives_a_short_burst_of_rows_is_kept(tmp_path):
    tables, random = shop()
    member = tables["member"] = tables["member"].assign(size=random.lognormal(0, 0.8, N))
    who = np.repeat(np.arange(N), random.poisson(30 * member["size"]))
    days = random.uniform(0, END, N)[who] + random.uniform(0, 60, len(who))
    sale = {"member_id": member.member_id.to_numpy()[who], "day": days, "t": on(days), "sale_id": range(len(who))}
    assert found(opened(tables | {"sale": pd.DataFrame(sale).query(f"day < {END}")}, tmp_path)) == {}
