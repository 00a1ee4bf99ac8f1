"""From scores to probabilities and classes."""

from collections.abc import Sequence

from sqlglot import exp

from sqlrel.models.model import MAX_MARGIN, Label, Output
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.nodes import Node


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


def likeliest(dialect: Dialect, classes: Sequence[Label], shares: Sequence[Node]) -> Node:
    """The first class with the highest probability; NULL where those are."""
    best = dialect.greatest(list(shares))
    return nodes.case(
        (nodes.binary(share, ">=", best), nodes.literal(c)) for c, share in zip(classes, shares, strict=True)
    )


def _exp(margin: Node) -> Node:
    limits = [(">", MAX_MARGIN), ("<", -MAX_MARGIN)]
    clamps = [
        (nodes.binary(margin, operator, nodes.literal(limit)), nodes.literal(limit)) for operator, limit in limits
    ]
    return exp.Exp(this=nodes.case(clamps, margin))
