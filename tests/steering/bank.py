"""A synthetic bank. An account defaults after large recent withdrawals in cash, and most at a middling rate."""

from functools import cache

import numpy as np
import pandas as pd

import sqlrel

SCHEMA = {
    "task": {"table": "loan", "target": "defaults", "cutoff": "granted", "outcome": ["defaults", "loss"]},
    "tables": {
        "account": {"key": "id", "time": False},
        "loan": {"key": "id", "links": [{"columns": "account_id", "to": "account"}]},
        "payment": {"key": "id", "time": "paid", "links": [{"columns": "account_id", "to": "account"}]},
    },
}
LARGE = "count(payment.*) FILTER (WHERE amount > 500 AND paid >= cutoff - INTERVAL 90 DAY)"


@cache
def make_bank(seed=0, n=900):
    random, start = np.random.default_rng(seed), pd.Timestamp("2024-01-01")
    owners = random.integers(n, size=14 * n)
    payment = pd.DataFrame({"id": range(len(owners)), "account_id": owners})
    payment["paid"] = start + pd.to_timedelta(random.integers(300, size=len(owners)), "D")
    payment["amount"] = random.integers(1000, size=len(owners)) + 0.5
    payment["kind"] = random.choice(["cash", "card"], len(owners))
    loan = pd.DataFrame({"id": range(n), "account_id": range(n), "rate": random.uniform(1, 9, n).round(2)})
    loan["granted"] = start + pd.to_timedelta(random.integers(200, 290, n), "D")
    loan["insured"] = random.random(n) < 0.5
    age = (loan.granted.to_numpy()[owners] - payment.paid).dt.days
    risky = np.bincount(owners, age.between(1, 90) & (payment.amount > 500) & (payment.kind == "cash"), n)
    risk = 1.5 * risky - np.abs(loan.rate - 5) + 0.5 * loan.insured + random.normal(size=n)
    loan = loan.assign(defaults=risk > 0, loss=np.exp(risk / 2).round(2))
    return {
        "account": pd.DataFrame({"id": range(n), "age": random.integers(18, 80, n)}),
        "loan": loan,
        "payment": payment,
    }


def bank_task(seed=0, tables=None, **options):
    return sqlrel.Task(sqlrel.connect(tables or make_bank(seed), SCHEMA, threads=1), **options)


def learn(task, kind="BoostedTreesClassifier", **options):
    return getattr(sqlrel, kind)(task, random_state=0, **options).fit(*task.examples())
