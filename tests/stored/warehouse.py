"""A synthetic warehouse that stores everything awkwardly, and what its features must be, worked out in loops."""

import random
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa

import sqlrel
from sqlrel.language.terms import Age, Attribute, Field, Step, over

START = datetime(2024, 2, 20)
SCHEMA = """
[task]
table = "sale"
target = "returned"
cutoff = "sold"

[tables.sale]
key = "id"
time = "sold"
time_units = { sold = "milliseconds" }
missing = { price = [-1], channel = ["n/a"] }
derived = { total = "price * quantity", gone = "returned + 0" }
links = [{ columns = "customer_id", to = "customer" }, { columns = "device_id", to = "device" }]

[tables.customer]
key = "version"
versions_of = "customer_id"
valid_from = "since"
valid_to = "until"
derived = { bonus = "coalesce(tier, 0) * 10" }
links = []

[tables.device]
implied_by = "device_id"

[tables.ping]
key = "id"
time = "seconds"
time_units = { seconds = "seconds", reals = "seconds", nanos = "nanoseconds", packed = "yyyymmdd", days = "days" }
late = { score = "reals" }
missing = { score = [99] }
derived = { doubled = "score * 2" }
links = []

[tables.call]
time = ["day", "clock"]
links = []

[tables.trip]
key = "id"
time = ["y", "m", "d"]
links = []

[tables.flag]
key = "id"
time = false
links = [
    { columns = "owner_id", to = "sale", where = { owner_type = "Sale" } },
    { columns = "owner_id", to = "ping", where = { owner_type = "Ping" } },
]
"""


def epoch(moment):
    return int(moment.replace(tzinfo=UTC).timestamp())


def make_rows(seed=0, n_sales=40):
    """Each row's true time is under "at", which is not stored."""
    rng = random.Random(seed)

    def events(n, columns):
        times = [START + timedelta(seconds=rng.randrange(20 * 86400)) for _ in range(n)]
        return [
            {"at": at, "id": i, "device_id": rng.choice([1, 2, 3, 4, None]), **columns(at)}
            for i, at in enumerate(times)
        ]

    def sale(at):
        own = {"sold": epoch(at) * 1000, "price": rng.choice([-1, 5, 7]), "quantity": rng.randint(1, 3)}
        return own | {
            "customer_id": rng.randint(1, 7),
            "channel": rng.choice(["web", "n/a", "N/A"]),
            "returned": rng.randint(0, 1),
        }

    def ping(at):
        later = {"reals": epoch(at) + 86400.5, "score": rng.choice([1, 2, 99]), "nanos": epoch(at) * 10**9 + 999}
        packed = rng.choice([int(f"{at:%Y%m%d}")] * 3 + [0, 20240230, 20241301])
        return {"seconds": epoch(at), "packed": packed, "days": epoch(at) // 86400, **later}

    def call(at):
        return {
            "day": at.date(),
            "clock": rng.choice([f"{at:%H:%M:%S}", f"{at.hour}:{at:%M:%S}.0", "3:04 PM", "25:00"]),
        }

    versions = []
    for customer in range(1, 7):
        starts = sorted(START.date() + timedelta(days=n) for n in rng.sample(range(-3, 20), 3))
        # The end is the next start, or the day before, or the customer is away for a while, or versions overlap.
        ends = [after + timedelta(days=rng.choice([0, -1, -4, 3])) for after in starts[1:]]
        ends.append(rng.choice([None, date(9999, 12, 31), starts[-1] + timedelta(days=2)]))
        for since, until in zip(starts, ends, strict=True):
            row = {"customer_id": customer, "since": since, "until": until, "tier": rng.choice([1, 2, 3, None])}
            versions.append({"version": len(versions), **row})
    return {
        "sale": events(n_sales, sale),
        "customer": versions,
        "ping": events(60, ping),
        "call": events(60, call),
        "trip": events(60, lambda at: {"y": at.year, "m": at.month, "d": rng.choice([at.day] * 4 + [None, 32])}),
        "flag": [
            {"id": i, "owner_type": rng.choice(["Sale", "Ping", "sale"]), "owner_id": rng.randrange(40)}
            for i in range(90)
        ],
    }


def arrow(rows):
    stored = {name: [{k: v for k, v in row.items() if k != "at"} for row in some] for name, some in rows.items()}
    return {name: pa.Table.from_pylist(some) for name, some in stored.items()}


def open_task(source, folder, **options):
    (folder / "schema.toml").write_text(SCHEMA)
    return sqlrel.Task(sqlrel.connect(source, folder / "schema.toml"), **options)


def in_force(rows, customer, day):
    versions = [row for row in rows["customer"] if row["customer_id"] == customer]
    for row, following in zip(versions, [*versions[1:], None], strict=False):
        if row["since"] < day and not (following and following["since"] < day):
            follows_on = following and row["until"] and (following["since"] - row["until"]).days <= 1
            return row if follows_on or not row["until"] or row["until"] >= day else None
    return None


def features_and_values(task, rows):
    """A feature for each stored form, and its values for the sales in order."""
    links = {(link.table, link.columns[0]): link for link in task.problem.schema.links}
    customer, device = (Step(links["sale", name], True) for name in ("customer_id", "device_id"))

    def of_device(table, function, value):
        return over((device, Step(links[table, "device_id"], False)), function, Attribute(1, value))

    def visible(sale, table, by_day=False):
        own = [row for row in rows[table] if sale["device_id"] and row["device_id"] == sale["device_id"]]
        return [row for row in own if (row["at"].date() < sale["at"].date() if by_day else row["at"] < sale["at"])]

    def ages(sale, some, by_day=False):
        if by_day:
            return sum((sale["at"].date() - row["at"].date()).days for row in some)
        return sum((sale["at"] - row["at"]) / timedelta(days=1) for row in some)

    def version(sale):
        return in_force(rows, sale["customer_id"], sale["at"].date())

    def scored(sale):
        return [row for row in visible(sale, "ping") if row["reals"] < epoch(sale["at"]) and row["score"] != 99]

    def others_bonus(sale):
        others = [in_force(rows, row["customer_id"], sale["at"].date()) for row in visible(sale, "sale")]
        return sum((row["tier"] or 0) * 10 for row in others if row)

    def real_days(sale):
        return [row for row in visible(sale, "ping") if row["packed"] == int(f"{row['at']:%Y%m%d}")]

    oracles = {
        Field("total"): lambda s: None if s["price"] == -1 else s["price"] * s["quantity"],
        Field("tier", (customer,)): lambda s: version(s) and version(s)["tier"],
        Field("bonus", (customer,)): lambda s: version(s) and (version(s)["tier"] or 0) * 10,
        of_device("sale", "sum", Field("bonus", (customer,))): others_bonus,
        of_device("sale", "count_distinct", Field("channel")): lambda s: len(
            {r["channel"] for r in visible(s, "sale")} - {"n/a"}
        ),
        of_device("ping", "sum", Age("seconds")): lambda s: ages(s, visible(s, "ping")),
        of_device("ping", "sum", Age("nanos")): lambda s: ages(s, visible(s, "ping")),
        of_device("ping", "sum", Age("days")): lambda s: ages(s, visible(s, "ping"), True),
        of_device("ping", "sum", Age("packed")): lambda s: ages(s, real_days(s), True),
        of_device("ping", "sum", Field("doubled")): lambda s: sum(2 * row["score"] for row in scored(s)),
        of_device("call", "sum", Age("day_clock")): lambda s: ages(
            s, [r for r in visible(s, "call") if r["clock"].count(":") == 2]
        ),
        of_device("trip", "sum", Age("y_m_d")): lambda s: ages(
            s, [r for r in visible(s, "trip", True) if r["d"] == r["at"].day], True
        ),
        over((Step(links["flag", "owner_id (Sale)"], False),)): lambda s: sum(
            (row["owner_type"], row["owner_id"]) == ("Sale", s["id"]) for row in rows["flag"]
        ),
    }
    return list(oracles), np.array([list(map(oracle, rows["sale"])) for oracle in oracles.values()], float)


def count_along(task, table):
    """The number of a generated example's rows in a table that links to its entity."""
    [link] = (each for each in task.problem.schema.links_from(table) if each.to == task.table)
    return over((Step(task.problem.entity_link, True), Step(link, False)))
