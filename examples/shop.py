"""A synthetic shop database with a planted churn rule, at any size.

    store <- customer <- purchase      a few customers make most purchases, and a few stores have most customers
                      <- ticket        its resolution is unknown until it is closed
                      <- checkup       prepared examples: a customer, a cutoff, and whether the customer then left

Purchases and tickets go on after the last cutoff, as they do in a live database. The raw shop has no checkups: its
customers really stop buying.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

WINDOW_DAYS = 90
PLANTED_RULE = f"at least 2 purchases with delivery = 'late' in the last {WINDOW_DAYS} days"

_RAW_TABLES = """\
[tables.store]
key = "store_id"
time = false

[tables.customer]
key = "customer_id"
time = "joined_on"
links = [{ columns = "store_id", to = "store" }]

[tables.purchase]
key = "purchase_id"
time = "bought_on"
links = [{ columns = "customer_id", to = "customer" }]

[tables.ticket]
key = "ticket_id"
time = "opened_on"
links = [{ columns = "customer_id", to = "customer" }]
late = { resolution = "closed_on" }
"""
RAW_SCHEMA = f"""\
[task]
table = "customer"
target = "count(purchase.*) = 0"
horizon = "30 days"
where = "count(purchase.*) > 0"
lookback = "60 days"

{_RAW_TABLES}"""
SCHEMA = f"""\
[task]
table = "checkup"
target = "churned"
cutoff = "as_of"

{_RAW_TABLES}
[tables.checkup]
key = ["customer_id", "as_of"]
time = "as_of"
links = [{{ columns = "customer_id", to = "customer" }}]
"""

_OPENING_DAY = np.datetime64("2023-01-01")
_DAYS_BEFORE_CUTOFFS = 365
_DAYS_BETWEEN_CUTOFFS = 30
_DAYS_AFTER_CUTOFFS = 90


def generate_shop(
    n_customers: int = 2000,
    purchases_per_customer: int = 30,
    n_stores: int = 20,
    n_cutoffs: int = 1,
    noise: float = 0.05,
    seed: int | tuple[int, int] = 0,
    late_share: float = 0.2,
) -> dict[str, pa.Table]:
    """The tables by name. `n_cutoffs` is per customer, and `noise` is the share of labels that defy the rule."""
    random = np.random.default_rng(seed)
    n_days = _DAYS_BEFORE_CUTOFFS + n_cutoffs * _DAYS_BETWEEN_CUTOFFS + _DAYS_AFTER_CUTOFFS
    customers = np.arange(n_customers)

    def pick(values: list[str], n: int) -> pa.Array:
        return pa.array(values).take(random.integers(len(values), size=n))

    def skewed(n_parents: int, n: int) -> np.ndarray:
        popularity = random.lognormal(size=n_parents)
        return random.choice(n_parents, n, p=popularity / popularity.sum())

    store = {"store_id": np.arange(n_stores), "region": pick(["north", "south", "east", "west"], n_stores)}
    customer = {
        "customer_id": customers,
        "store_id": skewed(n_stores, n_customers),
        "joined_on": _OPENING_DAY - random.integers(1, 1000, n_customers),
        "plan": pick(["basic", "plus", "business"], n_customers),
    }

    n_purchases = n_customers * purchases_per_customer
    buyer, bought = skewed(n_customers, n_purchases), random.integers(n_days, size=n_purchases)
    is_late = random.random(n_purchases) < late_share
    purchase = {
        "purchase_id": np.arange(n_purchases),
        "customer_id": buyer,
        "bought_on": _OPENING_DAY + bought,
        "amount": random.lognormal(3.5, 0.8, n_purchases).round(2),
        "channel": pick(["web", "app", "phone"], n_purchases),
        "delivery": pa.array(["on time", "late"]).take(is_late.astype(np.int8)),
    }

    n_tickets = 2 * n_customers
    opened = _OPENING_DAY + random.integers(n_days, size=n_tickets)
    ticket = {
        "ticket_id": np.arange(n_tickets),
        "customer_id": skewed(n_customers, n_tickets),
        "opened_on": opened,
        "topic": pick(["billing", "product", "account"], n_tickets),
        "closed_on": opened + random.integers(1, 60, n_tickets),
        "resolution": pick(["solved", "refunded", "dropped"], n_tickets),
    }

    checked = np.repeat(customers, n_cutoffs)
    first_cutoff = _DAYS_BEFORE_CUTOFFS + random.integers(_DAYS_BETWEEN_CUTOFFS, size=n_customers)
    cutoff = (first_cutoff[:, None] + _DAYS_BETWEEN_CUTOFFS * np.arange(n_cutoffs)).ravel()
    # With all customers' days laid end to end, a window's count is the distance between two binary searches.
    late_days, now = np.sort((buyer * n_days + bought)[is_late]), checked * n_days + cutoff
    n_late = np.searchsorted(late_days, now) - np.searchsorted(late_days, now - WINDOW_DAYS)
    churned = (n_late >= 2) ^ (random.random(len(checked)) < noise)
    checkup = {"customer_id": checked, "as_of": _OPENING_DAY + cutoff, "churned": churned}

    tables = {"store": store, "customer": customer, "purchase": purchase, "ticket": ticket, "checkup": checkup}
    return {name: pa.table(columns) for name, columns in tables.items()}


def generate_raw_shop(
    n_customers: int = 1000, noise: float = 0.05, seed: int | tuple[int, int] = 0
) -> dict[str, pa.Table]:
    """Twelve periods of 30 days. A customer for whom the rule holds at a period's start buys nothing during it."""
    random, n_periods = np.random.default_rng(seed), 12
    n_late, periods = np.zeros((n_periods, n_customers)), []
    for period in range(n_periods):
        recent = n_late[max(0, period - WINDOW_DAYS // _DAYS_BETWEEN_CUTOFFS) : period].sum(axis=0)
        stays_away = (recent >= 2) ^ (random.random(n_customers) < noise)
        buyer = np.repeat(np.arange(n_customers), np.where(stays_away, 0, 1 + random.poisson(2, n_customers)))
        is_late = random.random(len(buyer)) < 0.12
        n_late[period] = np.bincount(buyer, is_late, n_customers)
        periods.append((buyer, random.integers(_DAYS_BETWEEN_CUTOFFS, size=len(buyer)), is_late))
    buyer, day, is_late = map(np.concatenate, zip(*periods, strict=True))
    day += _DAYS_BETWEEN_CUTOFFS * np.repeat(np.arange(n_periods), [len(each[0]) for each in periods])
    tables = generate_shop(n_customers, purchases_per_customer=len(buyer) // n_customers + 1, seed=seed)
    purchase = tables["purchase"].slice(0, len(buyer))
    planted = {"customer_id": buyer, "bought_on": _OPENING_DAY + day, "delivery": np.where(is_late, "late", "on time")}
    for column, values in planted.items():
        purchase = _replaced(purchase, column, values)
    end = (_OPENING_DAY + n_periods * _DAYS_BETWEEN_CUTOFFS).item()
    ticket = tables["ticket"].filter(pc.field("closed_on") < end)
    return {"store": tables["store"], "customer": tables["customer"], "purchase": purchase, "ticket": ticket}


def generate_batches(
    n_customers: int,
    batch_size: int,
    seed: int = 0,
    generate: Callable[..., dict[str, pa.Table]] = generate_shop,
    **shape: Any,
) -> Iterator[dict[str, pa.Table]]:
    """A shop too large for memory, `batch_size` customers at a time. `shape` holds options of `generate`."""
    n_before = dict.fromkeys(("customer", "purchase", "ticket"), 0)
    for start in range(0, n_customers, batch_size):
        tables = generate(min(batch_size, n_customers - start), seed=(seed, start), **shape)
        # Numbered by size, the same stores are the largest of every batch.
        stores = tables["customer"]["store_id"].to_numpy()
        rank = np.argsort(np.argsort(-np.bincount(stores), kind="stable"))
        tables["customer"] = _replaced(tables["customer"], "store_id", rank[stores])
        if start:
            del tables["store"]
        for owner, offset in n_before.items():
            n_before[owner] += pc.max(tables[owner][f"{owner}_id"]).as_py() + 1
            for name, rows in tables.items():
                if (key := f"{owner}_id") in rows.column_names:
                    tables[name] = _replaced(rows, key, rows[key].to_numpy() + offset)
        yield tables


def _replaced(rows: pa.Table, column: str, values: np.ndarray) -> pa.Table:
    return rows.set_column(rows.column_names.index(column), column, pa.array(values))


def write_shop(folder: Path, tables: dict[str, pa.Table] | Iterable[dict[str, pa.Table]]) -> tuple[Path, Path]:
    """Writes the tables, or batches of them, to shop.duckdb with its schema file shop.toml, and returns both paths.

    Older files are replaced. The schema file comes last, so it marks a whole database.
    """
    folder.mkdir(parents=True, exist_ok=True)
    database, schema = folder / "shop.duckdb", folder / "shop.toml"
    schema.unlink(missing_ok=True)
    database.unlink(missing_ok=True)
    with duckdb.connect(database, config={"memory_limit": "1GB"}) as connection:
        for number, batch in enumerate([tables] if isinstance(tables, dict) else tables):
            for name, rows in batch.items():
                relation = connection.from_arrow(rows)
                relation.insert_into(name) if number else relation.create(name)
    schema.write_text(SCHEMA if "checkup" in batch else RAW_SCHEMA)
    return database, schema
