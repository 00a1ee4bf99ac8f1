"""The steps that the sources of candidates share: who has had which item, and which items there are.

Every weight that is added up is a whole number, made with arithmetic that all engines round alike. So a source gives
the same scores, and the same ties, in whatever order an engine reads the rows.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from sqlglot import exp

from sqlrel.language.terms import Age, Field, Path
from sqlrel.language.visibility import Place
from sqlrel.models.ranking import TARGET_ROWS
from sqlrel.schema.problem import Problem
from sqlrel.sql import nodes
from sqlrel.sql.compile.fields import read_field
from sqlrel.sql.compile.scope import Row, Scope
from sqlrel.sql.labels import lists, questions
from sqlrel.sql.nodes import Node, binary, column, in_order, literal
from sqlrel.sql.ranking.problems import AGE, COUNT, FIRST, REPEATS, SCORE, TREND, item_problem
from sqlrel.sql.statement import Statement
from sqlrel.sql.tables import table_rows

CUTOFF, ITEM, GROUP, PLACE, ALLOWED, NEWNESS = "cutoff", "item", "group", "place", "allowed", "newness"
ZERO, ONE = literal(0), literal(1)
NEW = 10_000  # the points of a row with no age
# In horizons, the age at which a row has a quarter of its points left.
FADING_FAST, FADING, FADING_SLOWLY = 0.5, 2.0, 4.0


@dataclass
class Kept:
    """Temporary tables with the steps that all the entities of a cutoff share, so that each batch can read them."""

    store: Callable[[exp.Query], str]
    tables: dict[Hashable, str] = field(default_factory=dict)


@dataclass
class Steps:
    """Defines each step when it is first asked for. `examples` is a relation with the example table's columns."""

    statement: Statement
    examples: str
    kept: Kept | None = None
    _defined: dict[Hashable, str] = field(default_factory=dict, init=False)

    @property
    def problem(self) -> Problem:
        return self.statement.problem

    @property
    def entity(self) -> list[str]:
        """The steps' names for the entity's key. They use no name of the user's, so none can clash."""
        return [f"entity{i + 1}" for i in range(len(self.problem.examples.key) - 1)]

    @property
    def example(self) -> list[str]:
        return [*self.entity, CUTOFF]

    def once(self, key: Hashable, define: Callable[["Steps"], str]) -> str:
        if key not in self._defined:
            self._defined[key] = define(self)
        return self._defined[key]

    def shared(self, key: Hashable, define: Callable[["Steps"], str]) -> str:
        """A step that depends on the examples' cutoffs alone."""
        if not self.kept:
            return self.once(key, define)
        if key not in self.kept.tables:
            apart = replace(self, statement=Statement(self.problem, self.statement.dialect))
            rows = nodes.everything(nodes.relation(define(apart)))
            self.kept.tables[key] = self.kept.store(apart.statement.finish(rows))
        return self.kept.tables[key]

    def add(self, role: str, note: str, source: str, columns: Mapping[str, Node], **clauses: object) -> str:
        query = nodes.select(columns, nodes.relation(source), **clauses)  # type: ignore[arg-type]
        return self.statement.add("items", role, query, note)

    def totals(
        self, role: str, note: str, source: str, keys: Mapping[str, Node], totals: Mapping[str, Node], **clauses: object
    ) -> str:
        return self.add(role, note, source, {**keys, **totals}, group=list(keys.values()), **clauses)

    def points(self, age: Node, fading: float, most: Node | None = None) -> Node:
        """At least 1, and fewer with age."""
        assert self.problem.question.horizon
        aged = binary(nodes.divide(age, literal(float(fading * self.problem.question.horizon.in_ages))), "+", ONE)
        return binary(exp.Floor(this=nodes.divide(most or literal(NEW), binary(aged, "*", aged))), "+", ONE)

    def asked(self) -> str:
        def define(_: Steps) -> str:
            own = nodes.columns_of(self.examples, self.problem.examples.key).values()
            columns = dict(zip(self.example, own, strict=True))
            return self.add("asked", "Who needs a list", self.examples, columns, distinct=True)

        return self.once("asked", define)

    def cutoffs(self) -> str:
        columns = {CUTOFF: column(self.examples, self.problem.cutoff or "")}
        return self.once("cutoffs", lambda _: self.add("cutoffs", "Each once", self.examples, columns, distinct=True))

    def everyone(self) -> str:
        def define(_: Steps) -> str:
            return self._at_cutoffs("everyone", self.problem, self.entity, self.problem.examples.key[:-1])

        return self.once("everyone", define)

    def _at_cutoffs(self, role: str, problem: Problem, names: Sequence[str], key: Sequence[str]) -> str:
        """Each of a problem's entities at each cutoff."""
        table, dialect, cutoffs = problem.candidates, self.statement.dialect, self.cutoffs()
        self.statement.reads.update((table.name, name) for name in key)
        keys = [dialect.read(column("t", name), table.column(name)) for name in key]
        query = nodes.select(
            {**dict(zip(names, keys, strict=True)), CUTOFF: column(cutoffs, CUTOFF)},
            table_rows(dialect, table, "t", key, self.statement.unportable),
            joins=[exp.Join(this=nodes.relation(cutoffs), kind="CROSS")],
            where=nodes.all_of(map(nodes.is_known, keys)),
        )
        return self.statement.add(table.stored_name, role, query, f"Each row of {table.name} at each cutoff")

    def scope(self, step: str, names: Sequence[str]) -> Scope:
        """With a step's rows as the examples. `names` are its columns for the example table's key."""
        problem = self.problem
        held = dict(zip(problem.examples.key, names, strict=True))
        row = Row(problem.examples, Place(problem.table), lambda name: column(step, held[name]), list)
        return Scope(self.statement, nodes.relation(step), row)

    @contextmanager
    def of_items(self, step: str) -> Iterator[Scope]:
        """With a step's items as the entities."""
        with asking(self.statement, item_problem(self.problem)):
            yield self.scope(step, [ITEM, CUTOFF])

    def had_by_all(self) -> str:
        """The items of the target's rows, for every entity."""
        return self.shared("had", lambda steps: steps._had(steps.everyone(), TARGET_ROWS))  # noqa: SLF001

    def had(self, path: Path) -> str:
        """The items at the end of a path, for the examples: with a score, their rows' number, and two ages."""

        def of_asked(_: Steps) -> str:
            had, asked = self.had_by_all(), self.asked()
            columns = nodes.columns_of(had, [*self.example, ITEM, SCORE, COUNT, AGE, FIRST])
            joins = [nodes.join_by(had, asked, self.example)]
            return self.add("own", "What the examples have had", had, columns, joins=joins)

        return self.once(("had", path), (lambda _: self._had(self.asked(), path)) if path else of_asked)

    def _had(self, examples: str, path: Path) -> str:
        listed = lists.listing(self.problem, path)
        rows, example, item = lists.item_rows(self.scope(examples, self.example), listed, lists.PAST)
        columns = {**dict(zip(self.example, example.values(), strict=True)), ITEM: item, AGE: rows.row_age()}
        rows.filters.append(nodes.is_known(columns[AGE]))
        rows.close()
        subject = listed.summaries[0].path[-1].target
        named = self.statement.add(subject, "items", rows.select(columns), f"The item of each row of {subject} so far")
        age = column(named, AGE)
        totals = {SCORE: exp.Sum(this=self.points(age, FADING)), COUNT: nodes.count_rows()}
        totals |= {AGE: exp.Min(this=age), FIRST: exp.Max(this=age)}
        return self.totals("had", "Each item once", named, nodes.columns_of(named, [*self.example, ITEM]), totals)

    def popularity(self, had: str) -> dict[str, Node]:
        """Totals over the entities that have had an item."""
        assert self.problem.question.horizon
        age, horizon = column(had, AGE), literal(float(self.problem.question.horizon.in_ages))
        score = exp.Sum(this=self.points(age, FADING_FAST))
        n_repeating = exp.Sum(this=nodes.indicator(binary(column(had, FIRST), ">", age)))
        return {
            SCORE: score,
            COUNT: exp.Sum(this=nodes.indicator(binary(age, "<=", horizon))),
            REPEATS: nodes.divide(n_repeating, binary(nodes.count_rows(), "+", ONE)),
            TREND: nodes.divide(score, exp.Sum(this=self.points(age, FADING_SLOWLY))),
        }

    def catalogue(self) -> str:
        """The items that exist at each cutoff: their popularity, their newness, and whether they may be listed."""
        return self.shared("catalogue", Steps._catalogue)

    def _catalogue(self) -> str:
        had, items = self.had_by_all(), lists.items_of(self.problem)
        keys, totals = nodes.columns_of(had, [CUTOFF, ITEM]), self.popularity(had)
        popular = every = self.totals("popular", "How popular each item is", had, keys, totals)
        said = {name: nodes.coalesce(column(popular, name), 0) for name in totals} | {ALLOWED: ONE, NEWNESS: ZERO}
        if not items.have_rows:
            return self.add("catalogue", "The items so far", popular, {**nodes.columns_of(every, keys), **said})
        if items.are_known_ahead:
            every = self._at_cutoffs("listed", item_problem(self.problem), [ITEM], [items.column.name])
        with self.of_items(every) as scope:
            if time := items.table.time:
                age = read_field(scope, questions.entity_row(scope), Age(time, in_days=self.problem.has_calendar))
                said[NEWNESS] = self.points(age, FADING_FAST)
            if passes := questions.passes_filter(scope):
                said[ALLOWED] = nodes.indicator(passes.node)
            scope.filters.append(questions.exists(scope))
        scope.results += [lists.left_join_by(every, popular, [CUTOFF, ITEM])] * (every != popular)
        query = scope.select({**nodes.columns_of(every, keys), **said})
        return self.statement.add("items", "catalogue", query, "The items that exist by the cutoff")

    def with_group(self, step: str, group: Field) -> str:
        """A step of entities, with the parent or category of each."""
        scope = self.scope(step, self.example)
        columns = {**nodes.columns_of(step, self.example), GROUP: read_field(scope, questions.entity_row(scope), group)}
        return self.statement.add("items", "peers", scope.select(columns), f"Each one's {group.column}")


@contextmanager
def asking(statement: Statement, problem: Problem) -> Iterator[None]:
    """Compiles some of a statement's steps for another problem on the same tables and clock."""
    usual, statement.problem = statement.problem, problem
    try:
        yield
    finally:
        statement.problem = usual


def place_by(score: Node, tie: Node, within: Sequence[Node], descending: bool = True) -> Node:
    return nodes.over(exp.RowNumber(), within, [in_order(score, descending), in_order(tie)])


def at_most(node: Node, limit: int) -> Node:
    return binary(node, "<=", literal(limit))
