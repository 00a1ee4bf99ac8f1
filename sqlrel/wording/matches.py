"""What a match's rows share with the example: "with the same zip", "whose rater is this rating's ratee"."""

from dataclasses import replace
from typing import NamedTuple

from sqlrel.language.terms import Field, Own, Step
from sqlrel.wording.context import Voice
from sqlrel.wording.nouns import noun_of, stands_for


class Sharing(NamedTuple):
    have: tuple[str, ...] = ()  # each follows "with"
    whose: tuple[str, ...] = ()  # each follows "whose"


def sharing(voice: Voice, step: Step) -> Sharing:
    same, same_as, whose = [], [], []
    for theirs, ours in _shared_names(step):
        if theirs in (ours, [voice.example, *ours]) or (theirs, ours) == ([voice.example], ["id"]):
            same.append(" ".join(theirs))
        elif ours[-len(theirs) :] == theirs:
            same_as.append(f"the same {' '.join(theirs)} as the {_possessive(ours[: -len(theirs)])}")
        elif theirs[-1:] == ours:
            same_as.append(f"the same {' '.join(theirs)} as this {voice.example}")
        else:
            whose.append(f"{_possessive(theirs)} is this {_possessive([voice.example, *ours])}")
    return Sharing((*[f"the same {' and '.join(same)}"] * bool(same), *same_as), tuple(whose))


def step_label(step: Step) -> str:
    """For a list of tables along a path: "market", "market (all)", "inspection (same zip)"."""
    if step.coming:
        return f"coming {step_label(replace(step, coming=None))}"
    if not step.is_match:
        return step.target
    shared = " and ".join(" ".join(theirs) for theirs, _ in _shared_names(step))
    return f"{step.target} ({f'same {shared}' if shared else 'all'})"


def _shared_names(step: Step) -> list[tuple[list[str], list[str]]]:
    """For each shared value, the nouns that lead to it from a matched row and from the example."""
    return sorted(
        (_nouns(test.value), _nouns(test.operand.field))
        for test in step.shared
        if isinstance(test.value, Field) and isinstance(test.operand, Own)
    )


def _nouns(field: Field) -> list[str]:
    """A key, or a column that is named after its row, adds nothing to the row's name."""
    owners = [noun_of(step) for step in field.via]
    for last in field.via[-1:]:
        is_namesake = field.column.lower() == owners[-1].lower() and last.source != last.target
        if is_namesake or (field.column,) == last.target_columns:
            return owners
    return [*owners, stands_for((), field.column)]


def _possessive(nouns: list[str]) -> str:
    return "'s ".join(nouns)
