"""A seeded synthetic store, whose customers buy again, buy kits, keep to a shelf and buy what they have looked at."""

import random
import tempfile
import warnings
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest.mock import patch

import sqlrel
from sqlrel.ranking.offering import offered_sources
from tests.questions.market import arrow, moment

# A line has no time of its own. Codes differ in case, so that an engine's own collation would order them otherwise.
SCHEMA = """
[tables.customer]
key = "id"
time = "joined"
links = []
categorical = ["region"]
[tables.product]
key = "code"
time = "added"
links = [{ columns = "variant_of", to = "product" }]
categorical = ["shelf"]
numeric = ["price"]
[tables.sale]
key = "id"
time = "sold"
links = [{ columns = "customer_id", to = "customer" }]
categorical = ["channel"]
[tables.line]
links = [{ columns = "sale_id", to = "sale" }, { columns = "code", to = "product" }]
numeric = ["n"]
[tables.look]
time = "seen"
links = [{ columns = "customer_id", to = "customer" }, { columns = "code", to = "product" }]
"""
TARGET, WEB_TARGET = "list(line.code)", "list(line.code) FILTER (WHERE sale.channel = 'web')"
N_DAYS, HORIZON = 120, 20


def make_store(seed, clock="date", n_customers=40, n_products=45):
    """Rows as dicts, by table. Times tie with each other and with cutoffs, and the last customer never buys."""
    rng = random.Random(seed)

    def at(day):
        return moment(clock, day, rng.choice([0, 0, 12]))

    codes = [f"{'aB'[i % 2]}{i:02}" for i in range(n_products)]
    added = [0 if i % 5 else rng.randrange(N_DAYS) for i in range(n_products)]
    store = {name: [] for name in ("customer", "product", "sale", "line", "look")}
    for i, code in enumerate(codes):
        known = {"shelf": f"shelf {i % 4}" if i % 9 else None, "variant_of": codes[i - 1] if i % 6 == 2 else None}
        store["product"].append({"code": code, "added": at(added[i]), "price": 1.0 + i % 7, **known})
    for customer in range(n_customers):
        joined, region = rng.choice([0, 0, rng.randrange(N_DAYS)]), rng.choice(["north", "south", None])
        store["customer"].append({"id": customer, "joined": at(joined), "region": region})
        favourites = rng.sample(range(n_products), 2)
        for day in rng.choices(range(joined, N_DAYS + 15), k=rng.randint(1, 12) * (customer < n_customers - 1)):
            looked, kit = rng.randrange(n_products), 3 * rng.randrange(n_products // 3)
            store["look"].append({"customer_id": customer, "code": codes[looked], "seen": at(max(0, day - 15))})
            if day >= N_DAYS:
                continue
            sale = {"id": len(store["sale"]), "customer_id": customer, "sold": at(day)}
            store["sale"].append({**sale, "channel": rng.choice(["web", "web", "shop"])})
            for i in [i for i in (*favourites, looked, kit, kit + 1) if added[i] <= day and rng.random() < 0.6] or [1]:
                store["line"].append({"sale_id": sale["id"], "code": codes[i], "n": rng.randint(1, 3)})
    return store


def connect(store, source=None, threads=1):
    with tempfile.TemporaryDirectory() as folder:
        (schema := Path(folder, "store.toml")).write_text(SCHEMA)
        return sqlrel.connect(arrow(store) if source is None else source, schema, threads=threads)


def task_of(store, target=TARGET, source=None, **options):
    horizon = HORIZON if isinstance(store["sale"][0]["sold"], int) else f"{HORIZON} days"
    with warnings.catch_warnings(action="ignore", category=sqlrel.SqlrelWarning):
        return sqlrel.Task(connect(store, source), "customer", target, horizon=horizon, **options)


def small_ranker(task, top=5, **options):
    return sqlrel.BoostedTreesRanker(task, top, **{"n_estimators": 8, "random_state": 0, **options})


def with_every_source(task, size=3, **options):
    """Whatever their recall."""
    sources = [replace(each, size=size) for each in offered_sources(task.problem)]
    with patch("sqlrel.ranking.fit.choose_sources", return_value=sources):
        return small_ranker(task, **options).fit(*task.examples())


@cache
def fitted(clock="date", target=TARGET, **asked):
    """A store, and a ranker of it that tests share and so must not change."""
    task = task_of(store := make_store(0, clock), target, **asked)
    return store, small_ranker(task).fit(*task.examples())


def until(store, cutoff):
    """Without the rows from the cutoff on."""
    times = {"customer": "joined", "product": "added", "sale": "sold", "look": "seen"}
    kept = {name: [row for row in store[name] if row[time] < cutoff] for name, time in times.items()}
    sales = {row["id"] for row in kept["sale"]}
    return {**kept, "line": [row for row in store["line"] if row["sale_id"] in sales]}
