"""Tests on yes-or-no columns, as what a row is or has: "are not cancelled", "has no discount"."""

import re

from sqlrel.language.terms import Field, Test

_ANSWERS = {"true": True, "yes": True, "false": False, "no": False}
_VERB = re.compile(r"(?i:(is|has))(?:[_ ]|(?=[A-Z][a-z]))(.+)")
_ADJECTIVE = re.compile(r"(?i)[a-z]*([^e]ed|ive|[ai]ble|ous|ful|less|paid|sold|sent|valid|open|late|public|online)")


def is_flag(test: Test) -> bool:
    return isinstance(test.value, Field) and isinstance(test.operand, str) and test.operand.lower() in _ANSWERS


def flagged(test: Test, is_one: bool) -> str:
    """With its verb. A name that does not read as an adjective is something that a row is marked as."""
    name, holds = getattr(test.value, "column", ""), _ANSWERS[str(test.operand).lower()]
    verb = _VERB.fullmatch(name)
    if verb and verb[1].lower() == "has":
        return f"{'has' if is_one else 'have'} {'no ' * (not holds)}{verb[2]}"
    quality = verb[2] if verb else name
    marked = "marked " * (not _ADJECTIVE.fullmatch(quality))
    return f"{'is' if is_one else 'are'} {'not ' * (not holds)}{marked}{quality}"
