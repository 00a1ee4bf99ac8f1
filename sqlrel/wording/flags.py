"""Tests on yes-or-no columns, as what a row is or has: "are not cancelled", "has no discount"."""

import re
from typing import TypeGuard

from sqlrel.language.terms import Field, Test, Value

_ANSWERS = {"true": True, "yes": True, "false": False, "no": False}
_VERB = re.compile(r"(?i:(is|has))(?:[_ ]|(?=[A-Z][a-z]))(.+)")
_SUFFIX = re.compile(r"(?<=.)((?i:[_ ]flag)|(?<=[a-z])Flag)$")
_ADJECTIVE = re.compile(r"(?i)[a-z]*([^e]ed|ive|[ai]ble|ous|ful|less|paid|sold|sent|valid|open|late|public|online)")
# A number of this name may be an amount, but a row is "delayed" or "refunded" just where that is over 0.
_STATE = re.compile(r"(?i)[a-z]{3,}[^e]ed|(in)?active")


def is_zero_or_one(value: Value | None) -> TypeGuard[Field]:
    """Whether a number is named as a flag: is_gift, hasReceipt, promo_flag."""
    return isinstance(value, Field) and bool(_VERB.fullmatch(value.column) or _SUFFIX.search(value.column))


def answer_of(test: Test) -> bool | None:
    """Whether the test asks for yes or for no. None if it is not on a flag."""
    match test:
        case Test(Field(), "=", str() as word):
            return _ANSWERS.get(word.lower())
        case Test(Field() as field, "=", 0 | 1 as number) if is_zero_or_one(field):
            return bool(number)
        case Test(Field(name) as field, ">" | "<=" as operator, int() | float() as bound):
            is_yes_or_no = 0 <= bound < 1 if is_zero_or_one(field) else bound == 0 and _STATE.fullmatch(name)
            return operator == ">" if is_yes_or_no else None
    return None


def is_flag(test: Test) -> bool:
    return answer_of(test) is not None


def flagged(test: Test, is_one: bool) -> str:
    return being(getattr(test.value, "column", ""), bool(answer_of(test)), is_one)


def being(column: str, holds: bool, is_one: bool) -> str:
    """With its verb. A name that does not read as an adjective is something that a row is marked as."""
    verb = _VERB.fullmatch(name := _SUFFIX.sub("", column))
    if verb and verb[1].lower() == "has":
        return f"{'has' if is_one else 'have'} {'no ' * (not holds)}{verb[2]}"
    quality = verb[2] if verb else name
    marked = "marked " * (not _ADJECTIVE.fullmatch(quality))
    return f"{'is' if is_one else 'are'} {'not ' * (not holds)}{marked}{quality}"
