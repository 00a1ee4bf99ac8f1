"""What a check found, as data. Findings are stored in model files, so they never quote a row's values."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from sqlrel.toml_text import toml_key, toml_text


class Severity(StrEnum):
    """The most serious comes first."""

    LEAK = "leak"  # the model may see what would not be known yet, and nothing was done about it
    QUESTION = "question"  # it is a leak or a real cause, and only the user knows which
    HANDLED = "handled"  # it would have leaked, and is kept from the model
    ALARM = "alarm"  # a model in use, or its data, needs attention now; only monitoring raises it
    WARNING = "warning"  # anything else that may mislead


@dataclass(frozen=True)
class Finding:
    kind: str  # such as "last_change"; docs/time-and-leakage.md lists them
    severity: Severity
    evidence: str  # whole sentences: what was seen, and what was done about it
    columns: tuple[str, ...] = ()  # each as "table.column"
    advice: str = ""  # whole sentences; with a `fix`, the start of one that the fix ends: "If it never changes"
    fix: str = ""  # what fixes or overrules it in the schema file, from `setting`

    @property
    def is_open(self) -> bool:
        """Whether it leaves a doubt on the model's scores."""
        return self.severity in (Severity.LEAK, Severity.QUESTION)

    def __str__(self) -> str:
        section, _, line = self.fix.partition("\n")
        if not self.fix:
            return f"{self.evidence} {self.advice}".rstrip()
        comma = "" if self.advice.endswith(" or") else ","
        return f"{self.evidence} {self.advice}{comma} put {line} under {section} in the schema file."

    def as_json(self) -> dict[str, Any]:
        return {**vars(self), "columns": list(self.columns), "message": str(self)}


def setting(table: str, option: str, value: object) -> str:
    """A table's section of a schema file, with one line."""
    return f"[tables.{toml_key(table)}]\n{option} = {toml_text(value)}"


_COLLECTIONS: ContextVar[tuple[list[Finding], ...]] = ContextVar("collections", default=())


@contextmanager
def collecting() -> Iterator[list[Finding]]:
    """Yields a list that gets each finding that is warned of, once, whatever the warning filters are."""
    found: list[Finding] = []
    token = _COLLECTIONS.set((*_COLLECTIONS.get(), found))
    try:
        yield found
    finally:
        _COLLECTIONS.reset(token)


@contextmanager
def unrecorded() -> Iterator[None]:
    token = _COLLECTIONS.set(())
    try:
        yield
    finally:
        _COLLECTIONS.reset(token)


def record(finding: Finding) -> None:
    for found in _COLLECTIONS.get():
        if finding not in found:
            found.append(finding)
