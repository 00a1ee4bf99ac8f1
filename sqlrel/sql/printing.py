"""SQL for people to read, in which users' text is never anything but text."""

import re
from typing import Protocol

from sqlglot import exp

from sqlrel.sql.nodes import Node
from sqlrel.sql.tidying import tidied


class Spelling(Protocol):
    def text(self, statement: Node, pretty: bool = False) -> str: ...

    def real(self, number: float) -> Node: ...

    def string(self, text: str) -> str | None: ...

    def identifier(self, name: exp.Identifier | exp.Column) -> str | None: ...


def comment(text: str) -> str:
    """One line that no engine or client ends early, continues, or substitutes in."""
    line = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    line = re.sub(r"(\$(?=\{)|\*(?=/)|/(?=\*))", r"\1 ", line)
    return f"-- {line}." if line.endswith("\\") else f"-- {line}".rstrip()


def commented(text: str, node: Node) -> Node:
    return exp.Tag(prefix=f"{comment(text)}\n", this=node, postfix="")


def printed(dialect: Spelling, statement: Node) -> str:
    """The statement's text, with a line for each column and clause."""
    statement = tidied(statement, dialect.real)

    def respelled(child: object) -> object:
        spelling = None
        if isinstance(child, exp.Identifier | exp.Column):
            spelling = dialect.identifier(child)
        elif isinstance(child, exp.Literal) and child.is_string:
            spelling = dialect.string(child.name)
        return exp.Var(this=spelling) if spelling else child

    for node in [node for node in statement.walk() if not isinstance(node, exp.Column)]:
        for key, child in node.args.items():
            node.args[key] = list(map(respelled, child)) if isinstance(child, list) else respelled(child)
    return dialect.text(statement, pretty=True)
