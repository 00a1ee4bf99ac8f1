"""The rows that a clause selects, in English: "the account's fee payments over 5,000 in the last 90 days"."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from sqlrel.language.terms import (
    Age,
    Aggregate,
    Day,
    Elapsed,
    Field,
    Holds,
    Literal,
    Own,
    Path,
    Ratio,
    Recency,
    Step,
    Test,
)
from sqlrel.wording.comparisons import by_value, comparisons, containing
from sqlrel.wording.context import Voice, bounds_a_count, counts_rows, is_bound
from sqlrel.wording.flags import flagged, is_flag
from sqlrel.wording.matches import Sharing, sharing
from sqlrel.wording.nouns import noun_of, owned, owner_of, plural, role_of, row_of, singular, with_article
from sqlrel.wording.quantities import describe_count
from sqlrel.wording.times import about_time, ago, coming, when

SIZE_COLUMN = "amount"  # which goes without saying: "payments over 5,000"
_KIND_COLUMNS = ("type", "kind", "category", "status")  # whose value can stand before the noun: "fee payments"
_PLAIN_WORD = re.compile(r"(?!(true|false|yes|none|null|other|missing|last|the|all|any|same)$)[a-z]{3,}")
_NOTHING_SHARED = Sharing()

Clause = tuple[Literal, ...]


def rows(
    voice: Voice, clause: Clause, arrival: Path = (), is_one: bool = False, counted: bool = False, owner: str = ""
) -> str:
    """From the clause's last literal back to its first. `arrival` is the way to the first."""
    lookups = leading_lookups(clause)
    is_match = clause[0].step.is_match  # its rows have no owner
    is_definite, owner = is_match and is_one and bool(owner), "" if is_match else owner or owner_of(lookups)
    if not counted and (only := latest_row(voice, clause)):
        whose = f"the {owner}'s" if owner else "the"
        return f"{whose} {only[0]}, if it is {only[1]}"
    steps = (*arrival, *(literal.step for literal in clause))
    has_one_test = sum(len(literal.conditions) for literal in clause) == 1
    phrase, joint = "", "of"
    for i, literal in list(enumerate(clause))[len(lookups) :]:
        before, is_last = steps[: len(arrival) + i], i == len(clause) - 1
        if phrase and not is_last and (sibling := _sibling_joint(literal, clause[i + 1].step)):
            joint = sibling
            continue
        latest = ""
        if is_last and has_one_test and not counted and (n := _last_few(literal)):
            latest, is_one, literal = "latest " if n == 1 else f"last {n:,} ", n == 1, Literal(literal.step)
        these = latest + selected(voice, literal, before, is_one and is_last, is_other=joint != "following")
        if literal.step.is_match:
            these = latest + _matched(voice, literal, is_one and is_last, bool(latest) or (counted and is_last))
        if not phrase and owner:
            phrase = f"the {owner}'s {these}"
        else:
            these = "the " * bool(latest) + these
            phrase = f"{these}{',' * bool(literal.conditions)} {joint} {phrase}" if phrase else these
        joint = "of"
    return "the " * is_definite + phrase


def _matched(voice: Voice, literal: Literal, is_one: bool, is_numbered: bool) -> str:
    """A match's rows. "All" cannot follow a number, so there they are "3 markets overall"."""
    if literal.step.shared or literal.step.coming:
        return selected(voice, literal, is_one=is_one, shared=sharing(voice, literal.step))
    these = selected(voice, literal, is_one=is_one)
    return f"{these} overall" if is_one or is_numbered else f"all {these}"


def latest_row(voice: Voice, clause: Clause) -> tuple[str, str] | None:
    """Of a clause that tests only the latest row: that row, and what it must be, as in "one over 5,000"."""
    last, is_latest = clause[-1], Test(Recency(), "<=", 1)
    others = tuple(test for test in last.conditions if test != is_latest)
    if voice.is_first_edition or not is_direct(clause) or not 0 < len(others) < len(last.conditions):
        return None
    noun, wanted = noun_of(last.step), selected(voice, Literal(last.step, others), is_one=True)
    latest = _matched(voice, Literal(last.step), True, True) if last.step.is_match else noun
    return f"latest {latest}", f"one{wanted.removeprefix(noun)}" if wanted.startswith(noun) else with_article(wanted)


def so_many(voice: Voice, tests: Sequence[Test], clause: Clause, arrival: Path) -> str:
    count, is_one = describe_count(tests)
    return f"{count} {rows(voice, clause, arrival, is_one, counted=True)}".lstrip()


def selected(
    voice: Voice,
    literal: Literal,
    before: Path = (),
    is_one: bool = False,
    is_other: bool = True,
    shared: Sharing = _NOTHING_SHARED,
) -> str:
    """A literal's rows: "other fee payments over 5,000 with late delivery in the last 90 days"."""
    step, tests = literal.step, list(literal.conditions)
    returns = bool(before) and before[-1].source == step.target and not step.up
    table = step.naming.short(step.target)
    noun = noun_of(step) if step.up else row_of(step.target, step.naming) if is_one else table
    words = ["other"] * (returns and is_other)
    if kind := next((test for test in tests if _is_kind(test, table)), None):
        words.append(str(kind.operand))
        tests.remove(kind)
    words.append(noun if is_one else plural(noun, step.naming))
    if role_of(step) and not step.up and not (returns and before[-1] == Step(step.link, True)):
        words.append(f"(as {role_of(step)})")
    sizes = [] if voice.names_size else [test for test in tests if _is_size(test)]
    for size in by_value(sizes):
        words.append("of " * (size[0].operator == "<=") + comparisons(voice, size))
    return " ".join(words) + qualifiers(voice, [test for test in tests if test not in sizes], step, is_one, shared)


def qualifiers(
    voice: Voice, tests: Sequence[Test], step: Step, is_one: bool = False, shared: Sharing = _NOTHING_SHARED
) -> str:
    """What follows the noun, each part after a space."""
    times = about_time(voice, tests)
    texts = {test: text for test in tests if (text := containing(voice, test))}
    by_owner: dict[Path, list[Test]] = {(): []}
    that, whose = [], [*shared.whose, *texts.values()]
    for owner, test in (_split_owner(test) for test in tests if test not in times and test not in texts):
        if voice.is_first_edition or not is_flag(test):
            by_owner.setdefault(owner, []).append(test)
        elif owner:
            whose.append(f"{owner_of(owner)} {flagged(test, is_one=True)}")
        else:
            that.append(flagged(test, is_one))
    have = {
        owner: " and ".join(_condition(voice, group, (step, *owner)) for group in by_value(its))
        for owner, its in by_owner.items()
    }
    whose += sorted(f"{owner_of(owner)} has {text}" for owner, text in have.items() if owner)
    relative = [f"that {' and '.join(that)}"] * bool(that) + [f"whose {each}" for each in whose]
    ahead = step.coming
    date = ahead.column if ahead and step.has_other_dates else ""
    own = " and ".join(filter(None, (*shared.have, have[()], date)))
    parts = (own and f"with {own}", ahead and coming(step), when(voice, times), " and ".join(relative))
    return "".join(f" {part}" for part in parts if part)


def leading_lookups(clause: Clause) -> Path:
    return tuple(literal.step for literal in takewhile(lambda each: each.step.up and not each.conditions, clause[:-1]))


def is_direct(clause: Clause) -> bool:
    """Whether its rows belong straight to the example, or to one row that the example references."""
    return len(leading_lookups(clause)) == len(clause) - 1


def _condition(voice: Voice, tests: Sequence[Test], arrival: Path) -> str:
    """What a row has, to follow "with" or "has"."""
    test, value, operand = tests[0], tests[0].value, tests[0].operand
    if counts_rows(value) and bounds_a_count(test):
        text = so_many(voice, tests, value.clause, arrival)
        return f"({text})" if value.conditions or len(value.clause) > 1 else text
    if isinstance(value, Age) and not isinstance(operand, Own) and test.operator != "=":
        ages = [ago(each, each.operand, value.in_days) for each in tests if isinstance(each.operand, int | float)]
        return f"{owned(value.via, value.column)} {' and '.join(ages) or 'missing'}"
    if isinstance(value, Elapsed) and is_bound(test):
        return f"{comparisons(voice, tests)} {voice.value(value)}"
    name = f"({voice.value(value)})" if isinstance(value, Aggregate | Ratio | Holds) else voice.value(value)
    if isinstance(operand, Own) and test.operator == "=" and name == voice.value(operand.field):
        return f"the same {name} as this {voice.example}"
    if isinstance(operand, str) and _PLAIN_WORD.fullmatch(operand) and re.fullmatch("[a-z]+", name):
        return f"{operand} {name}" if name != "name" else f"name {operand}"
    return f"{name} {comparisons(voice, tests)}"


def _split_owner(test: Test) -> tuple[Path, Test]:
    """The looked-up row that a test is about, and the test as that row sees it."""
    value = test.value
    if isinstance(value, Field | Age | Day) and value.via and not isinstance(test.operand, Own):
        owner = value.via[:-1] if value.column.lower() == noun_of(value.via[-1]).lower() else value.via
        return owner, replace(test, value=replace(value, via=()))
    if counts_rows(value) and bounds_a_count(test) and is_direct(value.clause):
        return value.path[:-1], replace(test, value=replace(value, clause=value.clause[-1:]))
    return (), test


def _is_kind(test: Test, table: str) -> bool:
    if not (isinstance(test.value, Field) and not test.value.via and isinstance(test.operand, str)):
        return False
    column = test.value.column.lower().removeprefix(singular(table).lower()).lstrip("_")
    return column in _KIND_COLUMNS and bool(_PLAIN_WORD.fullmatch(test.operand))


def _is_size(test: Test) -> bool:
    value = test.value
    return is_bound(test) and isinstance(value, Field) and not value.via and value.column.lower() == SIZE_COLUMN


def _sibling_joint(literal: Literal, onward: Step) -> str | None:
    """How to say that a path goes up to a row only to come down to other rows of the same table."""
    step = literal.step
    if not step.up or literal.conditions or onward.up or onward.target != step.source:
        return None
    if step.at_an_end and onward.at_an_end:
        return "following" if step.link != onward.link else f"sharing the {noun_of(step)} of"
    return f"sharing {with_article(noun_of(step))} with" if step.link == onward.link else None


def _last_few(literal: Literal) -> int:
    """How many of the latest rows the literal keeps, if it does nothing else."""
    match literal.conditions:
        case [Test(Recency(), "<=", int() | float() as n)] if n >= 1:
            return int(n)
    return 0
