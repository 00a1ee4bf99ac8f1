"""A model's linear start as SQL expressions, with the operations of `Start.estimate` in the same order."""

from collections.abc import Mapping

from sqlglot import exp

from sqlrel.models.model import Ensemble, Output
from sqlrel.models.start import LinearTerm, Start
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.nodes import Node, binary
from sqlrel.sql.printing import commented


def estimates(dialect: Dialect, ensemble: Ensemble, start: Start, features: Mapping[int, Node]) -> list[Node]:
    """One for each output. None is ever NULL, on which engines' GREATEST would differ."""

    def written(term: LinearTerm, output: int) -> Node:
        product = binary(dialect.real(term.slopes[output]), "*", _offset(dialect, term, features[term.feature]))
        return commented(str(ensemble.features[term.feature]), product)

    by_output = [[written(term, k) for term in start.terms] for k in range(len(start.terms[0].slopes))]
    if not start.factor:
        return [nodes.total(terms) for terms in by_output]
    amount = nodes.total([dialect.real(start.factor.level), *by_output[0]])
    return [dialect.greatest([amount, dialect.real(start.factor.floor)])]


def _offset(dialect: Dialect, term: LinearTerm, value: Node) -> Node:
    limits = [(operator, limit) for operator, limit in (("<", term.low), (">", term.high)) if limit is not None]
    clamps = [(binary(value, operator, dialect.real(limit)), dialect.real(limit)) for operator, limit in limits]
    held = nodes.case([(nodes.is_null(value), dialect.real(term.if_missing)), *clamps], value)
    return binary(held, "-" if term.centre > 0 else "+", dialect.real(abs(term.centre))) if term.centre else held


def with_trees(start: Start, output: Output, trees: Node, estimate: Node) -> Node:
    """An output's score, from the sum of its trees and its start."""
    if not start.factor:
        return binary(trees, "+", estimate)
    return binary(trees, "+", exp.Ln(this=estimate)) if output is Output.EXP else binary(trees, "*", estimate)


def how_combined(start: Start, output: Output) -> str:
    if not start.factor:
        return "The trees plus the start"
    return "The trees plus the log of the start" if output is Output.EXP else "The trees times the start"
