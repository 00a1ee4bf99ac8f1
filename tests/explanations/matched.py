"""Matches, shrunk means, a seasonal forecast and a rate on the synthetic shop."""

from dataclasses import replace
from typing import NamedTuple

from sqlrel.language.terms import (
    Age,
    Aggregate,
    Attribute,
    Condition,
    Field,
    Formula,
    Ratio,
    Season,
    Step,
    Test,
    matching,
    over,
)


class Matched(NamedTuple):
    own_mean: Ratio
    in_store: Aggregate
    late_in_store: Ratio
    all_tickets: Aggregate
    forecast: Formula
    rate: Ratio


def matched_features(problem):
    links = {(link.table, link.to): link for link in problem.schema.links}
    ours, theirs = (Step(links[name, "customer"], True) for name in (problem.table, "purchase"))
    shared = [(Field("store_id", (theirs,)), Field("store_id", (ours,)))]
    in_store = (matching(problem.table, "purchase", shared, problem.naming),)

    def amount(path, far, near=None):
        last = len(path) - 1
        mean = over(path, "avg", Attribute(last, Field("amount")))
        mean = mean.where(Condition(last, Test(Age("bought_on"), "within", far)))
        return mean if near is None else mean.where(Condition(last, Test(Age("bought_on"), ">", near)))

    own, late = amount((ours, replace(theirs, up=False)), 180), Condition(0, Test(Field("delivery"), "=", "late"))
    tickets = over((matching(problem.table, "ticket", [], problem.naming),))
    years = [(amount(in_store, end, end - 28), amount(in_store, end + 90, end)) for end in (364, 728)]
    season = Season(*zip(*years, strict=True))
    return Matched(
        Ratio(replace(own, function="sum"), replace(own, function="count"), 40.0, 5),
        amount(in_store, 30),
        Ratio(over(in_store).where(late), over(in_store), 0.125, 20),
        tickets.where(Condition(0, Test(Age("opened_on"), "within", 60))),
        Formula(own, "*", season),
        Ratio(over(own.path, "sum", own.measure), over(own.path, "max", Attribute(1, Age("bought_on"))), 0, 30),
    )
