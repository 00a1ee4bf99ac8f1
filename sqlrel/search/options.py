"""The options that every searching estimator shares, checked."""

from dataclasses import dataclass, field
from typing import Any

from sqlrel.compute.values import BACKENDS
from sqlrel.errors import check_choice
from sqlrel.language.bias import MAX_DEPTH, Bias
from sqlrel.search.steering import Wishes
from sqlrel.task import inputs


@dataclass(frozen=True)
class SearchOptions:
    """What the user asked of a search."""

    bias: Bias
    backend: str
    n_examples: int | str | None
    class_blind: bool = False
    trusted: frozenset[tuple[str, str]] = frozenset()  # the columns that no check questions
    wishes: Wishes = field(default_factory=Wishes)


def search_options(
    max_depth: int,
    language: str,
    backend: str,
    search_examples: int | str | None,
    class_blind: bool = False,
    **bias: Any,
) -> SearchOptions:
    inputs.check_whole("max_depth", max_depth, 0, MAX_DEPTH)
    check_choice("language", language, ("rich", "papers"))
    check_choice("backend", backend, BACKENDS)
    inputs.check_whole("search_examples", search_examples, 1, also=(None, "all"))
    return SearchOptions(Bias(max_depth, rich=language == "rich", **bias), backend, search_examples, class_blind)
