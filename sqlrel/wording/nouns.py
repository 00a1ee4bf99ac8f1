"""What to call a table's rows, one or several, and the row that a link leads to."""

import re

from sqlrel.language.terms import Path, Step
from sqlrel.schema.naming import Naming

_AS_IT_IS = Naming()
_UNCHANGING = re.compile(r"(?i)(?<![a-z])(trans|news|series|species|staff)$")
_ORDINALS = {"1": "first", "2": "second", "3": "third"}

# The first pattern that matches applies.
_TO_SINGULAR = (
    (r"(?i)(child)ren$", r"\1"),
    (r"(?i)(p)eople$", r"\1erson"),
    (r"(?i)^(m|wom)en$", r"\1an"),
    (r"(?i)(ind)ices$", r"\1ex"),
    (r"(?i)(movie|cookie)s$", r"\1"),
    (r"(?<=[^aeiou])ies$", "y"),
    (r"(ss|x|sh|[^a]ch|[eo]ach|tus)es$", r"\1"),
    (r"(?<=[A-Za-z]{2}[^sui])s$", ""),
)
_TO_PLURAL = (
    (r"(?i)(child)$", r"\1ren"),
    (r"(?i)(p)(erson|eople)$", r"\1eople"),
    (r"(?i)(children)$", r"\1"),
    (r"(us|ss|x|ch|sh)$", r"\1es"),
    (r"([sS])$", r"\1"),
    (r"(?<=[^aeiou])y$", "ies"),
    (r"([a-z])$", r"\1s"),
    (r"$", " rows"),
)


def singular(name: str) -> str:
    return _inflected(name, _TO_SINGULAR)


def plural(name: str, naming: Naming = _AS_IT_IS) -> str:
    return _inflected(name, _TO_PLURAL) if naming.is_english else name


def row_of(table: str, naming: Naming) -> str:
    """What one of its rows is called. A foreign name keeps its one form."""
    return singular(naming.short(table)) if naming.is_english else naming.short(table)


def rows_of(table: str, naming: Naming) -> str:
    return plural(naming.short(table), naming)


def _inflected(name: str, rules: tuple[tuple[str, str], ...]) -> str:
    if _UNCHANGING.search(name):
        return name
    return next((re.sub(pattern, ending, name, count=1) for pattern, ending in rules if re.search(pattern, name)), name)


def role_of(step: Step) -> str | None:
    """What the link's column calls the referenced row, where that says more than the table's name."""
    link = step.link
    if step.at_an_end and not step.up:
        return None
    own = [name for name, target in zip(link.columns, link.to_columns, strict=True) if name.lower() != target.lower()]
    # A polymorphic link's column ends in its type, which only the way up needs.
    name, type = re.fullmatch(r"(?s)(.*?)((?<=(?i:id)) \(.+\))?", own[-1] if own else "").groups("")  # type: ignore[union-attr]
    role = re.sub(r"(?i:[_ ](id|key|code|no)|id|key|code)$|No$", "", name) + type * step.up
    table = step.naming.short(link.to).rpartition(".")[2].lower()
    return role if role and role.lower() not in (table, singular(table), table.removesuffix("s")) else None


def noun_of(step: Step) -> str:
    """One row that the step reaches: "manager", "second atom", "flight (as origin)"."""
    noun, role = row_of(step.target, step.naming), role_of(step)
    if role is None:
        return noun
    if not step.up:
        return f"{noun} (as {role})"
    numbered = re.fullmatch(rf"(?i){re.escape(noun)}_?([123])", role)
    return f"{_ORDINALS[numbered[1]]} {noun}" if numbered else role


def owner_of(path: Path) -> str:
    """The row that to-one steps lead to: "account's district"."""
    return "'s ".join(map(noun_of, path))


def with_article(noun: str) -> str:
    return f"{'an' if re.match(r'(?i)(?!us[aeu]|uni)[aeiou]', noun) else 'a'} {noun}"


def owned(via: Path, column: str) -> str:
    """A row that is named after its one column is not named twice, as in "status's status"."""
    if via and column.lower() == noun_of(via[-1]).lower():
        return owned(via[:-1], column)
    return f"{owner_of(via)}'s {column}" if via else column


def stands_for(via: Path, column: str) -> str:
    """What a column's values are: a key, or a link's column, stands for the row that it names."""
    if via and (column,) == via[-1].target_columns:
        return owner_of(via)
    return owned(via, re.sub(r"(?<=\w)(?i:[_ ]id)$|(?<=[a-z])(Id|ID)$", "", column))


def is_plural(name: str) -> bool:
    return singular(name) != name
