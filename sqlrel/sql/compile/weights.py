"""Reads a text's words, and looks up tables of weights."""

from collections.abc import Sequence
from functools import partial
from string import ascii_lowercase, ascii_uppercase

from sqlglot import exp

from sqlrel.language.terms import Constant, Contains, WeightTable, Words
from sqlrel.sql import nodes
from sqlrel.sql.compile.fields import read_field
from sqlrel.sql.compile.scope import NestedScope, Row, Scope
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.nodes import Node, binary, literal
from sqlrel.sql.statement import Statement


def spaced(dialect: Dialect, text: Node, words: Words) -> Node:
    """The text with a space on both sides of each word. Engines agree on the case of A to Z alone."""
    plain = dialect.translate(text, ascii_uppercase + words.separators, ascii_lowercase + " " * len(words.separators))
    return dialect.concat([literal(" "), plain, literal(" ")])


def contains(scope: Scope, row: Row, value: Contains) -> Node:
    dialect, text = scope.statement.dialect, read_field(scope, row, value.words.text)
    has_word = dialect.has_part(spaced(dialect, text, value.words), dialect.constant(f" {value.word} "))
    quick = dialect.may_have_word(text, value.word)
    found = (has_word, literal(1)) if quick is None else (quick, nodes.indicator(has_word))
    return nodes.case([found, (nodes.is_known(text), literal(0))])


def weight_of_category(scope: Scope, category: Node, table: WeightTable) -> Node:
    statement = scope.statement
    weights, alias = _weights(statement, table, table.values), statement.alias("weight")
    on = binary(nodes.column(alias, "value"), "=", category)
    scope.results.append(nodes.join(nodes.relation(weights, alias), on, left=True))
    return _or_zero(category, nodes.column(alias, "points"))


def weight_of_words(outer: Scope, row: Row, words: Words, table: WeightTable) -> Node:
    """Each different text is read once."""
    statement, dialect, text = outer.statement, outer.statement.dialect, read_field(outer, row, words.text)
    scope = NestedScope(outer, row, words.text.column, per_entity=True)
    read = spaced(dialect, scope.require(scope.parameter(text, "text")), words)
    scope.close()
    each_word = dialect.each_word(read)
    query = dialect.computed_once(scope.select({**scope.keys(), "words": each_word or read}))
    texts = statement.add(words.text.column, "words", query, "The words of each text")
    # An engine that cannot cut a text into rows looks for every word in it.
    weights = _weights(statement, table, table.values if each_word else tuple(f" {each} " for each in table.values))
    found, word = nodes.column(texts, "words"), nodes.column(weights, "value")
    join = nodes.join(nodes.relation(weights), binary(found, "=", word) if each_word else dialect.has_part(found, word))
    keys = scope.keys(texts)
    columns = {**keys, "points": exp.Sum(this=nodes.column(weights, "points"))}
    query = nodes.select(columns, nodes.relation(texts), joins=[join], group=list(keys.values()))
    totals = statement.add(words.text.column, "points", query, "The points of each text's words")
    scope.join_back(totals)
    return _or_zero(text, nodes.column(totals, "points"))


def _weights(statement: Statement, table: WeightTable, values: tuple[Constant, ...]) -> str:
    dialect, rows = statement.dialect, list(zip(values, table.points, strict=True))

    def query(rows: Sequence[tuple[Constant, int]]) -> exp.Select:
        values, points = zip(*rows, strict=True)
        if not statement.readable and (packed := dialect.packed(values)) and (numbers := dialect.packed(points)):
            return nodes.select({"value": packed, "points": nodes.cast(numbers, exp.DType.INT)}, None)
        constants = dialect.rows([[dialect.constant(value), literal(points)] for value, points in rows], "t")
        columns = {"value": nodes.column("t", "column1"), "points": nodes.column("t", "column2")}
        return dialect.searchable(nodes.select(columns, constants), isinstance(values[0], str))

    def step(rows: Sequence[tuple[Constant, int]]) -> str:
        """Rows that are too many for one view are in several steps."""
        if statement.readable and rows[1:] and len(str(rows).encode()) > dialect.max_view_bytes // 2:
            halves = [nodes.relation(step(half)) for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :])]
            build = partial(nodes.union_all, list(map(nodes.everything, halves)))
        else:
            build = partial(query, rows)
        return statement.once(("weights", *rows), "weights", build, "The learned points of each value")

    return step(rows)


def _or_zero(value: Node, points: Node) -> Node:
    return nodes.when(nodes.is_known(value), nodes.double(nodes.coalesce(points, 0)))
