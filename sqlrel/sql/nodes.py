"""Small constructors for sqlglot nodes.

sqlglot's own builders parse text and copy whole trees. These do neither, quote every name, and add the
parentheses that sqlglot leaves to the caller. Nodes may be shared between trees, so nothing here mutates one.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

from sqlglot import exp

from sqlrel.schema.tables import Table, Type

Node = exp.Expr
Scalar = str | int | float | bool | None

DOUBLE, DECIMAL = "DOUBLE", "DECIMAL(38, 9)"
SQL_TYPES = {
    Type.INTEGER: exp.DType.BIGINT,
    Type.REAL: exp.DType.DOUBLE,
    Type.BOOLEAN: exp.DType.BOOLEAN,
    Type.TEXT: exp.DType.TEXT,
    Type.DATE: exp.DType.DATE,
    Type.TIMESTAMP: exp.DType.TIMESTAMP,
    Type.ZONED: exp.DType.TIMESTAMPTZ,
}


def name(text: str) -> exp.Identifier:
    return exp.Identifier(this=text, quoted=True)


def column(table: str, text: str) -> Node:
    return exp.Column(this=name(text), table=name(table))


def relation(text: str, alias: str | None = None, namespace: str | None = None) -> exp.Table:
    return exp.Table(
        this=name(text),
        db=name(namespace) if namespace else None,
        alias=exp.TableAlias(this=name(alias)) if alias else None,
    )


def stored(table: Table, alias: str | None = None) -> exp.Table:
    return relation(table.stored_name, alias, table.namespace)


def subquery(query: exp.Query, alias: str) -> exp.Subquery:
    return exp.Subquery(this=query, alias=exp.TableAlias(this=name(alias)))


def literal(value: Scalar) -> Node:
    if value is None:
        return exp.Null()
    if isinstance(value, bool):
        return exp.Boolean(this=value)
    if isinstance(value, str):
        return exp.Literal(this=value, is_string=True)
    if isinstance(value, int):
        return exp.Literal(this=str(value), is_string=False)
    # The exponent makes the engine read a double, not a decimal that it would round on conversion.
    text = repr(float(value))
    return double(exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False))


def cast(node: Node, to: exp.DType) -> Node:
    return exp.Cast(this=node, to=exp.DataType(this=to))


def cast_as(node: Node, type: str) -> Node:
    """A cast to a type by the name that the engine knows it by."""
    return exp.Tag(prefix="CAST(", this=node, postfix=f" AS {type})")


def double(node: Node) -> Node:
    return cast(node, exp.DType.DOUBLE)


def try_double(node: Node) -> Node:
    return exp.TryCast(this=node, to=exp.DataType(this=exp.DType.DOUBLE))


def call(function: str, *arguments: Node) -> Node:
    """A function by the name that the engine knows it by."""
    return exp.Anonymous(this=function, expressions=list(arguments))


def operand(node: Node) -> Node:
    return exp.Paren(this=node) if isinstance(node, exp.Binary | exp.Not | exp.In | exp.Between) else node


_OPERATORS: dict[str, type[exp.Binary]] = {
    "=": exp.EQ,
    "<>": exp.NEQ,
    "<": exp.LT,
    "<=": exp.LTE,
    ">": exp.GT,
    ">=": exp.GTE,
    "+": exp.Add,
    "-": exp.Sub,
    "*": exp.Mul,
    "%": exp.Mod,
    "same": exp.NullSafeEQ,
}


def binary(left: Node, operator: str, right: Node) -> Node:
    return _OPERATORS[operator](this=operand(left), expression=operand(right))


def negative(node: Node) -> Node:
    return exp.Neg(this=operand(node))


def divide(left: Node, right: Node) -> Node:
    """Division of doubles that gives NULL, on every engine, where the divisor is 0."""
    divisor = right if isinstance(right, exp.Literal) else exp.Nullif(this=right, expression=literal(0))
    return exp.Div(this=double(left), expression=divisor)


def _chain(kind: type[exp.Binary], parts: Sequence[Node]) -> Node:
    result = parts[0]
    for part in parts[1:]:
        result = kind(this=result, expression=part)
    return result


def total(terms: Sequence[Node]) -> Node:
    """The terms added from left to right."""
    return _chain(exp.Add, [operand(term) for term in terms]) if len(terms) > 1 else terms[0]


def all_of(conditions: Iterable[Node | None]) -> Node | None:
    """The conjunction, where None stands for a condition that always holds."""
    parts = [exp.Paren(this=part) if isinstance(part, exp.Or) else part for part in conditions if part is not None]
    return _chain(exp.And, parts) if parts else None


def any_of(conditions: Iterable[Node | None]) -> Node | None:
    """The disjunction of those that are not None."""
    parts = [exp.Paren(this=part) if isinstance(part, exp.And) else part for part in conditions if part is not None]
    return _chain(exp.Or, parts) if parts else None


def negate(condition: Node) -> Node:
    return exp.Not(this=exp.Paren(this=condition))


def is_null(node: Node) -> Node:
    return exp.Is(this=operand(node), expression=exp.Null())


def is_known(node: Node) -> Node:
    return exp.Not(this=is_null(node))


def case(branches: Iterable[tuple[Node, Node]], otherwise: Node | None = None) -> Node:
    ifs = [exp.If(this=condition, true=result) for condition, result in branches]
    return exp.Case(ifs=ifs, default=otherwise) if ifs else otherwise or exp.Null()


def when(condition: Node | None, result: Node, otherwise: Node | None = None) -> Node:
    return result if condition is None else case([(condition, result)], otherwise)


def indicator(condition: Node | None) -> Node:
    return when(condition, literal(1), literal(0))


def truth_as_number(condition: Node) -> Node:
    """1, 0 or NULL."""
    return exp.Case(this=operand(condition), ifs=[exp.If(this=literal(n == 1), true=literal(n)) for n in (1, 0)])


def coalesce(node: Node, default: Scalar) -> Node:
    return exp.Coalesce(this=node, expressions=[literal(default)])


def count_rows() -> Node:
    return exp.Count(this=exp.Star())


def count_distinct(node: Node) -> Node:
    return exp.Count(this=exp.Distinct(expressions=[node]))


def ordered(node: Node, descending: bool = False, nulls_first: bool = False) -> exp.Ordered:
    return exp.Ordered(this=node, desc=descending or None, nulls_first=nulls_first)


def in_order(known: Node, descending: bool = False) -> exp.Ordered:
    """For a value that is never NULL. NULL is put where MySQL puts it, as it has no way to say otherwise."""
    return ordered(known, descending, nulls_first=not descending)


def over(function: Node, partition: Sequence[Node] = (), order: Sequence[exp.Ordered] = ()) -> Node:
    order_by = exp.Order(expressions=list(order)) if order else None
    return exp.Window(this=function, partition_by=list(partition), order=order_by)


def running(function: Node, partition: Sequence[Node], order: Sequence[exp.Ordered]) -> Node:
    window = over(function, partition, order)
    window.set("spec", exp.WindowSpec(kind="ROWS", start="UNBOUNDED", start_side="PRECEDING", end="CURRENT ROW"))
    return window


def join(source: Node, on: Node | None, left: bool = False) -> exp.Join:
    return exp.Join(this=source, on=on or literal(True), side="LEFT" if left else None)


def join_by(one: str, other: str, names: Iterable[str], *conditions: Node | None) -> exp.Join:
    """Joins `other` by the columns of these names in both."""
    return join(relation(other), all_of([*(binary(column(one, n), "=", column(other, n)) for n in names), *conditions]))


def select(
    columns: Mapping[str, Node],
    source: Node | None,
    *,
    joins: Sequence[exp.Join] = (),
    where: Node | None = None,
    group: Sequence[Node] = (),
    having: Node | None = None,
    order: Sequence[exp.Ordered] = (),
    limit: int | None = None,
    distinct: bool = False,
) -> exp.Select:
    return exp.Select(
        expressions=[_named(node, alias) for alias, node in columns.items()],
        from_=exp.From(this=source) if source is not None else None,
        joins=list(joins) or None,
        where=exp.Where(this=where) if where is not None else None,
        group=exp.Group(expressions=list(group)) if group else None,
        having=exp.Having(this=having) if having is not None else None,
        order=exp.Order(expressions=list(order)) if order else None,
        limit=exp.Limit(expression=literal(limit)) if limit is not None else None,
        distinct=exp.Distinct() if distinct else None,
    )


def limited(query: exp.Select, limit: int) -> exp.Select:
    query.set("limit", exp.Limit(expression=literal(limit)))
    return query


def everything(source: Node) -> exp.Select:
    return exp.Select(expressions=[exp.Star()], from_=exp.From(this=source))


def _named(node: Node, alias: str) -> Node:
    return node if isinstance(node, exp.Column) and node.name == alias else exp.Alias(this=node, alias=name(alias))


def union_all(queries: Sequence[exp.Query]) -> exp.Query:
    result = queries[0]
    for query in queries[1:]:
        result = exp.Union(this=result, expression=query, distinct=False)
    return result


def columns_of(table: str, names: Iterable[str]) -> dict[str, Node]:
    return {text: column(table, text) for text in names}


def rewritten(tree: Node, rule: Callable[[Node], Node]) -> Node:
    """A copy, with the rule applied to each node after its children. A long sum nests too deep for recursion."""
    done: dict[int, Node] = {}

    def held(value: object) -> object:
        return [held(each) for each in value] if isinstance(value, list) else done.get(id(value), value)

    waiting = [tree]
    while waiting:
        node = waiting[-1]
        if children := [child for child in node.iter_expressions() if id(child) not in done]:
            waiting += children
        elif id(waiting.pop()) not in done:
            done[id(node)] = rule(type(node)(**{key: held(value) for key, value in node.args.items()}))
    return done[id(tree)]
