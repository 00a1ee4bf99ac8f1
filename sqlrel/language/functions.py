"""The aggregate functions, each with its own facts. Their SQL is in `sqlrel.sql.functions`."""

from dataclasses import dataclass

from sqlrel.schema.tables import Kind


@dataclass(frozen=True)
class Function:
    name: str
    phrase: str  # with {rows} and {value} to fill in
    takes: tuple[Kind, ...] = ()  # the kinds of value that it aggregates; none if it only counts rows
    empty: int | None = None  # its value over no rows
    whole: bool = False  # always a whole number
    picks: bool = False  # returns one of its inputs, and so has their kind
    additive: bool = False  # follows from totals over disjoint sets of rows
    timed: bool = False  # needs rows with a time of their own

    @property
    def exact(self) -> bool:
        """Whether the result is free of rounding that depends on the order of rows."""
        return self.whole or self.picks


_NUMBER = (Kind.NUMBER,)
_ANY = (Kind.NUMBER, Kind.CATEGORY)

FUNCTIONS = {
    function.name: function
    for function in (
        Function("exists", "has {rows}", empty=0, whole=True, additive=True),
        Function("count", "number of {rows}", empty=0, whole=True, additive=True),
        Function("instances", "number of {rows}", empty=0, whole=True, additive=True),
        Function("count_distinct", "number of different {value} among {rows}", _ANY, empty=0, whole=True),
        Function("sum", "total {value} of {rows}", _NUMBER, empty=0, additive=True),
        Function("avg", "average {value} of {rows}", _NUMBER, additive=True),
        Function("min", "lowest {value} of {rows}", _NUMBER, picks=True),
        Function("max", "highest {value} of {rows}", _NUMBER, picks=True),
        Function("mode", "commonest {value} of {rows}", (Kind.CATEGORY,), picks=True),
        Function("stddev", "standard deviation of {value} of {rows}", _NUMBER),
        Function("latest", "latest {value} of {rows}", _ANY, picks=True, timed=True),
        Function("trend", "trend in {value} of {rows}", _NUMBER, timed=True),
    )
}
