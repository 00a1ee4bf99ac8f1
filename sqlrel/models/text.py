"""Trees and rules as text."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from sqlrel.language.functions import FUNCTIONS
from sqlrel.language.terms import Aggregate, Holds, Test, Value
from sqlrel.language.wording import describe_number
from sqlrel.models.model import Model, Output
from sqlrel.models.trees import LEAF, Tree


def split_test(features: Sequence[Value], tree: Tree, node: int) -> Test:
    """The test that sends an example right."""
    threshold = float(tree.threshold[node])
    return Test(features[tree.feature[node]], ">", int(threshold) if threshold.is_integer() else threshold)


def model_text(model: Model, max_trees: int | None = None) -> str:
    ensemble = model.ensemble
    shown = ensemble.trees[:max_trees]
    lines = []
    for number, tree in enumerate(shown, start=1):
        lines.append(f"Tree {number} of {len(ensemble.trees)}")
        lines += _lines(ensemble.features, tree, lambda value: _leaf(model, value))
    return "\n".join(lines)


def _lines(features: Sequence[Value], tree: Tree, leaf: Callable[[np.ndarray], str]) -> Iterator[str]:
    waiting = [(0, "  ", "")]
    while waiting:
        node, indent, answer = waiting.pop()
        if tree.feature[node] == LEAF:
            yield f"{indent}{answer}{leaf(tree.value[node])}"
            continue
        test = split_test(features, tree, node)
        or_missing = " or missing" if tree.missing_right[node] and _may_be_missing(test.value) else ""
        yield f"{indent}{answer}{test}{or_missing}?"
        deeper = indent + "  "
        waiting += [(tree.left[node], deeper, "no: "), (tree.left[node] + 1, deeper, "yes: ")]


def _may_be_missing(feature: Value) -> bool:
    return (
        FUNCTIONS[feature.function].empty is None if isinstance(feature, Aggregate) else not isinstance(feature, Holds)
    )


def _leaf(model: Model, value: np.ndarray) -> str:
    if model.ensemble.output is not Output.MEAN:
        names = model.classes[-len(value) :] if model.classes else ["the prediction"]
        return (
            ", ".join(f"{amount:+.3g} for {name}" for name, amount in zip(names, value, strict=True) if amount) or "0"
        )
    if not model.classes:
        return describe_number(float(f"{value[0]:.4g}"))
    shares = value if len(value) > 1 else np.array([1 - value[0], value[0]])
    return f"{model.classes[int(shares.argmax())]} ({shares.max():.0%})"
