"""Measures how many of a column's values occur in another table."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from sqlrel.discovery.profile import Profiler, as_number, as_text
from sqlrel.schema.tables import Column, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.tables import names_in

Place = tuple[str, str]  # a table and one of its columns

_PROBES_PER_COLUMN = 300
_COLUMNS_PER_QUERY = 50
_COPIED = 0.9
_CONTEXT = "Cannot look for links (a table with links in the schema file is not searched)"
_PLACEHOLDERS = ("", "0", "-1", "0.0", "-1.0")  # these often stand for "none", and then do not dangle


@dataclass(frozen=True)
class DrawnValues:
    """Some of a column's distinct values."""

    n_values: int
    n_placeholders: int
    n_numeric: int
    n_distinct: int  # in the table's sample, of which these are a part


@dataclass(frozen=True)
class Containment:
    n_found: int
    n_values: int

    @property
    def share(self) -> float:
        return self.n_found / self.n_values if self.n_values else 0.0

    def __str__(self) -> str:
        return f"{self.n_found:,} of {self.n_values:,} values tried are found there"


class Probes:
    """Values drawn from many columns, so that one pass over a key tries them all."""

    def __init__(
        self, profile: Profiler, columns: Sequence[tuple[Table, str]], nameless: Mapping[Place, float]
    ) -> None:
        """Columns are tried against the keys that they are named for.

        Those in `nameless` are also tried against all keys whose range is no wider than the number given there.
        """
        self._profile, self._dialect = profile, profile.dialect
        self._places = [(table.name, name) for table, name in columns]
        self._numbers = {place: number for number, place in enumerate(self._places)}
        self._nameless = nameless
        self._probes: dict[Place, DrawnValues] = {}
        drawn = [self._draw(number, *column) for number, column in enumerate(columns)]
        batches = [
            profile.materialise(nodes.union_all(drawn[start : start + _COLUMNS_PER_QUERY]), _CONTEXT)
            for start in range(0, len(drawn), _COLUMNS_PER_QUERY)
        ]
        parts = [nodes.everything(nodes.relation(name)) for name in batches]
        self._table = profile.materialise(nodes.union_all(parts), _CONTEXT) if parts[1:] else batches[0]
        measures = {
            "n": nodes.count_rows(),
            "n_placeholders": _n_placeholders(),
            "n_numeric": nodes.call("count", _probed("number")),
            "n_distinct": nodes.call("max", _probed("n_distinct")),
        }
        for number, *counts in profile.session.rows(self._by_column(measures, None)):
            self._probes[self._places[number]] = DrawnValues(*counts)

    def _draw(self, number: int, table: Table, name: str) -> exp.Query:
        value, type_ = nodes.column("t", name), table.column(name).type
        known = nodes.is_known(as_number(self._dialect, value, type_) if type_ is Type.REAL else value)
        distinct = nodes.select({name: value}, self._profile.sample(table, [name]), where=known, distinct=True)
        query = nodes.select(
            {
                "place": nodes.literal(number),
                "text": as_text(value),
                "reach": nodes.double(nodes.literal(self._nameless.get((table.name, name)))),
                "is_text": nodes.literal(type_ is Type.TEXT),
                "is_padded": nodes.literal(table.column(name).is_padded),
                "number": as_number(self._dialect, value, type_),
                "n_distinct": nodes.over(nodes.count_rows()),
            },
            nodes.subquery(distinct, "t"),
            order=[nodes.ordered(self._dialect.hash([value])), nodes.ordered(value)],
            limit=_PROBES_PER_COLUMN,
        )
        return exp.Subquery(this=query)

    def _by_column(self, measures: dict[str, nodes.Node], where: nodes.Node | None) -> exp.Query:
        place = _probed("place")
        return nodes.select({"place": place, **measures}, nodes.relation(self._table, "p"), where=where, group=[place])

    def of(self, place: Place) -> DrawnValues:
        return self._probes.get(place, DrawnValues(0, 0, 0, 0))

    def found_in(
        self, parent: Table, name: str, named: Iterable[Place], width: float | None
    ) -> dict[Place, Containment]:
        """Text meets text as text, and any other pair as numbers, as when a link is followed."""
        key, type_ = nodes.column("t", name), parent.column(name).type
        keys = self._profile.whole(parent, names=[name])
        as_numbers = is_among(_probed("number"), as_number(self._dialect, key, type_), keys)
        conditions: list[nodes.Node | None] = [as_numbers]
        if type_ is Type.TEXT:
            spelled = as_text if parent.column(name).is_padded else _loosest
            as_texts = is_among(spelled(_probed("text")), spelled(key), keys)
            conditions = [
                nodes.all_of([nodes.negate(_probed("is_text")), as_numbers]),
                nodes.all_of([_probed("is_text"), as_texts]),
            ]
            if parent.column(name).is_padded:
                value, unpadded = (nodes.call("rtrim", each) for each in (_probed("text"), as_text(key)))
                conditions[1] = nodes.all_of([nodes.negate(_probed("is_padded")), conditions[1]])
                as_padded = is_among(value, unpadded, keys)
                conditions.append(nodes.all_of([_probed("is_padded"), as_padded]))
        measures = {"n": nodes.count_rows(), "n_placeholders": _n_placeholders()}
        numbers = [nodes.literal(self._numbers[place]) for place in named]
        is_named = exp.In(this=_probed("place"), expressions=numbers) if numbers else None
        is_in_reach = None if width is None else nodes.binary(_probed("reach"), ">=", nodes.literal(width))
        is_tried = nodes.any_of([is_named, is_in_reach])
        query = nodes.union_all([self._by_column(measures, nodes.all_of([is_tried, each])) for each in conditions])
        found: dict[Place, Containment] = defaultdict(lambda: Containment(0, 0))
        for number, n, n_placeholders in self._profile.rows(parent, query):
            probe = self._probes[self._places[number]]
            found[self._places[number]] = Containment(n, probe.n_values - probe.n_placeholders + n_placeholders)
        return found

    def n_found_shifted(self, place: Place, step: float, parent: Table, name: str) -> int:
        """A control: how many of the column's numbers are still found once each is moved by a step."""
        key = as_number(self._dialect, nodes.column("t", name), parent.column(name).type)
        is_found = is_among(nodes.binary(_probed("number"), "+", nodes.literal(step)), key, self._profile.whole(parent))
        is_drawn = nodes.binary(_probed("place"), "=", nodes.literal(self._numbers[place]))
        query = self._by_column({"n": nodes.count_rows()}, nodes.all_of([is_drawn, is_found]))
        return sum(n for _, n in self._profile.rows(parent, query))


def _probed(name: str) -> nodes.Node:
    return nodes.column("p", name)


def _n_placeholders() -> nodes.Node:
    is_placeholder = exp.In(this=_probed("text"), expressions=[nodes.literal(text) for text in _PLACEHOLDERS])
    return nodes.call("count", nodes.when(is_placeholder, nodes.literal(1)))


def folded(text: nodes.Node) -> nodes.Node:
    """In lower case and without final spaces, as many collations compare it."""
    return exp.Lower(this=exp.Trim(this=as_text(text), position="TRAILING"))


def without_hyphens(text: nodes.Node) -> nodes.Node:
    """One spelling for a UUID, which systems write with or without hyphens and braces."""
    text = folded(text)
    for sign in "-{}":
        text = exp.Replace(this=text, expression=nodes.literal(sign), replacement=nodes.literal(""))
    return text


def without_leading_zeros(text: nodes.Node) -> nodes.Node:
    return _unpadded(folded(text))


def _unpadded(text: nodes.Node) -> nodes.Node:
    return exp.Trim(this=text, expression=nodes.literal("0"), position="LEADING")


def _loosest(text: nodes.Node) -> nodes.Node:
    """It makes alike whatever `spellings.py` can."""
    return _unpadded(without_hyphens(text))


def is_among(value: nodes.Node, key: nodes.Node, rows: exp.Table) -> nodes.Node:
    return exp.In(this=value, query=exp.Subquery(this=nodes.select({"key": key}, rows)))


def overlap(profile: Profiler, *places: tuple[Table, Column]) -> tuple[int, int, int]:
    """The different values in one column, in the other, and in both."""
    if len({column.type.is_number for _, column in places}) > 1:
        return 0, 0, 0
    value, side = nodes.column("v", "value"), nodes.column("v", "side")
    sides = [
        nodes.select(
            {"value": nodes.column("t", column.name), "side": nodes.literal(i + 1)},
            profile.whole(table, names=[column.name]),
            distinct=True,
        )
        for i, (table, column) in enumerate(places)
    ]
    both = nodes.subquery(nodes.union_all(sides), "v")
    seen = nodes.select({"side": exp.Sum(this=side)}, both, where=nodes.is_known(value), group=[value])
    query = nodes.select({"side": side, "n": nodes.count_rows()}, nodes.subquery(seen, "v"), group=[side])
    counts = defaultdict(int, profile.rows(places[0][0], query))
    return counts[1] + counts[3], counts[2] + counts[3], counts[3]


def repeats_key(profile: Profiler, table: Table, name: str, key: str) -> bool:
    """Whether the column nearly always holds its own row's key, and so is a copy of that."""
    value = nodes.column("t", name)
    is_own = nodes.binary(as_text(value), "=", as_text(nodes.column("t", key)))
    counts = {"n_own": nodes.call("count", nodes.when(is_own, value)), "n": nodes.call("count", value)}
    [(n_own, n)] = profile.rows(table, nodes.select(counts, profile.sample(table)))
    return n_own > _COPIED * n


def rows_found_in(
    profile: Profiler,
    child: Table,
    columns: Sequence[str],
    parent: Table,
    to_columns: Sequence[str],
    where: nodes.Node | None = None,
) -> Containment:
    """The containment of several columns taken together."""
    values = nodes.columns_of("t", columns)
    known = nodes.all_of([*map(nodes.is_known, values.values()), where])
    tried = nodes.subquery(
        nodes.select(values, profile.sample(child, names_in([known])), where=known, distinct=True), "t"
    )
    equalities = []
    for near, far in zip(map(child.column, columns), map(parent.column, to_columns), strict=True):
        left, right = nodes.column("t", near.name), nodes.column("parent", far.name)
        if near.type is far.type is Type.TEXT:
            left, right = profile.dialect.key(as_text(left), near, far), profile.dialect.key(as_text(right), far, near)
        elif Type.TEXT in (near.type, far.type):
            left, right = as_number(profile.dialect, left, near.type), as_number(profile.dialect, right, far.type)
        equalities.append(nodes.binary(left, "=", right))
    counts = {"n_found": nodes.call("count", nodes.column("parent", to_columns[0])), "n": nodes.count_rows()}
    keys: nodes.Node = profile.whole(parent, "parent", to_columns)
    if parent.versions:
        keys = nodes.subquery(nodes.select(nodes.columns_of("parent", to_columns), keys, distinct=True), "parent")
    join = nodes.join(keys, nodes.all_of(equalities), left=True)
    return Containment(*profile.rows(child, nodes.select(counts, tried, joins=[join]))[0])
