"""Recognises a count, total, average or share in which older rows count for less."""

from dataclasses import replace

from sqlrel.language.terms import Aggregate, Decay, Formula, Ratio, Value


def without_decay(value: Value) -> tuple[Aggregate | Ratio, Decay] | None:
    """The feature that it would be if all rows counted alike, and the decay."""
    match value:
        case Aggregate("sum", clause, Decay(if_known=None) as decay):
            return Aggregate("count", clause), decay
        case Aggregate("sum", _, Formula(measure, "*", Decay(if_known=None) as decay)):
            return replace(value, of=measure), decay
        case Ratio(above, below, _, 0) if (found := without_decay(above)) and isinstance(part := found[0], Aggregate):
            decay = found[1]
            if part.function == "sum" and below == replace(above, of=replace(decay, if_known=part.of)):
                return replace(part, function="avg"), decay
            if part.function == "count" and below == replace(above, clause=below.clause):
                return Ratio(part, Aggregate("count", below.clause)), decay
    return None
