"""Read the ground facts of a Prolog file. Directives are skipped, and nothing is run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

from loaders.rawfile import LoadError, Place, check_complete, read_text

_TOKEN = re.compile(
    r"""
      (?P<layout> \s+ | %[^\n]* | /\*.*?\*/ )
    | (?P<number> -?\d+ (?:\.\d+)? (?:[eE][-+]?\d+)? )
    | (?P<name>   [a-z]\w* )
    | (?P<quoted> '(?:[^'\\\n]|'')*' )
    | (?P<stop>   \.(?=\s|%|\Z) )
    | (?P<other>  :- | \w+ | . )
    """,
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Compound:
    name: str
    args: tuple["Term", ...]


Term: TypeAlias = "str | int | float | Compound | list[Term]"


@dataclass(frozen=True)
class Fact:
    name: str
    args: tuple[Term, ...]
    place: Place

    def expect(self, *signatures: str) -> "Fact":
        """This fact, provided that it is one of `signatures`, each written as name/arity."""
        found = f"{self.name}/{len(self.args)}"
        if found not in signatures:
            raise self.place.error(f"expected {' or '.join(signatures)}, found {found}")
        return self

    def inner(self, signature: str) -> "Fact":
        """The first argument as a fact, such as `active(d1)` in `example(active(d1), 1)`."""
        first = self.args[0]
        if not isinstance(first, Compound):
            raise self.place.error(f"expected {signature} as the first argument")
        return Fact(first.name, first.args, self.place).expect(signature)

    def atom(self, index: int) -> str:
        value = self.args[index]
        if not isinstance(value, str):
            raise self.place.error(f"argument {index + 1} of {self.name} must be a name")
        return value


def read_facts(path: Path, published: int = 0) -> list[Fact]:
    """The facts in file order. Fewer than `published` of them count as a truncated file."""
    facts = list(_Parser(path).facts())
    check_complete(facts[-1].place if facts else Place(path, 1), len(facts), published)
    return facts


class _Token(NamedTuple):
    kind: str
    text: str
    line: int


def _tokens(text: str) -> Iterator[_Token]:
    line = last_line = 1
    for match in _TOKEN.finditer(text):
        if match.lastgroup == "layout":
            line += match[0].count("\n")
        else:
            last_line = line
            yield _Token(str(match.lastgroup), match[0], line)
    yield _Token("end", "", last_line)


class _Parser:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.tokens = _tokens(read_text(path))
        self.token = next(self.tokens)

    def facts(self) -> Iterator[Fact]:
        while self.token.kind != "end":
            place = Place(self.path, self.token.line)
            if self.accept(":-"):
                while self.token.kind not in ("stop", "end"):
                    self.advance()
            else:
                yield self.fact(place)
            if self.token.kind != "stop":
                raise place.error(f"expected a full stop after this clause, found {self.found()}")
            self.advance()

    def fact(self, place: Place) -> Fact:
        if self.token.kind not in ("name", "quoted"):
            raise self.unexpected("a fact")
        try:
            term = self.term()
        except RecursionError:
            raise place.error("the fact is nested too deeply") from None
        return Fact(term.name, term.args, place) if isinstance(term, Compound) else Fact(str(term), (), place)

    def term(self) -> Term:
        kind, text, _ = self.token
        if kind == "number":
            self.advance()
            return int(text) if text.lstrip("-").isdigit() else float(text)
        if kind in ("name", "quoted"):
            self.advance()
            name = text if kind == "name" else text[1:-1].replace("''", "'")
            return Compound(name, tuple(self.terms(")"))) if self.accept("(") else name
        if self.accept("["):
            return [] if self.accept("]") else self.terms("]")
        if self.accept("("):
            term = self.term()
            if self.accept(":-"):  # GILPS spells a fact as a clause with an empty body.
                self.require("[")
                self.require("]")
            self.require(")")
            return term
        raise self.unexpected("a name, a number or a list")

    def terms(self, closer: str) -> list[Term]:
        terms = [self.term()]
        while self.accept(","):
            terms.append(self.term())
        if not self.accept(closer):
            raise self.unexpected(f"',' or '{closer}'")
        return terms

    def advance(self) -> None:
        self.token = next(self.tokens)

    def accept(self, text: str) -> bool:
        if self.token.text != text:
            return False
        self.advance()
        return True

    def require(self, text: str) -> None:
        if not self.accept(text):
            raise self.unexpected(repr(text))

    def found(self) -> str:
        return "the end of the file (is it truncated?)" if self.token.kind == "end" else repr(self.token.text[:40])

    def unexpected(self, wanted: str) -> LoadError:
        return Place(self.path, self.token.line).error(f"expected {wanted}, found {self.found()}")
