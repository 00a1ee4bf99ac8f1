"""A model's trees as SQL expressions over its features."""

from collections.abc import Sequence

from sqlglot import exp

from sqlrel.models.model import MAX_MARGIN, TREES_PER_GROUP, Ensemble, Label, Output
from sqlrel.models.trees import LEAF, Tree
from sqlrel.sql import nodes
from sqlrel.sql.nodes import Node


def score(ensemble: Ensemble, features: Sequence[Node], output: int) -> Node:
    """One output's score, added up in the order in which `Ensemble.scores` adds."""
    trees = ensemble.trees
    groups = [
        nodes.total([_tree(tree, features, output, 0) for tree in trees[start : start + TREES_PER_GROUP]])
        for start in range(0, len(trees), TREES_PER_GROUP)
    ]
    total = nodes.total([nodes.literal(ensemble.base[output]), *groups])
    return nodes.divide(total, nodes.literal(len(trees))) if ensemble.output is Output.MEAN else total


def _tree(tree: Tree, features: Sequence[Node], output: int, node: int) -> Node:
    """NULL fails a comparison, so each is written to send it to ELSE. A chain of ELSEs is one flat CASE."""
    branches = []
    while tree.feature[node] != LEAF:
        missing_right, left = bool(tree.missing_right[node]), int(tree.left[node])
        threshold = nodes.literal(float(tree.threshold[node]))
        test = nodes.binary(features[tree.feature[node]], "<=" if missing_right else ">", threshold)
        branches.append((test, _tree(tree, features, output, left + (not missing_right))))
        node = left + missing_right
    return nodes.case(branches, nodes.literal(float(tree.value[node, output])))


def unnormalised(scores: Sequence[Node], output: Output) -> list[Node]:
    """Numbers in proportion to the probabilities; with one score, the second class's probability itself."""
    if output is Output.LOGISTIC:
        odds_against = (_exp(nodes.binary(nodes.literal(0), "-", each)) for each in scores)
        return [nodes.divide(nodes.literal(1), nodes.binary(nodes.literal(1), "+", odds)) for odds in odds_against]
    return [_exp(each) for each in scores] if output is Output.SOFTMAX else list(scores)


def probabilities(weights: Sequence[Node], output: Output) -> list[Node]:
    if len(weights) == 1:
        return [nodes.binary(nodes.literal(1), "-", weights[0]), weights[0]]
    return list(weights) if output is Output.MEAN else [nodes.divide(each, nodes.total(weights)) for each in weights]


def likeliest(classes: Sequence[Label], shares: Sequence[Node]) -> Node:
    """The first class with the highest probability; NULL where those are."""
    best = exp.Greatest(this=shares[0], expressions=list(shares[1:]), ignore_nulls=True)
    return nodes.case(
        (nodes.binary(share, ">=", best), nodes.literal(c)) for c, share in zip(classes, shares, strict=True)
    )


def _exp(margin: Node) -> Node:
    limits = [(">", MAX_MARGIN), ("<", -MAX_MARGIN)]
    clamps = [
        (nodes.binary(margin, operator, nodes.literal(limit)), nodes.literal(limit)) for operator, limit in limits
    ]
    return exp.Exp(this=nodes.case(clamps, margin))
