"""What the store's lists and candidates mean, as loops that share no code with the SQL."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import timedelta

from tests.ranking.store import HORIZON, WEB_TARGET


def points(age, fading, most=10_000):
    aged = age / (fading * HORIZON) + 1
    return math.floor(most / (aged * aged)) + 1


def best(scores, n=None):
    """The keys, the highest score first and then the lowest key."""
    return sorted(scores, key=lambda key: (-scores[key], key))[:n]


@dataclass
class ListTwin:
    store: dict
    cutoff: object
    target: str
    new_only: bool = False
    inclusive: bool = False
    allows: object = None  # a product's row
    latest: int = 50
    most_compared: int = 10**7

    def __post_init__(self):
        self.products = {row["code"]: row for row in self.store["product"] if self.is_past(row["added"])}
        self.customers = {row["id"]: row for row in self.store["customer"] if self.is_past(row["joined"])}
        self.had = {customer: self.ages(customer, "target") for customer in self.customers}

    def age(self, time):
        return (self.cutoff - time) / (1 if isinstance(time, int) else timedelta(days=1))

    def is_past(self, time, days_on=0):
        return self.age(time) >= -days_on if self.inclusive else self.age(time) > -days_on

    def events(self, customer, rows):
        if rows == "look":
            return [(row["code"], row["seen"]) for row in self.store["look"] if row["customer_id"] == customer]
        sales = {row["id"]: row for row in self.store["sale"] if row["customer_id"] == customer}
        if rows == "target" and self.target == WEB_TARGET:
            sales = {key: row for key, row in sales.items() if row["channel"] == "web"}
        return [(row["code"], sales[row["sale_id"]]["sold"]) for row in self.store["line"] if row["sale_id"] in sales]

    def ages(self, customer, rows):
        found = defaultdict(list)
        for code, time in self.events(customer, rows):
            if self.is_past(time) and code in self.products:
                found[code].append(self.age(time))
        return dict(found)

    def label(self, customer):
        events = self.events(customer, "target")
        coming = {code for code, time in events if self.is_past(time, HORIZON) and not self.is_past(time)}
        return sorted(coming & set(self.products) - set(self.had[customer] if self.new_only else ()))

    def own(self, customer, rows):
        return {code: sum(points(age, 2) for age in ages) for code, ages in self.ages(customer, rows).items()}

    def popularity(self, customers):
        found = Counter()
        for customer in customers:
            found.update({code: points(min(ages), 0.5) for code, ages in self.had[customer].items()})
        return dict(found)

    def newness(self):
        return {code: points(self.age(row["added"]), 0.5) for code, row in self.products.items()}

    def latest_items(self, customer):
        ages = {code: min(ages) for code, ages in self.had[customer].items()}
        return {code: ages[code] for code in best({code: -age for code, age in ages.items()}, self.latest)}

    def neighbours(self):
        latest = {customer: items for customer in self.customers if (items := self.latest_items(customer))}
        sent, got, both, work = Counter(), Counter(), defaultdict(Counter), 0
        for items in map(latest.get, best({customer: -min(items.values()) for customer, items in latest.items()})):
            if (work := work + len(items) ** 2) > self.most_compared:
                break
            for seed, age in items.items():
                weight = points(age, 4, 10_000 / math.sqrt(len(items)))
                sent[seed] += weight
                got[seed] += points(age, 2)
                both[seed].update({code: weight * points(other, 2) for code, other in items.items() if code != seed})
        near = {
            seed: {
                c: math.floor(n / (sent[seed] + 10_000) * 10_000 / math.sqrt(math.sqrt(got[c])))
                for c, n in some.items()
            }
            for seed, some in both.items()
        }
        return {seed: {code: scores[code] for code in best(scores, 30)} for seed, scores in near.items()}

    def together(self, customer):
        found, neighbours = Counter(), self.neighbours()
        for seed, age in self.latest_items(customer).items():
            found.update({code: points(age, 4) * score for code, score in neighbours.get(seed, {}).items()})
        return dict(found)

    def alike(self, customer, column, paths):
        group = {code: row[column] or (code if column == "variant_of" else None) for code, row in self.products.items()}
        popularity, newness = self.popularity(self.customers), self.newness()
        liked, found = Counter(), {}
        for code, score in (each for rows in paths for each in self.own(customer, rows).items() if group[each[0]]):
            liked[group[code]] += score
        for name in best(liked, 10):
            weights = {code: popularity.get(code, 0) + newness[code] + 1 for code in group if group[code] == name}
            for code in best({code: weight * self.is_allowed(code) for code, weight in weights.items()}, 20):
                found[code] = liked[name] * (weights[code] / sum(weights.values()))
        return found

    def is_allowed(self, code):
        return not self.allows or self.allows(self.products[code])

    def scores(self, source, customer):
        """In the source's unit, for the items that it may offer to this customer."""
        paths = [path[-2].target if path else "target" for path in source.paths]
        region = self.customers[customer]["region"]
        peers = [key for key, row in self.customers.items() if region and row["region"] == region]
        found = {
            "own": lambda: self.own(customer, paths[0]),
            "popular": lambda: (
                self.popularity(peers)
                if source.group
                else dict.fromkeys(self.products, 0) | self.popularity(self.customers)
            ),
            "newest": self.newness,
            "together": lambda: {code: score / 1e6 for code, score in self.together(customer).items()},
            "alike": lambda: self.alike(customer, source.group.column, paths),
        }[source.kind]()
        had = self.had[customer] if self.new_only else ()
        return {code: score / 1e4 for code, score in found.items() if self.is_allowed(code) and code not in had}
