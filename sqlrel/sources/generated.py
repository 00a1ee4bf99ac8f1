"""Finds the columns that a database computes its generated columns from."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import pairwise

import sqlglot
from sqlglot.errors import TokenError
from sqlglot.tokens import TokenType

from sqlrel.schema.tables import Schema, Table


def generated_in(statement: str, dialect: str) -> dict[str, str]:
    """The expressions in a CREATE TABLE, by column. Tokens are enough, and no odd type or constraint upsets them."""
    if "as" not in statement.lower():
        return {}
    found, depth, name, start = {}, 0, "", None
    for before, token in pairwise(sqlglot.tokenize(statement, dialect)):
        if depth == 1 and before.token_type in (TokenType.L_PAREN, TokenType.COMMA):
            name = token.text
        if token.token_type is TokenType.L_PAREN:
            start = token.start if depth == 1 and before.token_type is TokenType.ALIAS else start
            depth += 1
        elif token.token_type is TokenType.R_PAREN:
            depth -= 1
            if depth == 1 and start is not None:
                found[name], start = statement[start : token.end + 1], None
    return found


def with_generated(schema: Schema, expressions: Mapping[str, Mapping[str, str]], dialect: str) -> Schema:
    """`expressions` holds the SQL of generated columns, by table and column."""
    for table in (each for each in schema.tables if expressions.get(each.name)):
        given = {name.lower(): text for name, text in expressions[table.name].items()}
        direct = {n: _named(table, given[n.lower()], dialect) for n in table.column_names if n.lower() in given}
        for name, inputs in direct.items():
            while deeper := {deep for each in inputs for deep in direct.get(each, ())} - inputs:
                inputs |= deeper
            table = table.with_column(replace(table.column(name), generated_from=tuple(sorted(inputs - {name}))))
        schema = schema.with_table(table)
    return schema


def by_table(rows: Iterable[tuple[str, str, str]]) -> dict[str, dict[str, str]]:
    found: dict[str, dict[str, str]] = {}
    for table, column, text in rows:
        found.setdefault(table, {})[column] = text
    return found


def _named(table: Table, expression: str, dialect: str) -> set[str]:
    try:
        tokens = sqlglot.tokenize(f"({expression})", dialect)
    except TokenError:
        return set(table.column_names)
    words = {
        token.text.lower()
        for token, following in pairwise(tokens)
        if token.token_type is not TokenType.STRING and following.token_type is not TokenType.L_PAREN
    }
    return {name for name in table.column_names if name.lower() in words}
