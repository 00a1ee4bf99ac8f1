"""Leaves out of a finished query what only its construction needed, so that it reads as a person would write it."""

from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import count

from sqlglot import exp

from sqlrel.sql import nodes
from sqlrel.sql.nodes import Node

_PASSING = (exp.Paren, exp.Neg, exp.Abs, exp.Min, exp.Max, exp.Sum, exp.Avg, exp.Nullif, exp.Alias)  # keep a double
_WORTH_AN_ALIAS = 120  # letters that a SELECT spends on naming one step


def tidied(statement: Node, real: Callable[[float], Node]) -> Node:
    """A copy that gives the same rows. `real` writes a double."""
    steps = statement.ctes if isinstance(statement, exp.Select) else []
    doubles: dict[str, set[str]] = {step.alias: set() for step in steps}  # each step's columns that are

    def tidy(node: Node, name: str | None = None) -> Node:
        rules = _Rules(node, doubles, real)
        found = nodes.rewritten(node, rules.apply)
        if name is not None and isinstance(select := _uncommented(found.this), exp.Select):
            columns = map(_uncommented, select.expressions)
            doubles[name] = {each.alias_or_name for each in columns if rules.is_double(each)}
        return found

    if not steps:
        return tidy(statement)
    done = [tidy(step, step.alias) for step in steps]
    query = tidy(exp.Select(**{**statement.args, "with_": None}))
    query.set("with_", exp.With(expressions=done))
    return query


class _Rules:
    def __init__(self, tree: Node, doubles: dict[str, set[str]], real: Callable[[float], Node]) -> None:
        self._steps, self._real, self._doubles = doubles, real, dict[int, Node]()
        self._behind = defaultdict[str, list[set[str]]](list)  # by alias, the doubles of each thing that has it
        for source in tree.find_all(exp.Table, exp.Subquery):
            self._behind[source.alias_or_name].append(doubles[source.name] if self._is_step(source) else set())

    def is_double(self, node: Node) -> bool:
        return id(node) in self._doubles

    def apply(self, node: Node) -> Node:
        gives_double, node = self._gives_double(node), self._plainer(node)
        if gives_double:
            self._doubles[id(node)] = node
        return node

    def _is_step(self, source: Node) -> bool:
        return isinstance(source, exp.Table) and not source.db and source.name in self._steps

    def _gives_double(self, node: Node) -> bool:
        if isinstance(node, exp.Column):
            return bool(found := self._behind.get(node.table)) and all(node.name in each for each in found or ())
        if isinstance(node, exp.Case):
            results = [*(each.args["true"] for each in node.args["ifs"]), *filter(None, [node.args.get("default")])]
            return all(map(self.is_double, results))
        if isinstance(node, exp.Add | exp.Sub | exp.Mul | exp.Div):
            return self.is_double(node.this) or self.is_double(node.expression)
        return _is_cast_to_double(node) or (isinstance(node, _PASSING) and self.is_double(node.this))

    def _plainer(self, node: Node) -> Node:
        if _is_cast_to_double(node):
            if isinstance(node.this, exp.Literal) and not node.this.is_string and "e" in node.this.name:
                return self._real(float(node.this.name))
            if isinstance(held := node.this, exp.Coalesce) and self.is_double(held.this) and held.expressions[0].is_int:
                return exp.Coalesce(this=held.this, expressions=[self._real(int(held.expressions[0].name))])
            return _on_one_line(nodes.operand(node.this)) if self.is_double(node.this) else node
        if _is_cast(node, exp.DType.TIMESTAMP) and _is_cast(node.this, exp.DType.TIMESTAMP):
            return node.this
        if isinstance(node, exp.Not) and isinstance(node.this, exp.Is) and isinstance(node.this.expression, exp.Null):
            return exp.Tag(prefix="", this=node.this.this, postfix=" IS NOT NULL")
        return self._unqualified(node) if isinstance(node, exp.Select) else _on_one_line(node)

    def _unqualified(self, select: exp.Select) -> exp.Select:
        """A SELECT that reads one step need not name it, except where an alias would hide the column."""
        source = select.args["from_"].this if select.args.get("from_") else None
        if source is None or any(each is not select for each in select.find_all(exp.Select)):
            return select
        if select.args.get("joins"):
            return self._rewritten(select, self._shortening(select))
        if not self._is_step(source):
            return select
        aliases = (each.alias for each in map(_uncommented, select.expressions) if isinstance(each, exp.Alias))
        hidden = {name.casefold() for name in (*aliases, source.alias_or_name)}

        def bare(node: Node) -> Node:
            is_own = isinstance(node, exp.Column) and node.table == source.alias_or_name
            return exp.Column(this=node.this) if is_own and node.name.casefold() not in hidden else node

        return self._rewritten(select, bare)

    def _shortening(self, select: exp.Select) -> Callable[[Node], Node]:
        """Gives a short alias to each step that a SELECT names many times."""
        n_uses = Counter(each.table for each in select.find_all(exp.Column))
        steps = [each.name for each in select.find_all(exp.Table) if self._is_step(each) and not each.alias]
        taken = {each.name.casefold() for each in select.find_all(exp.Identifier)}
        free = (name for i in count(1) if (name := f"s{i}") not in taken)
        aliases = {step: nodes.name(next(free)) for step in steps if n_uses[step] * len(step) >= _WORTH_AN_ALIAS}

        def short(node: Node) -> Node:
            if isinstance(node, exp.Column) and node.table in aliases:
                return exp.Column(this=node.this, table=aliases[node.table])
            if self._is_step(node) and not node.alias and node.name in aliases:
                node.set("alias", exp.TableAlias(this=aliases[node.name]))
            return node

        return short

    def _rewritten(self, select: exp.Select, rule: Callable[[Node], Node]) -> exp.Select:
        found = nodes.rewritten(select, rule)
        assert isinstance(found, exp.Select)
        for before, after in zip(select.expressions, found.expressions, strict=True):
            if self.is_double(_uncommented(before)):
                self._doubles[id(_uncommented(after))] = _uncommented(after)
        return found


def _is_cast_to_double(node: Node) -> bool:
    return _is_cast(node, exp.DType.DOUBLE)


def _is_cast(node: Node, to: exp.DType) -> bool:
    return type(node) is exp.Cast and node.to.this is to


def _on_one_line(node: Node) -> Node:
    """sqlglot would break the line at every bracket."""
    return exp.Tag(prefix="(", this=node.this, postfix=")") if isinstance(node, exp.Paren) else node


def _uncommented(node: Node) -> Node:
    return node.this if isinstance(node, exp.Tag) and node.args["prefix"].startswith("--") else node
