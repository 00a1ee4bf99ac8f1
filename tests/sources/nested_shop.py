"""A synthetic shop whose orders hold an object and an array, and some documents that are awkward to read."""

import json
import random
from datetime import date, datetime, timedelta

import pyarrow as pa

CUTOFF = date(2024, 3, 1)


def make_shop(n_users=120):
    """A user leaves after an order by mobile with a gift in it. Orders after the cutoff say the opposite."""
    rng, users, orders = random.Random(0), [], []
    for user in range(1, n_users + 1):
        left = rng.random() < 0.5
        users.append({"user_id": user, "as_of": CUTOFF, "churned": int(left)})
        for place, days in enumerate((-rng.randint(20, 50), -rng.randint(1, 19), rng.randint(1, 20))):
            is_telling = place == (0 if left else 2)
            items = [{"kind": rng.choice(["book", "toy"]), "price": rng.randint(1, 40) + 0.5} for _ in range(place)]
            orders.append(
                {
                    "order_id": len(orders) + 1,
                    "user_id": user,
                    "created_at": CUTOFF + timedelta(days),
                    "device": {"category": "mobile" if is_telling else "desktop", "screen": {"width": 300 + place}},
                    "items": [*items, {"kind": "gift" if is_telling else "toy", "price": 2.25}],
                }
            )
    return users, orders


def as_text(rows, names=("device", "items")):
    return [{name: json.dumps(value) if name in names else value for name, value in row.items()} for row in rows]


def arrow(users, orders):
    return {"users": pa.Table.from_pylist(users), "orders": pa.Table.from_pylist(orders)}


ODD_KEY, MIDDAY = 'it\'s a "b".c\\é', datetime(2024, 1, 31, 12)
AWKWARD = [
    {"n": 1, "x": 1.5, "ok": True, "day": "2024-01-31", "at": "2024-01-31T14:00:00+02:00", "mixed": 7, ODD_KEY: "é'"},
    {"n": 2**60, "x": "2", "ok": False, "at": "2024-01-31 06:30:00.25-0530", "mixed": "seven", "tags": ["a", "b", "a"]},
    {"n": None, "at": "2024-01-31T12:00Z", "mixed": True, "tags": [], "in": {"ner": {"most": "007"}}},
    {"at": "2024-01-31", "mixed": {"deep": 1}, "tags": [None, "c"], "in": None},
    {"at": "2024-01-31 13:00:00+01", "mixed": "null", "tags": {}, "in": {"ner": {"most": ""}}},
    None,
]
AWKWARD_COLUMNS = {
    "doc_n": [1, 2**60, None, None, None, None],
    "doc_x": [1.5, 2.0, None, None, None, None],
    "doc_ok": [True, False, None, None, None, None],
    "doc_day": [date(2024, 1, 31), None, None, None, None, None],
    "doc_at": [MIDDAY, MIDDAY.replace(microsecond=250_000), MIDDAY, MIDDAY.replace(hour=0), MIDDAY, None],
    "doc_mixed": ["7", "seven", "true", None, "null", None],
    "doc_mixed_deep": [None, None, None, 1, None, None],
    "doc_in_ner_most": [None, None, "007", None, "", None],
    f"doc_{ODD_KEY}": ["é'", None, None, None, None, None],
}
AWKWARD_TAGS = [(2, "a"), (2, "a"), (2, "b"), (4, "c"), (4, None)]


def awkward_table():
    return pa.table({"id": range(1, 7), "doc": [each and json.dumps(each) for each in AWKWARD]})
