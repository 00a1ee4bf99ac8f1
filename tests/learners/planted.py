"""Synthetic databases, each with one planted concept."""

from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd

import sqlrel

CUTOFF = np.datetime64("2024-07-01")


@dataclass
class Planted:
    task: sqlrel.Task
    words: tuple[str, ...]  # what a feature that states the concept must say

    def split(self):
        X, y = self.task.examples()
        held_out = np.arange(len(y)) % 4 == 0
        return X[~held_out], y[~held_out], X[held_out], y[held_out]


def make_task(tables, label, cutoff=None, examples=None, roles=None):
    """Each key is "id", and a column NAME_id links to table NAME. By default the first table has the examples.

    `roles` maps further columns to the tables that they link to.
    """
    connection = duckdb.connect()
    examples = examples or next(iter(tables))
    for name, columns in tables.items():
        frame = pd.DataFrame({"id": np.arange(len(next(iter(columns.values())))), **columns})
        frame = frame.assign(label=label) if name == examples else frame
        types = connection.from_df(frame).dtypes
        declared = [f'"{column}" {kind}' for column, kind in zip(frame, types, strict=True)]
        parents = {c: (roles or {}).get(c, c[:-3]) for c in frame}
        links = [f'FOREIGN KEY ({c}) REFERENCES "{to}" (id)' for c, to in parents.items() if to in tables]
        connection.execute(f'CREATE TABLE "{name}" ({", ".join([*declared, "PRIMARY KEY (id)", *links])})')
        connection.from_df(frame).insert_into(f'"{name}"')
    return sqlrel.Task(sqlrel.connect(connection), examples, "label", cutoff)


def children(rng, n_parents, mean):
    return np.repeat(np.arange(n_parents), rng.poisson(mean, n_parents))


def daughters(n=600, seed=0):
    rng = np.random.default_rng(seed)
    parent = children(rng, n, 4.5)
    sex = rng.choice(["female", "male"], len(parent))
    tables = {
        "person": {"income": rng.normal(50, 10, n), "town": rng.choice(list("abcd"), n)},
        "child": {"person_id": parent, "sex": sex, "age": rng.integers(0, 30, len(parent))},
    }
    return Planted(make_task(tables, np.bincount(parent, sex == "female", n) > 2), ("number of children", "female sex"))


def _payments(rng, n, mean):
    owner = children(rng, n, mean)
    return owner, {
        "account_id": owner,
        "kind": rng.choice(["withdrawal", "deposit", "fee", "transfer"], len(owner)),
        "channel": rng.choice(["web", "branch", "phone"], len(owner)),
        "amount": rng.integers(1, 10_000, len(owner)),
    }


def two_condition_count(n=1600, seed=0):
    rng = np.random.default_rng(seed)
    owner, payment = _payments(rng, n, 20)
    counted = (payment["kind"] == "withdrawal") & (payment["amount"] > 5000)
    tables = {"account": {"age": rng.integers(18, 80, n)}, "payment": payment}
    words = ("number of withdrawal payments over 5,000",)
    return Planted(make_task(tables, np.bincount(owner, counted, n) > 2), words)


def windowed_sum(n=1600, seed=0):
    rng = np.random.default_rng(seed)
    owner, payment = _payments(rng, n, 40)
    cutoff = CUTOFF + rng.integers(0, 100, n)
    age = rng.integers(-60, 400, len(owner))
    payment["created_at"] = (cutoff[owner] - age).astype("datetime64[us]")
    total = np.bincount(owner, payment["amount"] * ((age > 0) & (age <= 30)), n)
    tables = {"account": {"as_of": cutoff.astype("datetime64[us]")}, "payment": payment}
    return Planted(make_task(tables, total > 13_000, "as_of"), ("total amount of payments", "in the last 30 days"))


def nested_aggregate(n=1200, seed=0):
    rng = np.random.default_rng(seed)
    buyer = np.concatenate([np.arange(n), children(rng, n, 4)])
    basket = children(rng, len(buyer), 3)
    largest = pd.Series(np.bincount(basket, minlength=len(buyer))).groupby(buyer).max().to_numpy()
    tables = {
        "customer": {"age": rng.integers(18, 80, n)},
        "basket": {"customer_id": buyer, "channel": rng.choice(["web", "shop"], len(buyer))},
        "item": {"basket_id": basket, "price": rng.gamma(2, 10, len(basket)).round(2)},
    }
    return Planted(make_task(tables, largest > 5), ("items", "baskets"))


def chain_of_three(n=1600, seed=0):
    rng = np.random.default_rng(seed)
    site = children(rng, n, 3)
    machine = children(rng, len(site), 3)
    part = children(rng, len(machine), 3)
    colours = [rng.choice(["red", "green", "blue"], len(rows)) for rows in (site, machine, part)]
    found = (colours[2] == "blue") & (colours[1][part] == "green") & (colours[0][machine[part]] == "red")
    tables = {
        "plant": {"size": rng.normal(size=n)},
        "hall": {"plant_id": site, "paint": colours[0]},
        "machine": {"hall_id": machine, "lamp": colours[1]},
        "part": {"machine_id": part, "tag": colours[2]},
    }
    label = np.bincount(site[machine[part]], found, n) > 0
    return Planted(make_task(tables, label), ("red paint", "green lamp", "blue tag"))


def own_comparison(n=1200, seed=0):
    rng = np.random.default_rng(seed)
    owner, payment = _payments(rng, n, 8)
    limit = rng.integers(1000, 9000, n)
    label = np.bincount(owner, payment["amount"] > limit[owner], n) > 3
    tables = {"account": {"credit_limit": limit}, "payment": payment}
    return Planted(make_task(tables, label), ("amount over this account's credit_limit",))


def telling_word(n=2000, seed=0):
    rng = np.random.default_rng(seed)
    document = children(rng, n, 60)
    shares = 1 / np.arange(1, 5001) ** 0.8
    word = rng.choice(5000, len(document), p=shares / shares.sum())
    word[word == 3210] = 0
    word[rng.random(len(word)) < 0.0012] = 3210
    tables = {
        "document": {"pages": rng.integers(1, 9, n)},
        "token": {"document_id": document, "word": np.char.add("w", word.astype(str))},
    }
    return Planted(make_task(tables, np.bincount(document, word == 3210, n) > 0), ("word w3210",))


def one_against_the_other(n=2000, seed=0):
    rng, n_players = np.random.default_rng(seed), n // 5
    owner = np.repeat(np.arange(n_players), 3)
    points = rng.normal(size=len(owner))
    skill, (white, black) = np.bincount(owner, points), rng.integers(0, n_players, (2, n))
    tables = {
        "player": {"height": rng.normal(size=n_players)},
        "trial": {"player_id": owner, "points": points},
        "game": {"white": white, "black": black},
    }
    roles = {"white": "player", "black": "player"}
    task = make_task(tables, skill[white] > skill[black], None, "game", roles)
    return Planted(task, ("white", "black", "minus"))


def earlier_window(n=1600, seed=0):
    """Payments fall due a month after they are made, so the latest do not count yet."""
    rng = np.random.default_rng(seed)
    owner, cutoff = children(rng, n, 40), CUTOFF + rng.integers(0, 100, n)
    age = rng.integers(1, 200, len(owner))
    tables = {
        "account": {"as_of": cutoff.astype("datetime64[us]")},
        "payment": {"account_id": owner, "created_at": (cutoff[owner] - age).astype("datetime64[us]")},
    }
    label = np.bincount(owner, (age > 30) & (age <= 60), n) > 6
    return Planted(make_task(tables, label, "as_of"), ("between 30 and 60 days ago",))


CONCEPTS = [two_condition_count, windowed_sum, nested_aggregate, chain_of_three, own_comparison, telling_word]
