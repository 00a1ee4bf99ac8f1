"""A synthetic chain of stores, with holidays, offers and bookings that are known in advance."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa

import sqlrel

START, N_DAYS, HORIZON = date(2022, 1, 3), 700, 14
COUNTRIES = ("north", "south", "west")
SCHEMA = """
[tables.store]
key = "store_id"
time = false
links = []

[tables.sale]
time = "sold_on"
links = [{ columns = "store_id", to = "store" }]

[tables.holiday]
planned = ["day"]
links = []

[tables.offer]
planned = ["day"]
links = [{ columns = "store_id", to = "store" }]

[tables.booking]
time = "booked_on"
planned = ["arrival"]
links = [{ columns = "store_id", to = "store" }]
"""


def dates(numbers):
    return pa.array([START + timedelta(days=int(each)) for each in numbers], pa.date32())


def stores(cause, n_stores=12, n_days=N_DAYS):
    """Daily sales rise with the one `cause`. All days are drawn at random, so no part of the calendar tells them."""
    rng, ids = np.random.default_rng(0), np.arange(n_stores)
    country, lift = ids % len(COUNTRIES), np.zeros((n_stores, n_days + 60))

    def days(n):
        return rng.integers(n_days + 60, size=n)

    day = np.unique(days(n_days // (9 if cause == "holiday" else 2)))
    where, is_public = rng.integers(len(COUNTRIES), size=len(day)), rng.random(len(day)) < 0.5
    holiday = {"day": dates(day)}
    if cause == "holiday":
        lift[:, day] += 40
    else:
        holiday |= {"country": [COUNTRIES[i] for i in where], "kind": np.where(is_public, "public", "school")}
        lift[:, day] += 40 * (cause == "local holiday") * (is_public & (country[:, None] == where))

    n = n_stores * n_days // 4
    store, day, price = rng.choice(ids, n), days(n), rng.integers(1, 10, n) + 0.5
    offer = {"store_id": store, "day": dates(day), "price": price}
    for each, today in np.ndindex(n_stores, n_days) if cause == "offer" else ():
        prices = price[(store == each) & (day // HORIZON == today // HORIZON)]
        lift[each, today] += 20 - 2 * (prices.mean() if len(prices) else 10)

    store, day = rng.choice(ids, n), days(n)
    booking = {"store_id": store, "booked_on": dates(day - rng.integers(1, 90, n)), "arrival": dates(day)}
    np.add.at(lift, (store, day), 30 * (cause == "booking"))

    store, day = np.indices((n_stores, n_days)).reshape(2, -1)
    sale = {
        "store_id": store,
        "sold_on": dates(day),
        "amount": (20 + lift[store, day] + rng.normal(0, 3, len(day))).round(2),
    }
    tables = {"store": {"store_id": ids, "country": [COUNTRIES[i] for i in country]}, "sale": sale}
    return {
        name: pa.table(each)
        for name, each in (tables | {"holiday": holiday, "offer": offer, "booking": booking}).items()
    }


def demand(folder, source, schema=SCHEMA, target="sum(sale.amount)", **options):
    (folder / "stores.toml").write_text(schema)
    db = sqlrel.connect(source, folder / "stores.toml", table="store")
    return sqlrel.Task(db, "store", target, **{"horizon": f"{HORIZON} days", **options})
