"""Follows a view's query to the stored columns and rows that decide each of its columns."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

from sqlglot import exp

from sqlrel.schema.tables import Bound, Dependency, Role, Table
from sqlrel.sources.bounds import Cell, Floor, Form, conjuncts, floors_of, form_of, is_not_before

_MAX_STEPS = 30_000


class UntraceableError(Exception):
    """The query has a shape that is not followed, or is too large."""


@dataclass(frozen=True)
class _Read:
    """A dependency on one scan of a table. A table that is named twice is scanned twice."""

    scan: int
    dependency: Dependency
    floors: frozenset[Floor] = frozenset()


Reads = frozenset[_Read]


@dataclass(frozen=True)
class _Value:
    form: Form
    reads: Reads = frozenset()


@dataclass
class Relation:
    columns: dict[str, _Value] = field(default_factory=dict)
    rows: Reads = frozenset()  # what decides which rows it has

    def dependencies(self) -> list[set[Dependency]]:
        """For each column in order. A bound names another column by its position, as text."""
        forms = [each.form for each in self.columns.values()]

        def bounds(read: _Read) -> Iterator[Bound]:
            for floor in read.floors:
                for i, form in enumerate(forms):
                    if found := is_not_before(floor.form, form):
                        yield Bound(floor.via, floor.table, floor.column, str(i), floor.is_strict or found == "after")

        return [
            {replace(read.dependency, bounds=tuple(sorted(set(bounds(read))))) for read in value.reads}
            for value in self.columns.values()
        ]


Sources = ChainMap[str, Relation]
Steps = Mapping[str, Callable[[], Relation]]


class Tracer:
    """`open_table` gives the rows of a table or view from its name in a query."""

    def __init__(self, open_table: Callable[[str], Relation]) -> None:
        self._open_table = open_table
        self._numbers = count(1)

    def _next(self) -> int:
        if (number := next(self._numbers)) > _MAX_STEPS:
            raise UntraceableError
        return number

    def _opaque(self, reads: Reads = frozenset()) -> _Value:
        return _Value(("opaque", self._next()), reads)

    def scan(self, table: Table, behind: Relation | None = None) -> Relation:
        """A stored table, or a view with what is behind it."""
        scan, names = self._next(), table.column_names
        inner = behind.columns.values() if behind else [_Value(Cell(scan, table.name, name)) for name in names]
        columns = {
            name.lower(): replace(value, reads=value.reads | {_Read(scan, Dependency(table.name, name, Role.VALUE))})
            for name, value in zip(names, inner, strict=True)
        }
        return Relation(columns, behind.rows if behind else frozenset({_Read(scan, Dependency(table.name))}))

    def unknown(self, behind: list[set[Dependency]]) -> Relation:
        values = [self._opaque(frozenset(_Read(0, each) for each in found)) for found in behind]
        rows = frozenset(read for each in values for read in each.reads if read.dependency.role is Role.UNKNOWN)
        return Relation({str(i): each for i, each in enumerate(values)}, rows)

    def query(self, node: exp.Expr, outer: Sources, steps: Steps) -> Relation:
        for step in node.ctes if isinstance(node, exp.Query) else ():
            steps = {**steps, step.alias: self._step(step, outer, steps)}
        if isinstance(node, exp.Select):
            return self._select(node, outer.new_child(), steps)
        if isinstance(node, exp.SetOperation):
            return self._set_operation(node, outer, steps)
        if isinstance(node, exp.Subquery | exp.Lateral):
            return self.query(node.this, outer, steps)
        raise UntraceableError

    def _step(self, step: exp.CTE, outer: Sources, steps: Steps) -> Callable[[], Relation]:
        def rows() -> Relation:
            if not (step.parent and step.parent.args.get("recursive") and isinstance(step.this, exp.Union)):
                return _renamed(self.query(step.this, outer, steps), step)
            found = _renamed(self.query(step.this.left, outer, steps), step)
            for _ in found.columns:  # a value may move on by one column in each round
                found = _renamed(self.query(step.this, outer, {**steps, step.alias: partial(replace, found)}), step)
            return found

        return rows

    def _set_operation(self, node: exp.SetOperation, outer: Sources, steps: Steps) -> Relation:
        left, right = (self.query(each, outer, steps) for each in (node.left, node.right))
        if len(left.columns) != len(right.columns) or node.args.get("by_name"):
            raise UntraceableError
        rows, columns = left.rows | right.rows, {}
        for (name, one), other in zip(left.columns.items(), right.columns.values(), strict=True):
            if not isinstance(node, exp.Union):
                columns[name], rows = one, rows | _as(Role.FILTER, one.reads | other.reads)
            elif one.form == other.form:
                columns[name] = _Value(one.form, one.reads | other.reads)
            else:  # a constant tells which side a row came from
                columns[name] = self._opaque((one.reads or left.rows) | (other.reads or right.rows))
        return Relation(columns, rows)

    def _source(self, node: exp.Expr, sources: Sources, steps: Steps) -> Relation:
        if node.args.get("pivots"):
            raise UntraceableError
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
            return _renamed(steps[node.name]() if node.name in steps else self._open_table(node.name), node)
        if isinstance(node, exp.Subquery | exp.Lateral) and isinstance(node.this, exp.Query):
            return _renamed(self.query(node.this, sources, steps), node)
        reads = self._reads(node, sources, steps, frozenset())  # a function, or listed values
        return Relation({name: self._opaque(reads) for name in node.alias_column_names}, _as(Role.FILTER, reads))

    def _join(
        self, first: exp.Expr, joins: list[exp.Join], sources: Sources, steps: Steps
    ) -> tuple[list[str], Reads, list[exp.Expr]]:
        """Adds to the sources. Returns their names, what decides their rows, and the conditions of inner joins."""
        if isinstance(first, exp.Subquery) and not isinstance(first.unnest(), exp.Select | exp.SetOperation):
            if first.alias:
                raise UntraceableError
            names, rows, conditions = self._join(first.this, first.this.args.get("joins") or [], sources, steps)
        else:
            added = sources[first.alias_or_name] = self._source(first, sources, steps)
            names, rows, conditions = [first.alias_or_name], added.rows, []
        for join in joins:
            if join.args.get("using") or join.method == "NATURAL":
                raise UntraceableError
            new, new_rows, tests = self._join(join.this, [], sources, steps)
            tests += conjuncts(join.args.get("on"))
            if not join.side:
                names, rows, conditions = names + new, rows | new_rows, conditions + tests
                continue
            # Whether a row has a partner shows in every column of the side that may have none.
            optional = {"LEFT": new, "RIGHT": names}.get(join.side, names + new)
            sides = {"LEFT": new_rows, "RIGHT": rows}.get(join.side, rows | new_rows)
            tests += conditions if join.side != "LEFT" else []
            scans = {read.scan for read in sides} if join.side != "FULL" else set()
            deciding = sides | self._conditions(tests, sources, steps)
            bounded = self._bounding(tests, sources, scans)
            for name in optional:
                columns = sources[name].columns.items()
                sources[name] = Relation({k: replace(v, reads=bounded(v.reads | deciding)) for k, v in columns})
            names, rows = names + new, bounded(rows | new_rows | deciding)
        return names, rows, conditions

    def _select(self, node: exp.Select, sources: Sources, steps: Steps) -> Relation:
        if node.is_star or node.args.get("laterals"):
            raise UntraceableError
        rows, conditions = Reads(), list[exp.Expr]()
        if start := node.args.get("from_"):
            _, rows, conditions = self._join(start.this, node.args.get("joins") or [], sources, steps)
        conditions += conjuncts(node.args["where"].this if node.args.get("where") else None)
        grouped = [self._form(each, sources) for each in _groups(node)]
        gathered, pairing = rows, Reads()
        for condition in conditions:
            reads = self._conditions([condition], sources, steps)
            rows, gathered = rows | reads, gathered | _unless_grouped(reads, grouped)
            if len({each.table for each in condition.find_all(exp.Column)} & set(sources.maps[0])) > 1:
                pairing |= _as(Role.JOIN, reads)
        for clause in ("having", "qualify", "distinct", *["order"] * bool(node.args.get("limit"))):
            if found := node.args.get(clause):
                rows |= _as(Role.FILTER, self._reads(found, sources, steps, gathered))
        # These pick one row of several, and so decide its values.
        picks = [node.args.get("qualify"), node.args.get("order") if _picks_by_order(node) else None]
        for pick in filter(None, picks):
            pairing |= _as(Role.JOIN, self._reads(pick, sources, steps, Reads()))
        bounded, columns = self._bounding(conditions, sources), {}
        for i, each in enumerate(node.selects):
            reads = self._reads(each, sources, steps, gathered)
            name = each.alias_or_name if each.alias_or_name not in columns else str(i)
            columns[name] = _Value(self._form(each, sources), bounded(reads | pairing if reads else reads))
        return Relation(columns, bounded(rows))

    def _conditions(self, conditions: Iterable[exp.Expr], sources: Sources, steps: Steps) -> Reads:
        found = Reads()
        for each in conditions:
            sides = [self._form(side, sources) for side in each.iter_expressions()] if isinstance(each, exp.EQ) else []
            is_join = len({side.scan for side in sides if isinstance(side, Cell)}) == 2
            found |= _as(Role.JOIN if is_join else Role.FILTER, self._reads(each, sources, steps, Reads()))
        return found

    def _reads(self, node: exp.Expr, sources: Sources, steps: Steps, gathered: Reads) -> Reads:
        """`gathered` decides the rows that an aggregate takes in."""
        self._next()
        if isinstance(node, exp.Column):
            return self._column(node, sources).reads
        if isinstance(node, exp.Query):
            inner = self.query(node, sources, steps)
            values = () if isinstance(node.parent, exp.Exists) else (each.reads for each in inner.columns.values())
            return inner.rows.union(*values)
        if isinstance(node, exp.TableColumn | exp.Columns):  # a whole row, or columns by a pattern
            raise UntraceableError
        parts = {id(each): self._reads(each, sources, steps, gathered) for each in node.iter_expressions()}
        if isinstance(node, exp.Filter | exp.Window):
            parts = {key: each if key == id(node.this) else _as(Role.FILTER, each) for key, each in parts.items()}
        reads = Reads().union(*parts.values())
        if isinstance(node, exp.Window):
            reads |= gathered
            if named := node.args.get("alias"):
                select = node.find_ancestor(exp.Select)
                for each in select.args.get("windows") or () if select else ():
                    if each.name == named.name and each is not node:
                        reads |= _as(Role.FILTER, self._reads(each, sources, steps, gathered))
            return frozenset(replace(each, scan=0) for each in reads)  # a later condition does not bound these rows
        is_aggregate = isinstance(node, exp.AggFunc) or (isinstance(node, exp.Anonymous) and _is_grouped(node))
        reads |= gathered if is_aggregate else Reads()
        return self._bounding(conjuncts(_guard(node)), sources)(reads)

    def _column(self, node: exp.Column, sources: Sources) -> _Value:
        if node.table in sources:
            return sources[node.table].columns.get(node.name) or self._opaque(sources[node.table].rows)
        found = [each.columns[node.name].reads for each in sources.values() if node.name in each.columns]
        return self._opaque(Reads().union(*found))

    def _form(self, node: exp.Expr, sources: Sources) -> Form:
        return form_of(node, lambda column: self._column(column, sources).form, lambda: self._opaque().form)

    def _bounding(
        self, conditions: list[exp.Expr], sources: Sources, scans: set[int] | None = None
    ) -> Callable[[Reads], Reads]:
        """What adds, to reads of these scans or of all, the lower bounds that the conditions set on their rows."""
        if not conditions:
            return lambda reads: reads
        floors = floors_of(conditions, lambda node: self._form(node, sources))
        return lambda reads: frozenset(
            replace(read, floors=floors(read.scan, read.floors)) if scans is None or read.scan in scans else read
            for read in reads
        )


def _as(role: Role, reads: Reads) -> Reads:
    return frozenset(
        replace(read, dependency=replace(read.dependency, role=role)) if read.dependency.role is Role.VALUE else read
        for read in reads
    )


def _unless_grouped(reads: Reads, grouped: list[Form]) -> Reads:
    """A condition on the very things that are grouped by chooses whole groups, and changes no aggregate."""
    cells = [each for each in grouped if isinstance(each, Cell)]
    if not {read.scan for read in reads} <= {cell.scan for cell in cells}:
        return reads
    names = {cell.scan: tuple(sorted(each.column for each in cells if each.scan == cell.scan)) for cell in cells}
    return frozenset(replace(read, dependency=replace(read.dependency, grouped_by=names[read.scan])) for read in reads)


def _groups(node: exp.Select) -> list[exp.Expr]:
    group = node.args.get("group")
    return [] if not group else list(node.selects) if group.args.get("all") else group.expressions


def _is_grouped(node: exp.Expr) -> bool:
    """A function that sqlglot does not know may be an aggregate."""
    select = node.find_ancestor(exp.Select)
    return bool(select and select.args.get("group"))


def _picks_by_order(node: exp.Select) -> bool:
    return bool(node.args.get("distinct") and node.args["distinct"].args.get("on"))


def _guard(node: exp.Expr) -> exp.Expr | None:
    """The condition without which a row adds nothing to an aggregate."""
    if isinstance(node, exp.Filter):
        return node.expression.this
    inner = node.this.unnest() if isinstance(node, exp.Sum | exp.Count | exp.Max | exp.CountIf) and node.this else None
    if isinstance(node, exp.CountIf) or (isinstance(inner, exp.Predicate) and not isinstance(node, exp.Count)):
        return inner
    if isinstance(inner, exp.Case) and not inner.this and len(inner.args["ifs"]) == 1:
        test, otherwise = inner.args["ifs"][0].this, inner.args.get("default")
    elif isinstance(inner, exp.If):
        test, otherwise = inner.this, inner.args.get("false")
    else:
        return None
    return test if not (otherwise and otherwise.find(exp.Column)) else None


def _renamed(relation: Relation, node: exp.Expr) -> Relation:
    given = node.alias_column_names
    names = [*given, *list(relation.columns)[len(given) :]]
    return Relation(dict(zip(names, relation.columns.values(), strict=False)), relation.rows)
