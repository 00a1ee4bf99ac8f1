"""A seeded synthetic market, and what questions about it mean, as loops that share no code with the SQL."""

import calendar
import random
import statistics
import tempfile
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path

import pyarrow as pa

import sqlrel

# A line has no time of its own, and a sale's refund is known two days after it.
SCHEMA = """
[tables.region]
key = "id"
time = false
links = []
[tables.customer]
key = "id"
time = "joined"
links = [{ columns = "region_id", to = "region" }]
[tables.product]
key = "id"
time = false
links = []
[tables.sale]
key = "id"
time = "sold"
links = [{ columns = "customer_id", to = "customer" }]
late = { refund = { after = LATE } }
[tables.line]
links = [{ columns = "sale_id", to = "sale" }, { columns = "product_id", to = "product" }]
"""
CLOCKS = ("date", "timestamp", "number")
START, N_DAYS = datetime(2023, 10, 1), 200


def moment(clock, day, hour=0):
    when = START + timedelta(days=day, hours=hour)
    return {"date": when.date(), "timestamp": when, "number": day}[clock]


def make_market(seed, clock="date", n_customers=12, n_sales=260):
    """Rows as dicts, by table. Times tie with cutoffs, and some sales are older than their customer's row."""
    rng = random.Random(seed)

    def maybe(value):
        return None if rng.random() < 0.1 else value

    def any_time(last=N_DAYS):
        return moment(clock, rng.randrange(last), rng.choice([0, 0, 12]))

    sales = [
        {
            "id": i,
            "customer_id": maybe(min(rng.randrange(n_customers), rng.randrange(n_customers))),
            "sold": any_time() if i else moment(clock, N_DAYS),
            "amount": maybe(rng.choice([-2.5, 0.0, 1.0, 4.0, 30.0])),
            "channel": maybe(rng.choice(["web", "Web", "shop"])),
            "refund": rng.randrange(3),
        }
        for i in range(n_sales)
    ]
    return {
        "region": [{"id": i, "name": name} for i, name in enumerate(["north", "south", "it's"])],
        "customer": [
            {"id": i, "region_id": maybe(i % 3), "joined": any_time(rng.choice([1, 150])), "budget": rng.randrange(8)}
            for i in range(n_customers)
        ],
        "product": [{"id": i, "price": 0.5 + i} for i in range(4)],
        "sale": sales,
        "line": [
            {"sale_id": rng.randrange(n_sales), "product_id": rng.randrange(4), "n": rng.randint(1, 3)}
            for _ in range(n_sales)
        ],
    }


def arrow(market):
    return {name: pa.Table.from_pylist(rows) for name, rows in market.items()}


def schema_text(market):
    return SCHEMA.replace("LATE", '"2 days"' if isinstance(market["sale"][0]["sold"], date) else "2")


def connect(market, source=None, more_schema=""):
    with tempfile.TemporaryDirectory() as folder:
        (schema := Path(folder, "market.toml")).write_text(schema_text(market) + more_schema)
        return sqlrel.connect(arrow(market) if source is None else source, schema, threads=1)


def shifted(time, length, n=1):
    """`length` is a number, "N days" or "N months"."""
    if not isinstance(length, str):
        return time + n * length
    amount, unit = length.split()
    if unit.startswith("day"):
        return time + timedelta(days=n * int(amount))
    year, month = divmod(time.year * 12 + time.month - 1 + n * int(amount), 12)
    return time.replace(year, month + 1, min(time.day, calendar.monthrange(year, month + 1)[1]))


@dataclass
class Window:
    """A customer's rows from `start` to `end`, as they were known at the end."""

    market: dict
    customer: dict
    start: object
    end: object
    inclusive: bool

    def has_passed(self, time, by):
        return by is not None and (time <= by if self.inclusive else time < by)

    @property
    def sales(self):
        delay = "2 days" if isinstance(self.end, date) else 2
        return [
            sale if self.has_passed(shifted(sale["sold"], delay), self.end) else {**sale, "refund": None}
            for sale in self.market["sale"]
            if sale["customer_id"] == self.customer["id"]
            and self.has_passed(sale["sold"], self.end)
            and not self.has_passed(sale["sold"], self.start)
        ]

    @property
    def lines(self):
        sold, products = {sale["id"] for sale in self.sales}, self.market["product"]
        return [line | products[line["product_id"]] for line in self.market["line"] if line["sale_id"] in sold]

    def known(self, column):
        return [sale[column] for sale in self.sales if sale[column] is not None]


def mean(values):
    known = [value for value in values if value is not None]
    return statistics.fmean(known) if known else None


TARGETS = {
    "count(sale.*) = 0": lambda w: not w.sales,
    "count(sale.amount)": lambda w: len(w.known("amount")),
    "count(DISTINCT sale.channel)": lambda w: len(set(w.known("channel"))),
    "count(product.*)": lambda w: len({line["product_id"] for line in w.lines}),
    "sum(sale.refund)": lambda w: sum(w.known("refund")),
    "avg(amount)": lambda w: mean(w.known("amount")),
    "min(sale.amount) <= 0": lambda w: min(w.known("amount")) <= 0 if w.known("amount") else None,
    "max((sale.amount > 1)::int)": lambda w: max((int(each > 1) for each in w.known("amount")), default=None),
    "sum(line.n * product.price)": lambda w: sum(line["n"] * line["price"] for line in w.lines),
    "count(sale.*) + count(line.*) > 2": lambda w: len(w.sales) + len(w.lines) > 2,
    "count(sale.*) FILTER (WHERE channel = 'web')": lambda w: w.known("channel").count("web"),
    "count(sale.*) FILTER (WHERE amount > customer.budget)": lambda w: sum(
        each > w.customer["budget"] for each in w.known("amount")
    ),
    "sum(sale.amount) / count(line.*)": lambda w: sum(w.known("amount")) / len(w.lines) if w.lines else None,
    "CASE WHEN count(sale.*) = 0 THEN 'none' WHEN sum(amount) > 4 THEN 'much' ELSE 'little' END": lambda w: (
        "none" if not w.sales else "much" if sum(w.known("amount")) > 4 else "little"
    ),
}
FILTERS = {
    "count(sale.*) > 1": lambda w: len(w.sales) > 1,
    "max(sale.refund) = 2": lambda w: max(w.known("refund"), default=None) == 2,
    "region.name <> 'it''s' AND count(line.*) > 0": lambda w: w.customer["region_id"] in (0, 1) and bool(w.lines),
}


@dataclass
class Twin:
    market: dict
    target: str
    horizon: object
    inclusive: bool = False
    where: str | None = None
    lookback: object = None

    def exists(self, customer, cutoff):
        return customer["joined"] <= cutoff if self.inclusive else customer["joined"] < cutoff

    def counts(self, customer, cutoff):
        past = Window(
            self.market, customer, self.lookback and shifted(cutoff, self.lookback, -1), cutoff, self.inclusive
        )
        return self.exists(customer, cutoff) and (not self.where or FILTERS[self.where](past))

    def outcome(self, customer, cutoff, lag=0):
        start, end = shifted(cutoff, self.horizon, -lag), shifted(cutoff, self.horizon, 1 - lag)
        if self.exists(customer, start):
            return TARGETS[self.target](Window(self.market, customer, start, end, self.inclusive))
        return None

    def labels(self, cutoffs):
        pairs = [(each, cutoff) for each in self.market["customer"] for cutoff in cutoffs if self.counts(each, cutoff)]
        found = {(customer["id"], cutoff): self.outcome(customer, cutoff) for customer, cutoff in pairs}
        return {key: label for key, label in found.items() if label is not None}

    def earlier(self, customer, cutoff, n, of_peers=False, label=None):
        if of_peers:
            peers = [each for each in self.market["customer"] if each["region_id"] == customer["region_id"] is not None]
            return mean(self.earlier(each, cutoff, n, label=label) for each in peers)
        outcomes = [self.outcome(customer, cutoff, lag) for lag in range(1, n + 1)]
        return mean(each if label is None or each is None else each == label for each in outcomes)


def random_question(seed):
    """The twin, a clock, and some cutoffs, among them ends of months. Every target has its turn on every clock."""
    rng, targets = random.Random(seed), list(TARGETS)
    clock, where = CLOCKS[seed % 3], rng.choice([None, *FILTERS])
    lengths = [7, 20] if clock == "number" else ["7 days", "20 days", "1 month"]
    lookback = where and rng.choice([None, *lengths])
    twin = Twin(make_market(seed, clock), targets[seed % len(targets)], rng.choice(lengths), rng.random() < 0.5)
    twin.where, twin.lookback = where, lookback
    return twin, [moment(clock, day) for day in {30, 91, 122, 151, *rng.sample(range(20, 160), 3)}]


def task_of(twin, source=None, **options):
    asked = {"horizon": twin.horizon, "where": twin.where, "lookback": twin.lookback, "inclusive": twin.inclusive}
    return sqlrel.Task(connect(twin.market, source), "customer", twin.target, **asked, **options)


def as_given(twin, cutoff):
    """A cutoff from X, in the type of the market's times."""
    sample = twin.market["sale"][0]["sold"]
    return (
        cutoff if isinstance(sample, int) else cutoff.to_pydatetime() if isinstance(sample, datetime) else cutoff.date()
    )


def labels_of(twin, task):
    X, y = task.examples()
    assert list(X) == ["id", "cutoff"] and not X.duplicated().any()
    return {(key, as_given(twin, cutoff)): label for key, cutoff, label in zip(X.id, X.cutoff, y, strict=True)}
