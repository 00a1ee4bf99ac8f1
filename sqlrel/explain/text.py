"""Trees and rules as text."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from sqlrel.explain.start_text import IN_CLAUSES, IN_TEXT, as_tested, start_clauses, start_lines
from sqlrel.export.queries import makes_predictions
from sqlrel.language.ranges import Range, simplified
from sqlrel.language.terms import Test, Value
from sqlrel.models.model import Ensemble, Model, Output
from sqlrel.models.rule_trees import branch_at, leaf_rules
from sqlrel.models.trees import LEAF, Tree
from sqlrel.wording.decisions import describe_threshold
from sqlrel.wording.notation import feature_clause, rule_clause
from sqlrel.wording.quantities import describe_number


def split_test(features: Sequence[Value], tree: Tree, node: int) -> Test:
    """The test that sends an example right."""
    threshold = float(tree.threshold[node])
    return Test(features[tree.feature[node]], ">", int(threshold) if threshold.is_integer() else threshold)


def model_text(model: Model, max_trees: int | None = None) -> str:
    ensemble, start = as_tested(model.ensemble, IN_TEXT), model.ensemble.start
    lines = start_lines(model.ensemble, start, lambda slopes: _leaf(model, slopes)) if start else []
    for number, tree in enumerate(ensemble.trees[:max_trees], start=1):
        lines.append(f"Tree {number} of {len(ensemble.trees)}")
        lines += _lines(ensemble.features, tree, lambda value: _leaf(model, value))
    return "\n".join([*lines, *threshold_lines(model), *_readout_lines(ensemble)])


def _readout_lines(ensemble: Ensemble) -> list[str]:
    if ensemble.range:
        return ["These trees give the median. Each other quantile has trees of its own, which the exported SQL shows."]
    deadlines = ensemble.hazard.deadlines if ensemble.hazard else ()
    return [f"The wait is over within {d.length} with a chance of 1 - exp(-{d.hazard:.4g} * rate)." for d in deadlines]


def threshold_lines(model: Model) -> list[str]:
    return [] if model.threshold is None else [describe_threshold(model.classes[1], model.threshold)]


def model_clauses(model: Model, max_trees: int | None = None) -> str:
    """`tree_1(X, amounts...)` for each leaf, with an amount per output. With no trees, the features."""
    ensemble = model.ensemble
    if not makes_predictions(model):
        return "\n".join(map(feature_clause, ensemble.features))
    scored = ", ".join(map(repr, model.classes[-len(ensemble.base) :]))
    lines = [
        f"% The score{f' of {scored}' * bool(scored)} is {_score(ensemble)}; a missing leaf is 0.",
        *[f"% The {'rate' if ensemble.hazard else 'prediction'} is exp(score)."] * (ensemble.output is Output.EXP),
        *(f"% {' '.join(line.splitlines())}" for line in threshold_lines(model)),
        rule_clause("base", _amounts(ensemble.base), ()),
        *(start_clauses(ensemble, ensemble.start) if ensemble.start else ()),
    ]
    tested = as_tested(ensemble, IN_CLAUSES)
    for number, tree in enumerate(tested.trees[:max_trees], start=1):
        for leaf, conditions in leaf_rules(tested.features, tree):
            if tree.value[leaf].any():
                lines.append(rule_clause(f"tree_{number}", _amounts(tree.value[leaf].tolist()), conditions))
    return "\n".join(lines)


def _score(ensemble: Ensemble) -> str:
    trees = f"base plus the {'mean' if ensemble.output is Output.MEAN else 'sum'} of the trees"
    if not ensemble.start:
        return trees
    if not ensemble.start.factor:
        return f"{trees} and of the terms"
    return f"log({IN_CLAUSES}) plus {trees}" if ensemble.output is Output.EXP else f"{IN_CLAUSES} times ({trees})"


def _amounts(values: Sequence[float]) -> list[float]:
    return [float(f"{value:.4g}") for value in values]


def _lines(features: Sequence[Value], tree: Tree, leaf: Callable[[np.ndarray], str]) -> Iterator[str]:
    """Leaves out a question that the answers above it settle, or whose answer changes nothing that is shown."""
    outcomes = _outcomes(tree, leaf)
    waiting: list[tuple[int, str, str, tuple[Range, ...]]] = [(0, "  ", "", ())]
    while waiting:
        node, indent, answer, known = waiting.pop()
        if outcomes[node] is not None:
            yield f"{indent}{answer}{outcomes[node]}"
            continue
        sides = [branch_at(tree, node, right).range(features) for right in (False, True)]
        settled = [right for right, side in enumerate(sides) if any(each.implies(side) for each in known)]
        if settled:
            waiting.append((tree.left[node] + settled[0], indent, answer, known))
            continue
        yield f"{indent}{answer}{sides[True]}?"
        for right, word in enumerate(("no: ", "yes: ")):
            waiting.append((tree.left[node] + right, indent + "  ", word, simplified([*known, sides[right]])))


def _outcomes(tree: Tree, leaf: Callable[[np.ndarray], str]) -> list[str | None]:
    """For each node, the text that all leaves below it share, if they do."""
    outcomes: list[str | None] = [None] * len(tree.feature)
    for node in reversed(range(len(outcomes))):
        if tree.feature[node] == LEAF:
            outcomes[node] = leaf(tree.value[node])
        elif outcomes[tree.left[node]] == outcomes[tree.left[node] + 1]:
            outcomes[node] = outcomes[tree.left[node]]
    return outcomes


def _leaf(model: Model, value: np.ndarray) -> str:
    if model.ensemble.output is not Output.MEAN:
        number = "the factor" if model.ensemble.start and model.ensemble.start.factor else "the prediction"
        number = "the rate" if model.ensemble.hazard else number
        number = f"the log of {number}" if model.ensemble.output is Output.EXP else number
        number = "the score" if model.ranking else number
        names = model.classes[-len(value) :] if model.classes else [number]
        return (
            ", ".join(f"{amount:+.3g} for {name}" for name, amount in zip(names, value, strict=True) if amount) or "0"
        )
    if not model.classes:
        return describe_number(float(f"{value[0]:.4g}"))
    shares = value if len(value) > 1 else np.array([1 - value[0], value[0]])
    return f"{model.classes[int(shares.argmax())]} ({shares.max():.0%})"
