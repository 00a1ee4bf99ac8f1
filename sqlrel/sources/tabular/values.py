"""Questions about one column of text cells, and the SQL that the readers share."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from sqlrel.sources.tabular.target import LoadedTable
from sqlrel.sql import nodes
from sqlrel.sql.nodes import Node
from sqlrel.toml_text import toml_key, toml_text

# These stand for no value among numbers, dates and booleans. Among words they are words.
MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "(null)", "none", "nil", "?", "-", "--", "\u2013", "\u2014"}
    | {".", "inf", "-inf", "+inf", "infinity", "-infinity", "0000-00-00", "0000-00-00 00:00:00", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
_SAMPLE_SIZE = 200


@dataclass(frozen=True)
class Reading:
    """One way to type a column."""

    value: Node
    convention: str | None = None  # the decimal mark or date format that it depends on


@dataclass(frozen=True)
class Values:
    target: LoadedTable
    table: str
    stored: str
    name: str

    @property
    def text(self) -> Node:
        return nodes.column("t", self.stored)

    @property
    def label(self) -> str:
        return f"{self.target.name}.{self.name}"

    @cached_property
    def sample(self) -> list[str]:
        """The first values that are not missing. They only propose readings; the whole column decides."""
        return self._known(None, _SAMPLE_SIZE)

    def clear_missing(self) -> None:
        """Empties the cells that the schema file calls missing. It comes before any question about them."""
        if words := [nodes.literal(str(word)) for word in self.target.settings.missing_in(self.name)]:
            cleared = exp.EQ(this=exp.Column(this=nodes.name(self.stored)), expression=exp.Null())
            where = exp.Where(this=exp.In(this=self.text, expressions=words))
            update = exp.Update(this=nodes.relation(self.table, "t"), expressions=[cleared], where=where)
            self.target.session.run(update, self.target.context)

    def as_missing(self, word: str) -> str:
        """The option that makes a word missing in this column, and keeps those that already are."""
        words = ", ".join(toml_text(str(each)) for each in (*self.target.settings.missing_in(self.name), word))
        return f"missing = {{ {toml_key(self.name)} = [{words}] }}"

    def mostly(self, pattern: str) -> bool:
        matcher = re.compile(pattern, re.ASCII)
        return 2 * sum(bool(matcher.fullmatch(value)) for value in self.sample) > len(self.sample)

    def first(self, condition: Node | None) -> str | None:
        """The first value that is not missing and meets the condition."""
        return next(iter(self._known(condition, 1)), None)

    def first_unlike(self, pattern: str) -> str | None:
        return self.first(nodes.negate(matches(self.text, pattern)))

    def _known(self, condition: Node | None, limit: int) -> list[str]:
        missing = exp.In(this=nodes.call("lower", self.text), expressions=list(map(nodes.literal, sorted(MISSING))))
        where = nodes.all_of([condition, nodes.negate(missing)])
        query = nodes.select({"value": self.text}, nodes.relation(self.table, "t"), where=where, limit=limit)
        return [value for (value,) in self.target.session.rows(query, self.target.context)]


def matches(text: Node, pattern: str) -> Node:
    return nodes.call("regexp_full_match", text, nodes.literal(pattern))


def substitute(text: Node, pattern: str, replacement: str) -> Node:
    return nodes.call("regexp_replace", text, *map(nodes.literal, (pattern, replacement, "g")))


def try_cast(node: Node, to: exp.DType) -> Node:
    return exp.TryCast(this=node, to=exp.DataType(this=to))


def texts(values: Iterable[str]) -> Node:
    return exp.Array(expressions=[nodes.literal(value) for value in values])


def table_function(function: str, argument: Node, **options: Node) -> exp.Table:
    named = [exp.EQ(this=exp.Var(this=option), expression=value) for option, value in options.items()]
    return exp.Table(this=nodes.call(function, argument, *named), alias=exp.TableAlias(this=nodes.name("t")))
