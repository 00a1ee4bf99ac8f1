"""Aggregates for examples whose owners recur at several cutoffs.

A plain join would read, look up and sort a row again for every cutoff that sees it. Here that is done once. Then
an aggregate of recent rows meets only those, and rows that become visible together are added up beforehand.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sqlglot import exp

from sqlrel.language.functions import FUNCTIONS, Statistic
from sqlrel.language.inputs import attributes_of
from sqlrel.language.paths import n_leading_lookups
from sqlrel.language.terms import Aggregate, Attribute, Condition, Path, Recency
from sqlrel.sql import nodes
from sqlrel.sql.compile import subtotals
from sqlrel.sql.compile.functions import JoinedRows, aggregate_rows, compare, or_empty, selected_value
from sqlrel.sql.compile.narrowing import limits_of, widest
from sqlrel.sql.compile.scope import Scope
from sqlrel.sql.compile.shared_rows import PLACE, SharedRows, shareable
from sqlrel.sql.nodes import Node
from sqlrel.wording.identifiers import Names

_PLAIN = {Statistic.COUNT, Statistic.INSTANCES, Statistic.SUM, Statistic.MIN, Statistic.MAX}
_WORTH_A_JOIN = 4  # fewer plain aggregates cost less than finding their rows a second time


def join_many_cutoffs(scope: Scope, aggregates: Iterable[Aggregate]) -> dict[Aggregate, Node]:
    """For the scope's example, those of the aggregates whose rows the cutoffs can share."""
    by_path: dict[Path, list[Aggregate]] = defaultdict(list)
    for aggregate in dict.fromkeys(aggregates):
        by_path[aggregate.path].append(aggregate)
    groups = [shareable(scope.statement.problem, each) for path, each in by_path.items() if recurs(scope, path)]
    return {each: node for group in groups if group for each, node in _Totals(scope, group).join().items()}


def recurs(scope: Scope, path: Path) -> bool:
    """Whether several examples can have the same owner on this path."""
    problem = scope.statement.problem
    if path[0].is_match or not problem.examples.key or problem.cutoff in problem.examples.key:
        return True
    return n_leading_lookups(problem, path) > 0 and not scope.entity  # with the entity's key, each is its own owner


def _statistics(aggregates: Iterable[Aggregate]) -> set[Statistic]:
    return {each for aggregate in aggregates for each in FUNCTIONS[aggregate.function].statistics}


class _Totals:
    def __init__(self, outer: Scope, aggregates: Sequence[Aggregate]) -> None:
        self.statement, self.aggregates = outer.statement, aggregates
        self.rows = SharedRows(outer, aggregates)
        self.asking, self.recency = self.rows.asking, Attribute(len(self.rows.path) - 1, Recency())
        # The columns that say when a row stops being among the last k, or the one that a latest value comes from.
        last_k = dict.fromkeys(each for a in aggregates for each in a.conditions if each.attribute == self.recency)
        unique = Names(self.statement.dialect.max_name_length, self.rows.stored).unique
        self.leaves = {each: unique(f"leaves_last_{each.test.operand}") for each in last_k}
        self.ends = {each: unique("superseded") for each in aggregates if self._takes_one_row(each)}
        self.source = self._numbered() if self.rows.order else self.rows.name
        # Every step is grouped by all that the examples ask with, so that must be settled first.
        self.rows.join(self.source)
        self.values = {at: self.rows.value(self.source, at) for at in self._read_by(aggregates) if at != self.recency}
        self.values[self.recency] = nodes.column(self.source, PLACE)
        self.asking.close()

    def join(self) -> dict[Aggregate, Node]:
        added = subtotals.groups(self.rows, self.aggregates)
        rest = [each for each in self.aggregates if not any(each in group for group in added)]
        recent = [each for each in rest if limits_of(each) or each in self.ends]
        whole = [each for each in rest if each not in recent]
        is_cheap = len(recent) < _WORTH_A_JOIN and _statistics(recent) <= _PLAIN
        found: dict[Aggregate, Node] = {}
        for group in filter(None, [*added, *([rest] if is_cheap else [recent, whole])]):
            names = self.statement.column_names(group, "v", [*self.asking.keys(), *self._names(group).values()])
            named = dict(zip(names, group, strict=True))
            query = subtotals.totals(self.rows, named) if group in added else self._from_rows(named)
            note = f"The aggregates along {self.rows.way}"
            totals = self.statement.add(self.rows.subject, "totals", self.statement.described(query, named), note)
            self.asking.join_back(totals)
            found |= {aggregate: or_empty(nodes.column(totals, name), aggregate) for name, aggregate in named.items()}
        return found

    def _read_by(self, aggregates: Iterable[Aggregate]) -> list[Attribute]:
        return list(dict.fromkeys(each for a in aggregates for each in attributes_of(self.statement.problem, a)))

    def _names(self, aggregates: Iterable[Aggregate]) -> dict[Attribute, str]:
        read, taken = self._read_by(aggregates), [*self.asking.keys(), *self.rows.identity]
        return dict(zip(read, self.statement.column_names([each.value for each in read], "a", taken), strict=True))

    def _takes_one_row(self, aggregate: Aggregate) -> bool:
        """Whether it is a latest value whose row can be told beforehand: by when the next such row arrives."""
        is_latest = _statistics([aggregate]) == {Statistic.LATEST} and not limits_of(aggregate)
        read = (each for each in self._read_by([aggregate]) if each != self.recency)
        return is_latest and self.rows.in_order and all(map(self.rows.is_fixed, read))

    def _numbered(self) -> str:
        rows, inclusive = self.rows, self.statement.problem.inclusive
        columns = nodes.columns_of(rows.name, rows.stored)
        columns[PLACE] = rows.in_turn(exp.DenseRank() if rows.identity else exp.RowNumber())
        columns |= {name: rows.later_arrival(each.test.operand) for each, name in self.leaves.items()}  # type: ignore[arg-type]
        for aggregate, name in self.ends.items():
            counts = nodes.is_known(selected_value(rows.fixed_rows(), aggregate, inclusive))
            columns[name] = rows.later_arrival(1, nodes.indicator(counts))
        query = self.statement.dialect.computed_once(nodes.select(columns, nodes.relation(rows.name)))
        return rows.add("numbered", query, "The same rows, numbered from the latest")

    def _from_rows(self, named: dict[str, Aggregate]) -> exp.Select:
        group, keys, dialect = list(named.values()), self.asking.keys(), self.statement.dialect
        names, identity = self._names(group), nodes.columns_of(self.source, self.rows.identity)
        columns = {**keys, **identity, **{name: self.values[each] for each, name in names.items()}}
        last_k = dict.fromkeys(each for aggregate in group for each in aggregate.conditions if each in self.leaves)
        unique = Names(dialect.max_name_length, columns).unique
        flags = {each: unique(f"is_in_last_{each.test.operand}") for each in last_k}
        columns |= {name: nodes.indicator(self._is_within(each)) for each, name in flags.items()}
        query = nodes.select(columns, self.asking.source, joins=[self.rows.join(self.source, self._can_count(group))])
        if not _statistics(group).isdisjoint(dialect.two_pass):
            query = dialect.computed_once(query)
        rows = self.statement.add(self.rows.subject, "rows", query, "The rows that count for each cutoff")
        return aggregate_rows(self.statement, JoinedRows(rows, tuple(keys), names, tuple(identity), flags), named)

    def _is_within(self, limit: Condition) -> Node:
        if limit in self.leaves:
            return self.rows.is_to_come(nodes.column(self.source, self.leaves[limit]))
        return compare(self.values[limit.attribute], limit.test, self.statement.problem.inclusive)

    def _can_count(self, group: Sequence[Aggregate]) -> Node | None:
        limited = [each for each in group if each not in self.ends]
        if not all(map(limits_of, limited)):
            return None
        ends = (nodes.column(self.source, self.ends[each]) for each in group if each in self.ends)
        limits = widest(limits_of(each)[0] for each in limited)
        return nodes.any_of([*map(self._is_within, limits), *map(self.rows.is_to_come, ends)])
