"""What a ranker knows beside its trees: where its candidates come from."""

from dataclasses import dataclass
from enum import StrEnum

from sqlrel.language.terms import Field, Path

TARGET_ROWS: Path = ()  # in place of a path: the rows that the target lists, under its FILTER


class SourceKind(StrEnum):
    OWN = "own"  # the entity's own items
    POPULAR = "popular"  # lately, among all entities or those of its group
    NEWEST = "newest"
    TOGETHER = "together"  # had by the entities that have had its items
    ALIKE = "alike"  # in a group with its items


@dataclass(frozen=True)
class CandidateSource:
    """A way to score items for an entity. The `size` best of them are candidates."""

    kind: SourceKind
    name: str  # its columns are named after it
    size: int
    paths: tuple[Path, ...] = ()  # from the entity to its own items
    group: Field | None = None  # a parent or a category: the entity's if POPULAR, and the item's if ALIKE
    recall: float = 0.0  # of its candidates alone, on the examples that chose it

    def __post_init__(self) -> None:
        n_paths = {SourceKind.OWN: len(self.paths) == 1, SourceKind.ALIKE: bool(self.paths and self.group)}
        if self.size < 1 or not n_paths.get(self.kind, not self.paths):
            raise ValueError(f"the source of candidates {self.name!r} is incomplete")

    @property
    def is_for_everyone(self) -> bool:
        """Whether it is plain popularity, which fills the list of an entity with no history."""
        return self.kind is SourceKind.POPULAR and self.group is None


@dataclass(frozen=True)
class Ranking:
    sources: tuple[CandidateSource, ...]
    top: int
    recall: float = 0.0  # of all the candidates together
    n_candidates: float = 0.0  # per example

    def __post_init__(self) -> None:
        if self.top < 1 or sum(each.is_for_everyone for each in self.sources) != 1:
            raise ValueError("its lists have no length, or no popular items to fall back on")
