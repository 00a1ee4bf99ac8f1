"""Features grouped under their ideas, with importances or contributions added up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlrel.language.terms import Value
from sqlrel.wording.ideas import idea_of

_N_FURTHER_IDEAS = 3


@dataclass(frozen=True)
class Idea:
    text: str
    amount: float
    members: tuple[int, ...]  # the positions of its features, the largest amount first
    leading: tuple[int, ...] = ()  # those of them that are shown

    @property
    def heading(self) -> str:
        """It says how many features there are where some are not shown."""
        n = len(self.members)
        return self.text + f" ({n:,} features)" * (n > max(1, len(self.leading)))

    def is_said_by(self, text: str) -> bool:
        """Whether its one feature's text needs no heading, as with a column of the example."""
        return len(self.members) == len(self.leading) == 1 and f"{text} ".startswith(f"{self.text} ")


def group_by_idea(
    features: Sequence[Value], amounts: Sequence[float], n_leading: int = 0, idea_of: Callable[[Value], str] = idea_of
) -> list[Idea]:
    """The largest first, whatever its sign."""
    ranked = sorted(range(len(features)), key=lambda i: -abs(amounts[i]))
    members: dict[str, list[int]] = {}
    for i in ranked:
        members.setdefault(idea_of(features[i]), []).append(i)
    ideas = [
        Idea(text, sum(amounts[i] for i in each), tuple(each), tuple(i for i in each if i in ranked[:n_leading]))
        for text, each in members.items()
    ]
    return sorted(ideas, key=lambda idea: -abs(idea.amount))


def outline(
    features: Sequence[Value], amounts: Sequence[float], n_leading: int, idea_of: Callable[[Value], str] = idea_of
) -> list[Idea]:
    """The leading features' ideas, a few more, since many small features can outweigh those, and then the rest."""
    ideas = group_by_idea(features, amounts, n_leading, idea_of)
    rest = [idea for idea in ideas if not idea.leading][_N_FURTHER_IDEAS:]
    if len(rest) < 2:
        return ideas
    members = tuple(i for idea in rest for i in idea.members)
    others = Idea(f"{len(rest):,} other ideas", sum(idea.amount for idea in rest), members)
    return [*(idea for idea in ideas if idea not in rest), others]
