"""A query under construction: its named steps, and the relations that several of them share."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence

from sqlglot import exp

from sqlrel.language.paths import used_columns
from sqlrel.language.terms import Aggregate, Path, Value
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.clock import Clock
from sqlrel.sql.dialect import DUCKDB, Dialect
from sqlrel.sql.expressions import cutoff_inputs, row_expression
from sqlrel.sql.nodes import Node
from sqlrel.sql.printing import commented
from sqlrel.sql.tables import TableRows, first_version_name, next_version_name, table_rows
from sqlrel.wording.english import describe
from sqlrel.wording.identifiers import Names, identifier


class Statement:
    """`long_histories` are the paths that are joined once per owner; the values are the same either way.

    A `readable` statement has comments and descriptive column names, which take time to make.
    """

    def __init__(
        self, problem: Problem, dialect: Dialect = DUCKDB, long_histories: Collection[Path] = (), readable: bool = False
    ) -> None:
        self.readable = readable
        self.is_terse = False  # whether aggregates have short names even so, and only their comments describe them
        self.problem = problem
        self.dialect = dialect
        self.long_histories = long_histories
        self.has_many_cutoffs = False  # whether to read each owner's rows once for all of them
        self.feature_reads: Collection[tuple[str, str]] = ()  # as `reads`, for a model that is scored as of now
        cutoff_type = problem.examples.column(problem.cutoff).type if problem.cutoff else Type.OTHER
        self.clock = Clock(dialect, cutoff_type, problem.inclusive)
        self.names = Names(dialect.max_name_length, taken=[table.stored_name for table in problem.schema.tables])
        self.reads: set[tuple[str, str]] = set()  # the stored (table, column) pairs that the query reads
        self.searches: set[tuple[str, tuple[str, ...]]] = set()  # the tables that it joins, and by which columns
        self.unportable: list[str] = []  # parts of the user's expressions that only DuckDB is sure to agree on
        self._notes: dict[str, str] = {}
        self._shared: set[str] = set()
        self._kept: set[str] = set()
        self._prepared: dict[Hashable, str] = {}
        self._first: dict[str, exp.Query] = {}
        self._steps: dict[str, exp.Query | None] = {}
        self._n_aliases = 0

    def alias(self, table: str) -> str:
        self._n_aliases += 1
        return f"{_stem(table)}_{self._n_aliases}"

    def search(self, table: Table, columns: tuple[str, ...]) -> None:
        if columns:
            self.searches.add((table.name, columns))

    def key_name(self, column: str, position: int) -> str:
        return f"k{position + 1}_{_stem(column)}"

    def reserve(self, subject: str, role: str) -> str:
        """The name and place of a step that is defined later, once the steps that read it have been built."""
        name = self.names.unique(f"{_stem(subject)}_{role}")
        self._steps[name] = None
        return name

    def define(self, name: str, query: exp.Query, note: str = "", shared: bool = False) -> str:
        """`shared` marks a step that comes straight from the examples, and that several others read."""
        self._steps[name], self._notes[name] = query, note
        if shared:
            self._shared.add(name)
        return name

    def discard(self, name: str) -> None:
        del self._steps[name]

    def add(self, subject: str, role: str, query: exp.Query, note: str = "") -> str:
        return self.define(self.reserve(subject, role), query, note)

    def merged(self, totals: exp.Select, step: str) -> exp.Select:
        """Aggregates over a step's joins and not over the step, which goes, if that computes nothing twice.

        No other step may read it, unless `totals` reads that one too.
        """
        rows, sources = self._steps[step], [table.name for table in totals.find_all(exp.Table)]
        if not self.readable or sources != [step] or not isinstance(rows, exp.Select):
            return totals
        if rows.find(exp.Window) or rows.args.get("limit") or rows.args.get("order"):  # `computed_once` adds these
            return totals
        held = {each.alias_or_name: each.unalias() for each in rows.expressions}
        n_reads = Counter(column.name for column in totals.find_all(exp.Column))
        if any(n > 1 and not isinstance(held[name], exp.Column) for name, n in n_reads.items()):
            return totals
        del self._steps[step]
        direct = nodes.rewritten(totals, lambda n: nodes.operand(held[n.name]) if isinstance(n, exp.Column) else n)
        assert isinstance(direct, exp.Select)
        columns = {old.alias_or_name: new.unalias() for old, new in zip(totals.selects, direct.selects, strict=True)}
        merged = nodes.select(columns, rows.args["from_"].this, joins=rows.args.get("joins") or ())
        merged.set("where", rows.args.get("where"))
        merged.set("group", direct.args.get("group"))
        return merged

    def once(self, key: Hashable, name: str, query: Callable[[], exp.Query], note: str, kept: bool = False) -> str:
        """A step that reads no other, and is defined when it is first asked for. If `kept`, it is run only once."""
        if key not in self._prepared:
            name = self._prepared[key] = self.names.unique(name)
            self._first[name], self._notes[name] = query(), note
            self._kept.update([name] * kept)
        return self._prepared[key]

    def column_names(self, values: Sequence[Value], stem: str, taken: Iterable[str]) -> list[str]:
        if not self.readable or (self.is_terse and all(isinstance(each, Aggregate) for each in values)):
            return [f"{stem}{i + 1}" for i in range(len(values))]
        names = Names(self.dialect.max_name_length, taken)
        return [
            names.unique(identifier(describe(value, self.problem.table), self.dialect.max_name_length))
            for value in values
        ]

    def described(self, query: exp.Select, values: Mapping[str, Value]) -> exp.Select:
        """The query with a comment over each of these columns."""
        if self.readable:
            columns = [
                commented(describe(values[column.alias_or_name], self.problem.table), column)
                if column.alias_or_name in values
                else column
                for column in query.expressions
            ]
            query.set("expressions", columns)
        return query

    def finish(self, query: exp.Select) -> exp.Select:
        steps = {name: self._noted(name, step) for name, step in {**self._first, **self._steps}.items()}
        if len(steps) > self.dialect.max_steps:
            self._inline(steps, query)
        ctes = [
            exp.CTE(
                this=step,
                alias=exp.TableAlias(this=nodes.name(name)),
                materialized=self._is_materialised(name),
            )
            for name, step in steps.items()
        ]
        query.set("with_", exp.With(expressions=ctes) if ctes else None)
        return self.dialect.arranged(query)

    def _is_materialised(self, name: str) -> bool | None:
        if name in self._kept and self.dialect.materialises is not None:
            return True
        return self.dialect.materialises if name in self._shared else None

    def finish_part(self, query: exp.Select) -> exp.Select:
        """For a query that may read none of the steps, and then need not carry them."""
        names = {table.name for table in query.find_all(exp.Table)}
        return self.dialect.arranged(query) if names.isdisjoint({**self._first, **self._steps}) else self.finish(query)

    def _noted(self, name: str, step: Node | None) -> Node:
        assert step is not None
        return commented(self._notes[name], step) if self.readable and self._notes[name] else step

    def _inline(self, steps: dict[str, Node], query: exp.Select) -> None:
        """Turns steps into subqueries: those read once, and then the least read until one WITH holds the rest."""
        readers: dict[str, list[exp.Table]] = {name: [] for name in steps}
        for table in (table for step in (*steps.values(), query) for table in step.find_all(exp.Table)):
            readers.get(table.name, []).append(table)
        candidates = sorted(set(steps) - self._shared - self._kept, key=lambda name: (len(readers[name]), name))
        for name in candidates:
            if len(readers[name]) > 1 and len(steps) <= self.dialect.max_steps:
                break
            subquery = exp.Subquery(this=steps.pop(name))
            for table in readers[name]:
                table.set("alias", table.args.get("alias") or exp.TableAlias(this=nodes.name(name)))
                table.set("this", subquery)

    def computed_cutoff(self, raw: Callable[[str], Node]) -> Node:
        """Of a row of the example table."""
        text = self.problem.question.cutoff_expression or ""
        return row_expression(self.dialect, self.problem.examples, text, raw, self.unportable).node

    def own_column(self, table: Table, hint: str) -> str:
        """A name for a column that we add to a table's rows."""
        return Names(self.dialect.max_name_length, taken=table.column_names).unique(hint)

    def numbered(self, table: Table) -> str:
        """The table with a column "row_number" that tells its rows apart, for want of a key."""
        if ("numbered", table.name) not in self._prepared:
            rows = TableRows(self.dialect, table, "t", self.unportable)
            columns = {name: rows.column(name) for name in self.used_columns(table)}
            if table.versions:
                columns[next_version_name(table)] = rows.next_version()
                columns[first_version_name(table)] = rows.first_version()
            number = nodes.over(exp.RowNumber(), order=[nodes.ordered(each) for each in self._read(table).values()])
            query = nodes.select({**columns, self.own_column(table, "row_number"): number}, rows.source)
            self._prepare("numbered", table, query, "with a number for each row, as it has no key")
        return self._prepared["numbered", table.name]

    def oriented(self, table: Table) -> str:
        """A symmetric table with each row in both directions, under one "row_number". Its values are already read."""
        if ("both_ways", table.name) not in self._prepared:
            row_number = self.own_column(table, "row_number")
            once = self._prepare("once", table, self._without_twins(table, row_number), "without reverse twins")
            forward = nodes.columns_of("t", [*self.used_columns(table), row_number])
            a, b = table.symmetric
            is_loop = nodes.binary(forward[a], "same", forward[b])
            source = nodes.relation(once, "t")
            backward = nodes.select({**forward, a: forward[b], b: forward[a]}, source, where=nodes.negate(is_loop))
            both = nodes.union_all([nodes.select(forward, source), backward])
            self._prepare("both_ways", table, both, "with each row in both directions")
        return self._prepared["both_ways", table.name]

    def read_oriented_from(self, table: str, relation: str) -> None:
        """Takes the rows of `oriented` from a table that already holds them."""
        self._prepared["both_ways", table] = relation

    def used_columns(self, table: Table) -> list[str]:
        return used_columns(
            self.problem, table, cutoff_inputs(self.problem) if table.name == self.problem.table else ()
        )

    def _read(self, table: Table) -> dict[str, Node]:
        stored = nodes.columns_of("t", self.used_columns(table))
        return {name: self.dialect.read(node, table.column(name)) for name, node in stored.items()}

    def _without_twins(self, table: Table, row_number: str) -> exp.Select:
        """Of rows that are equal but for direction and key, keeps those in the direction that has more."""
        columns = self._read(table)
        a, b = (columns[end] for end in table.symmetric)
        surrogate = table.key if len(table.key) == 1 else ()
        rest = [node for name, node in columns.items() if name not in (*table.symmetric, *surrogate)]
        forward = nodes.any_of([nodes.binary(a, "<=", b), nodes.is_null(b)])
        pair = [nodes.when(forward, a, b), nodes.when(forward, b, a), *rest]
        votes = nodes.over(exp.Sum(this=nodes.when(forward, nodes.literal(1), nodes.literal(-1))), pair)
        kept = self.own_column(table, "kept")
        is_kept = nodes.binary(
            nodes.indicator(forward), "=", nodes.indicator(nodes.binary(votes, ">=", nodes.literal(0)))
        )
        source = table_rows(self.dialect, table, "t", columns, self.unportable)
        marked = nodes.select({**columns, kept: nodes.indicator(is_kept)}, source)
        columns = nodes.columns_of("t", columns)
        number = nodes.over(exp.RowNumber(), order=[nodes.ordered(column) for column in columns.values()])
        where = nodes.binary(nodes.column("t", kept), "=", nodes.literal(1))
        return nodes.select({**columns, row_number: number}, nodes.subquery(marked, "t"), where=where)

    def _prepare(self, role: str, table: Table, query: exp.Query, note: str) -> str:
        name = self._prepared[role, table.name] = self.names.unique(f"{_stem(table.name)}_{role}")
        self._first[name], self._notes[name] = query, f"{table.name}, {note}"
        self.reads.update((table.name, column) for column in self.used_columns(table))
        return name


def _stem(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:30] or "t"
