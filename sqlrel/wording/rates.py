"""Recognises a count or a total per day since the first of its rows."""

from typing import NamedTuple

from sqlrel.language.terms import Age, Aggregate, Ratio, Value


class Rate(NamedTuple):
    total: Aggregate
    age: Age
    lead: int  # how long before the first row the time starts to count

    @property
    def unit(self) -> str:
        return "day" if self.age.in_days else "time unit"


def rate_in(value: Value) -> Rate | None:
    match value:
        case Ratio(Aggregate("count" | "sum") as total, Aggregate("max", clause, Age() as age), 0, lead):
            return Rate(total, age, lead) if lead and clause == total.clause else None
    return None
