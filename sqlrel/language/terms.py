"""The language: values that a row has, tests on them, and aggregates over the rows that links lead to.

A feature is a value of the example's row. An aggregate's clause is a chain of literals, and it branches through
its conditions: a test on a nested aggregate is a semi-join, and a test on a looked-up column is a to-one branch.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cache, cached_property, singledispatch
from typing import NamedTuple

from sqlrel.language.functions import FUNCTIONS
from sqlrel.schema.naming import Naming
from sqlrel.schema.question import Length
from sqlrel.schema.tables import Link, Type

Constant = str | int | float

OPERATORS = ("=", ">", "<=", "within", "missing")
ARITHMETIC_OPERATORS = ("*", "/", "+", "-")
MAX_SEPARATORS = 12  # each is a nested call in SQLite, whose parser has a short stack
CALENDAR_PARTS = ("year", "month", "day", "weekday", "hour", "value")


class _HashedOnce:
    """Terms nest deeply and are looked up all the time, so each remembers its hash."""

    __slots__ = ("_hash",)
    _hash: int

    def __init_subclass__(cls) -> None:
        cls.__hash__ = _HashedOnce.__hash__  # type: ignore[method-assign]  # or `dataclass` would write its own

    def __hash__(self) -> int:
        try:
            return self._hash
        except AttributeError:
            kind: type = type(self)
            found = hash((kind.__name__, *map(self.__dict__.__getitem__, _compared_fields(kind))))
            object.__setattr__(self, "_hash", found)
            return found

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__  # without the hash, which differs in another process


@cache
def _compared_fields(kind: type) -> tuple[str, ...]:
    return tuple(each.name for each in fields(kind) if each.compare)


@dataclass(frozen=True)
class Coming:
    """The rows whose planned date lies within the horizon: it has not passed at the cutoff, and has at the end."""

    column: str
    horizon: Length


@dataclass(frozen=True)
class Step(_HashedOnce):
    """One link, followed up to the referenced row or down to the rows that reference this one.

    A *match* follows no link of the schema. It leads from the example to all the rows of a table that share some values
    with it, which `shared` lists as tests of equality with the example's own. With none, it leads to every row.

    With `coming`, it leads only to those rows. They need not wait for a time that is itself planned.
    """

    link: Link
    up: bool
    at_an_end: bool = field(default=False, compare=False)  # of a symmetric row; it changes only the wording
    naming: Naming = field(default=Naming(), compare=False, repr=False)  # and so does this
    has_other_dates: bool = field(default=False, compare=False, repr=False)  # beside its rows' time; and this
    shared: tuple["Test", ...] = ()
    coming: Coming | None = None

    @property
    def is_match(self) -> bool:
        return not self.link.columns

    @property
    def source(self) -> str:
        return self.link.table if self.up else self.link.to

    @property
    def target(self) -> str:
        return self.link.to if self.up else self.link.table

    @property
    def source_columns(self) -> tuple[str, ...]:
        return self.link.columns if self.up else self.link.to_columns

    @property
    def target_columns(self) -> tuple[str, ...]:
        return self.link.to_columns if self.up else self.link.columns


Path = tuple[Step, ...]


@singledispatch
def in_english(term: object) -> str:
    """What `str` gives. The wording depends on the terms, so it registers itself here when `sqlrel` is imported."""
    raise NotImplementedError(f"a {type(term).__name__} has no wording")


class Value(_HashedOnce):
    """Something that a row has one of: a number or a category, or NULL."""

    def __str__(self) -> str:
        return in_english(self)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A dataclass keeps a repr of its own, and would otherwise spell out every link.
        cls.__repr__ = lambda self: f"<{self}>"  # type: ignore[method-assign]


@dataclass(frozen=True)
class Field(Value):
    """A column of the row, or of the one row that the to-one steps `via` lead to."""

    column: str
    via: Path = ()


@dataclass(frozen=True)
class Age(Value):
    """The time from a date column to the cutoff: in days, or else in the unit of a numeric cutoff."""

    column: str
    via: Path = ()
    in_days: bool = True


@dataclass(frozen=True)
class Day(Value):
    """A date column as days since 1970-01-01."""

    column: str
    via: Path = ()


@dataclass(frozen=True)
class Calendar(Value):
    """A part of the cutoff in UTC (Monday is weekday 1), or the value of a numeric cutoff."""

    part: str

    def __post_init__(self) -> None:
        _require(self.part in CALENDAR_PARTS, f"unknown calendar part {self.part!r}")


@dataclass(frozen=True)
class Recency(Value):
    """The place of a clause's last row among all its rows, whatever the conditions: 1 for the latest."""


@dataclass(frozen=True)
class Earlier(Value):
    """The average of the target over the last few horizons, worked out from the rows that it reads.

    With `via`, it is averaged over the entities that share that parent; with `label`, it is the share of that class.
    """

    n_horizons: int  # 0 where each entity has one outcome, after its own cutoff
    horizon: str  # for the wording
    via: Path = ()
    label: Constant | None = None


@dataclass(frozen=True)
class UserFeature(Value):
    """One that the user wrote. The task's question has its SQL."""

    name: str
    type: Type = Type.REAL


@dataclass(frozen=True)
class Formula(Value):
    """Arithmetic on two numbers of one row. NULL where either is, and where it would divide by 0."""

    left: Value
    operator: str
    right: Value

    def __post_init__(self) -> None:
        _require(self.operator in ARITHMETIC_OPERATORS, f"unknown arithmetic {self.operator!r}")


@dataclass(frozen=True)
class Elapsed(Value):
    """The days from one date column to another, with their fraction if both have a time of day."""

    start: Day
    end: Day


@dataclass(frozen=True)
class Decay(Value):
    """What a row counts for as it ages: 1 when it is new, and half as much after every half-life.

    It is NULL where `if_known` is, so that its sum can be the divisor of a weighted average of that value.
    """

    age: Age
    half_life: int | float
    if_known: Value | None = None

    def __post_init__(self) -> None:
        _require(self.half_life > 0, "a half-life must be over 0")


@dataclass(frozen=True)
class TextLength(Value):
    """In characters."""

    text: Field


@dataclass(frozen=True)
class AsNumber(Value):
    """The number that a text spells, and NULL where it is a word."""

    text: Field


@dataclass(frozen=True)
class Words(Value):
    """A text cut at spaces and at these characters, with A to Z in lower case. Only `Contains` and `Weight` read it."""

    text: Field
    separators: str = ""

    def __post_init__(self) -> None:
        is_plain = self.separators.isascii() and not any(each.isalnum() or each in " \0" for each in self.separators)
        _require(is_plain and len(self.separators) <= MAX_SEPARATORS, "words are cut at a few punctuation marks")


@dataclass(frozen=True)
class Contains(Value):
    """1 if the word is among the text's, else 0. NULL where the text is. As a condition, it is tested to be over 0."""

    words: Words
    word: str


@dataclass(frozen=True)
class WeightTable:
    """Points are whole numbers, so that every engine adds them up alike."""

    values: tuple[Constant, ...]
    points: tuple[int, ...]

    def __post_init__(self) -> None:
        _require(0 < len(set(self.values)) == len(self.values) == len(self.points), "each value needs one weight")
        _require(len({isinstance(each, str) for each in self.values}) == 1, "weights mix text and numbers")

    def __hash__(self) -> int:
        return hash((len(self.points), self.points[:8]))  # features are hashed often, and a table may be long


@dataclass(frozen=True)
class Weight(Value):
    """The learned points of a category or a link's value, or the total for a text's different words.

    A value that is not in the table has 0 points, and NULL has NULL. More points go with a higher target, or with
    the class `label`. Where classes are too many for a table each, `names_class` is set, and the points are the
    place of the value's likeliest class, counted from 1.
    """

    of: Value
    table: WeightTable
    label: Constant | None = None
    names_class: bool = False


@dataclass(frozen=True)
class Own:
    """The example's value of a field, to compare another row's with."""

    field: Field


@dataclass(frozen=True)
class Test(_HashedOnce):
    """A comparison, which NULL fails unless it asks for "missing". "within" is a time window on an `Age`."""

    __test__ = False  # not a pytest class

    value: Value
    operator: str
    operand: Constant | Own | None = None

    def __post_init__(self) -> None:
        _require(self.operator in OPERATORS, f"unknown operator {self.operator!r}")
        _require((self.operand is None) == (self.operator == "missing"), "only 'missing' takes no operand")
        _require(self.operator == "=" or not isinstance(self.operand, str), "text has no order")
        _require(self.operator != "within" or isinstance(self.value, Age), "only an age has a window")

    @property
    def is_about_time(self) -> bool:
        return self.operator == "within" or isinstance(self.value, Recency)

    @cached_property
    def sort_key(self) -> str:
        return _spelled(self)

    def implies(self, other: "Test") -> bool:
        mine, theirs = self.operand, other.operand
        if self.value != other.value or not isinstance(mine, int | float) or not isinstance(theirs, int | float):
            return self == other
        if other.operator == ">":
            return (self.operator == ">" and mine >= theirs) or (self.operator == "=" and mine > theirs)
        if other.operator == "=":
            return self == other
        return mine <= theirs and (self.operator == other.operator or (self.operator, other.operator) == ("=", "<="))

    def __str__(self) -> str:
        return in_english(self)


@dataclass(frozen=True)
class Literal(_HashedOnce):
    """A step and conditions on the rows that it reaches, in one spelling: sorted, and none implied by another."""

    step: Step
    conditions: tuple[Test, ...] = ()

    def __post_init__(self) -> None:
        if len(self.conditions) > 1:
            tests = set(self.conditions)
            needed = [test for test in tests if not any(other.implies(test) for other in tests - {test})]
            object.__setattr__(self, "conditions", tuple(sorted(needed, key=lambda test: test.sort_key)))


class Attribute(NamedTuple):
    """A value of the row at one position in a clause."""

    position: int
    value: Value


class Condition(NamedTuple):
    position: int
    test: Test

    @property
    def attribute(self) -> Attribute:
        """The one column that decides the condition."""
        return Attribute(self.position, Holds(self.test) if isinstance(self.test.operand, Own) else self.test.value)


@dataclass(frozen=True)
class Aggregate(Value):
    """A function over the rows of the clause's last literal, each counted once however many ways lead to it.

    `of` is read `back` literals before the last. "instances" counts those ways instead, and multiplies them by
    each nested "instances" that a condition tests: the ground instantiations of a branching clause.
    """

    function: str
    clause: tuple[Literal, ...]
    of: Value | None = None
    back: int = 0

    def __post_init__(self) -> None:
        _require(self.function in FUNCTIONS, f"unknown aggregate {self.function!r}")
        _require(0 <= self.back < len(self.clause), "an aggregate needs a clause")
        _require(self.of is not None or not FUNCTIONS[self.function].takes, f"{self.function} needs a value")

    @property
    def path(self) -> Path:
        return tuple(literal.step for literal in self.clause)

    @property
    def conditions(self) -> list[Condition]:
        return [Condition(i, test) for i, literal in enumerate(self.clause) for test in literal.conditions]

    @property
    def measure(self) -> Attribute | None:
        return None if self.of is None else Attribute(len(self.clause) - 1 - self.back, self.of)

    def where(self, condition: Condition) -> "Aggregate":
        clause = list(self.clause)
        literal = clause[condition.position]
        clause[condition.position] = Literal(literal.step, (*literal.conditions, condition.test))
        return replace(self, clause=tuple(clause))

    def without(self, condition: Condition) -> "Aggregate":
        clause = list(self.clause)
        literal = clause[condition.position]
        clause[condition.position] = Literal(literal.step, tuple(t for t in literal.conditions if t != condition.test))
        return replace(self, clause=tuple(clause))


@dataclass(frozen=True)
class Holds(Value):
    """1 if the test holds, else 0."""

    test: Test


@dataclass(frozen=True)
class Ratio(Value):
    """A share of rows, or a recent window against a longer one. NULL where the denominator is 0.

    With `prior_rows` it is a shrunk mean or share: as if there were so many more rows, each with the value `prior`.
    Over the highest age of its rows it is a rate, and `prior_rows` are days before the first row.
    """

    numerator: Aggregate
    denominator: Aggregate
    prior: float = 0.0
    prior_rows: int = 0

    def __post_init__(self) -> None:
        _require(self.prior_rows >= 0, "a mean cannot be shrunk by fewer than no rows")


@dataclass(frozen=True)
class Season(Value):
    """How the coming days compared with those before them in earlier years: the total of `then` over `before`'s.

    Each has one aggregate for every year, the latest first. A year counts if both of its aggregates are known and its
    `before` is over 0. With no such year the value is `usual`, so a season is never NULL.
    """

    then: tuple[Aggregate, ...]
    before: tuple[Aggregate, ...]
    usual: float = 1.0

    def __post_init__(self) -> None:
        _require(0 < len(self.then) == len(self.before), "a season needs two aggregates for each of its years")


def matching(examples: str, table: str, shared: Iterable[tuple[Field, Field]], naming: Naming) -> Step:
    """From the example to the rows of a table. `shared` has pairs of such a row's field and the example's."""
    tests = sorted((Test(theirs, "=", Own(ours)) for theirs, ours in shared), key=lambda test: test.sort_key)
    return Step(Link(table, (), examples, ()), False, naming=naming, shared=tuple(tests))


def over(path: Path, function: str = "count", measure: Attribute | None = None) -> Aggregate:
    """The aggregate with no conditions."""
    clause = tuple(map(Literal, path))
    if measure is None:
        return Aggregate(function, clause)
    return Aggregate(function, clause, measure.value, len(path) - 1 - measure.position)


Term = Value | Own | Test | Literal | Step


def children(term: Term) -> Iterator[Term]:
    """The terms that this one is made of."""
    for name in term.__dataclass_fields__:  # type: ignore[union-attr]
        held = getattr(term, name)
        for each in held if isinstance(held, tuple) else (held,):
            if isinstance(each, _HashedOnce | Own):
                yield each  # type: ignore[misc]


def walk(term: Term) -> Iterator[Term]:
    """The term and all that it is made of, at every level."""
    yield term
    for child in children(term):
        yield from walk(child)


def aggregates_in(term: Term) -> Iterator[Aggregate]:
    """The outermost aggregates that a value is computed from."""
    if isinstance(term, Aggregate):
        yield term
    else:
        for child in children(term):
            yield from aggregates_in(child)


def operands_of(value: Value) -> Iterator[Value]:
    """What a formula or a season is worked out from. Any other value is its own operand."""
    if isinstance(value, Formula):
        yield from operands_of(value.left)
        yield from operands_of(value.right)
    elif isinstance(value, Season):
        yield from (*value.then, *value.before)
    else:
        yield value


def columns_in(value: Value) -> Iterator[Field | Age | Day]:
    """The columns that a value with no aggregate in it reads."""
    return (term for term in walk(value) if isinstance(term, Field | Age | Day))


def length_of(value: Value) -> int:
    """How much a reader must take in: the conditions, aggregated values and arithmetic, at every level."""
    if isinstance(value, Formula):
        return 1 + length_of(value.left) + length_of(value.right)
    if isinstance(value, Season):
        return 0
    if (aggregate := next(aggregates_in(value), None)) is None:
        return 0
    parts = [test.value for _, test in aggregate.conditions] + ([] if aggregate.of is None else [aggregate.of])
    first = aggregate.path[0]
    n_unlinked = first.is_match + (first.is_match and not first.shared)  # rows that no link leads to, or even all rows
    return (
        n_unlinked + isinstance(value, Ratio) + sum(1 + isinstance(part, Aggregate) + length_of(part) for part in parts)
    )


def _spelled(term: object) -> str:
    """Every field at every level. Unlike the wording, it differs for any two terms and never changes."""
    if isinstance(term, Value | Own | Test | Literal):
        parts = (f"{each.name}={_spelled(getattr(term, each.name))}" for each in fields(term))  # type: ignore[arg-type]
        return f"{type(term).__name__}({', '.join(parts)})"
    if isinstance(term, tuple):
        return f"({', '.join(map(_spelled, term))}{',' * (len(term) == 1)})"
    return repr(term)


def _require(holds: bool, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
