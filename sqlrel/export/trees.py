"""An ensemble as SQL expressions over its features: the sum of its trees, and its probabilities."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache

import numpy as np
from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.models.model import MAX_MARGIN, TREES_PER_GROUP, Ensemble, Model, Output
from sqlrel.models.trees import LEAF, Tree
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.nodes import Node, binary, call

# More than this nobody reads, so a tree takes one line and its features get short names.
MAX_READABLE_SPLITS = 100
_MAX_CALL_DEPTH = 12  # a deeper tree is written with CASE, which nests less
# With more, the weights' sum and the greatest probability get a step each, instead of being repeated for each class.
FEW_CLASSES = 8
_MAX_OPERANDS = 50  # SQLite limits a function's arguments, and every engine how deep a sum nests


def n_splits(ensemble: Ensemble) -> int:
    return sum(len(tree.feature) // 2 for tree in ensemble.trees)


def tree_groups(ensemble: Ensemble, max_features: int = sys.maxsize, max_splits: int = sys.maxsize) -> list[range]:
    """The trees that are added together first. With the same order of additions, SQL rounds as Python does.

    A group that has too many features or splits for one step is halved, at the price of the last digit.
    """

    def parts(group: range) -> list[range]:
        fits = len(features_tested(ensemble, [group])) <= max_features and _n_written(ensemble, [group]) <= max_splits
        if fits or len(group) == 1:
            return [group]
        return [*parts(group[: len(group) // 2]), *parts(group[len(group) // 2 :])]

    trees = range(len(ensemble.trees))
    return [part for start in trees[::TREES_PER_GROUP] for part in parts(trees[start : start + TREES_PER_GROUP])]


def runs(ensemble: Ensemble, groups: Sequence[range], max_splits: int) -> list[list[range]]:
    """The groups, in runs whose splits fit in one step."""
    found: list[list[range]] = []
    for group in groups:
        if not found or _n_written(ensemble, [*found[-1], group]) > max_splits:
            found.append([])
        found[-1].append(group)
    return found


def _n_written(ensemble: Ensemble, groups: Sequence[range]) -> int:
    """A tree's splits are written once for each output that it adds to."""
    trees = (ensemble.trees[i] for group in groups for i in group)
    return sum(len(tree.feature) // 2 * int(tree.value.any(axis=0).sum()) for tree in trees)


def features_tested(ensemble: Ensemble, groups: Sequence[range]) -> list[int]:
    return sorted({int(i) for group in groups for tree in group for i in ensemble.trees[tree].feature} - {LEAF})


def add_trees(
    dialect: Dialect, ensemble: Ensemble, groups: Sequence[range], columns: Mapping[int, Node], output: int, to: Node
) -> Node:
    """`to` plus what these trees give for one output."""
    if n_splits(ensemble) > dialect.max_written_splits:
        return _walked(ensemble, groups, columns, output, to)
    write = _writer(dialect, ensemble, columns)

    def written(number: int) -> Node:
        amounts = ensemble.trees[number].value[:, output].tolist()
        return write(number, lambda node: _shortest(dialect, amounts[node]), lambda node: dialect.real(amounts[node]))

    return _total(ensemble, groups, output, written, to)


def shares_leaves(dialect: Dialect, ensemble: Ensemble) -> bool:
    """Whether to find each tree's leaf once and look up what it gives each class, not to write the tree for each."""
    size = n_splits(ensemble)
    is_repeated = _n_written(ensemble, [range(len(ensemble.trees))]) > 2 * size
    return dialect.has_arrays and size > MAX_READABLE_SPLITS and is_repeated


def leaves_reached(
    dialect: Dialect, ensemble: Ensemble, groups: Sequence[range], features: Mapping[int, Node]
) -> dict[int, Node]:
    """For each tree, the number of a row's leaf, from 1."""
    write = _writer(dialect, ensemble, features)

    def written(number: int) -> Node:
        places = np.cumsum(ensemble.trees[number].feature == LEAF).tolist()
        return write(number, lambda node: str(places[node]), lambda node: nodes.literal(places[node]))

    return {number: written(number) for group in groups for number in group}


def add_leaves(
    dialect: Dialect, ensemble: Ensemble, groups: Sequence[range], columns: Mapping[int, Node], output: int, to: Node
) -> Node:
    """As `add_trees`, from the numbers of the leaves."""

    def looked_up(number: int) -> Node:
        tree = ensemble.trees[number]
        amounts = tree.value[tree.feature == LEAF, output].tolist()
        return dialect.nth(",".join(_shortest(dialect, each) for each in amounts), columns[number].copy())

    return _total(ensemble, groups, output, looked_up, to)


def _total(ensemble: Ensemble, groups: Sequence[range], output: int, term: Callable[[int], Node], to: Node) -> Node:
    terms = ([term(i) for i in group if ensemble.trees[i].value[:, output].any()] for group in groups)
    return nodes.total([to, *(nodes.total(group) for group in terms if group)])


def _writer(
    dialect: Dialect, ensemble: Ensemble, features: Mapping[int, Node]
) -> Callable[[int, Callable[[int], str], Callable[[int], Node]], Node]:
    """What writes the tree of a number, given each leaf as text and as a node."""
    if is_compact := n_splits(ensemble) > MAX_READABLE_SPLITS:
        features = {
            i: dialect.bare(each.name) if re.fullmatch(r"[a-z]\d+", each.name) else each for i, each in features.items()
        }
    names = {i: dialect.text(each) for i, each in features.items()}

    def write(number: int, leaf_text: Callable[[int], str], leaf: Callable[[int], Node]) -> Node:
        tree = ensemble.trees[number]
        if is_compact and dialect.conditional and _depth(tree) <= _MAX_CALL_DEPTH:
            node: Node = exp.Var(this=_calls(dialect, tree, names, leaf_text, 0))
        else:
            node = _Cases(dialect, tree, features, leaf).subtree(0)
        return exp.Tag(prefix=f"-- Tree {number + 1}\n", this=node, postfix="")

    return write


def _calls(dialect: Dialect, tree: Tree, names: Mapping[int, str], leaf: Callable[[int], str], node: int) -> str:
    """A subtree as nested calls, which take a NULL condition for false. As text, it is far quicker to write."""
    if tree.feature[node] == LEAF:
        return leaf(node)
    low, high = (_calls(dialect, tree, names, leaf, int(tree.left[node]) + side) for side in (0, 1))
    if low == high:
        return low
    feature, limit = names[tree.feature[node]], float(tree.threshold[node])
    threshold = str(int(limit)) if limit.is_integer() and abs(limit) < 1e6 else _shortest(dialect, limit)
    arguments = f"<={threshold},{low},{high}" if tree.missing_right[node] else f">{threshold},{high},{low}"
    return f"{dialect.conditional}({feature}{arguments})"


@lru_cache(maxsize=2**14)  # leaves have three digits, and so recur
def _shortest(dialect: Dialect, number: float) -> str:
    """A double, such as .0125 or 125e-6."""
    sign, digits, power = Decimal(repr(number)).normalize().as_tuple()
    usual = re.sub(r"^(-?)0(?=[.])", r"\1", dialect.real(number).name)
    return min(usual, f"{'-' * sign}{''.join(map(str, digits))}e{power}", key=len)


class _Cases:
    """A tree as CASE. The simpler side of a split goes in THEN, and a chain of ELSEs is one flat CASE.

    So a tree nests no deeper than the logarithm of its number of leaves.
    """

    def __init__(self, dialect: Dialect, tree: Tree, features: Mapping[int, Node], leaf: Callable[[int], Node]) -> None:
        self.dialect, self.tree, self.features, self.leaf = dialect, tree, features, leaf
        self.nesting = [0] * len(tree.feature)
        for node in np.flatnonzero(tree.feature != LEAF)[::-1]:
            simpler, other = sorted(self.nesting[tree.left[node] : tree.left[node] + 2])
            self.nesting[node] = max(simpler + 1, other)
        if self.nesting[0] > dialect.max_case_depth:
            raise SqlrelError(
                f"A tree with {len(tree.feature) // 2 + 1:,} leaves nests deeper than {dialect.title} can parse. "
                "Learn the model with a lower max_tree_depth."
            )

    def subtree(self, node: int) -> Node:
        tree, branches = self.tree, []
        while tree.feature[node] != LEAF:
            left = int(tree.left[node])
            with_nulls, without = (left + 1, left) if tree.missing_right[node] else (left, left + 1)
            then, otherwise = sorted((without, with_nulls), key=self.nesting.__getitem__)
            feature, threshold = self.features[tree.feature[node]], self.dialect.real(float(tree.threshold[node]))
            test = binary(feature, "<=" if then == left else ">", threshold)
            if then == with_nulls:
                test = exp.Or(this=test, expression=nodes.is_null(feature))
            branches.append((test, self.subtree(then)))
            node = otherwise
        return nodes.case(branches, self.leaf(node))


def _walked(ensemble: Ensemble, groups: Sequence[range], features: Mapping[int, Node], output: int, to: Node) -> Node:
    """For Spark: all nodes in a few constant arrays, and a loop that walks them. A leaf leads to itself."""
    trees = {i: ensemble.trees[i] for group in groups for i in group}
    roots = dict(zip(trees, np.cumsum([0, *(len(tree.feature) for tree in trees.values())]).tolist(), strict=False))
    feature = np.concatenate([tree.feature for tree in trees.values()])
    is_leaf = feature == LEAF
    row, total, group, root, node = (exp.Var(this=name) for name in ("this_row", "total", "trees", "root", "node"))

    def at(index: Node, kind: str, parts: Sequence[np.ndarray], leaves: object = None) -> Node:
        items = np.concatenate(parts) if leaves is None else np.where(is_leaf, leaves, np.concatenate(parts))  # type: ignore[call-overload]
        text = ",".join(map(repr, items.tolist())).replace("inf", "Infinity")
        return call(
            "get", nodes.cast_as(call("split", nodes.literal(text), nodes.literal(",")), f"ARRAY<{kind}>"), index
        )

    def fold(items: Node, start: Node, so_far: Node, item: Node, step: Node) -> Node:
        return call("aggregate", items, start, exp.Lambda(this=step, expressions=[so_far, item]))

    value = call("get", row, at(node, "INT", [np.searchsorted(list(features), feature)]))
    is_over = binary(value, ">", at(node, "DOUBLE", [tree.threshold for tree in trees.values()], np.inf))
    if_missing = at(node, "INT", [tree.missing_right.astype(int) for tree in trees.values()], 0)
    left = at(node, "INT", [tree.left + roots[i] for i, tree in trees.items()], np.arange(len(feature)))
    child = binary(left, "+", call("coalesce", nodes.cast(is_over, exp.DType.INT), if_missing))
    levels = call("sequence", nodes.literal(1), nodes.literal(max(map(_depth, trees.values()))))
    leaf = fold(levels, root, node, exp.Var(this="level"), child)
    amount = at(leaf, "DOUBLE", [tree.value[:, output] for tree in trees.values()])
    subtotal = exp.Var(this="subtotal")
    of_group = fold(group, nodes.literal(0.0), subtotal, root, binary(subtotal, "+", amount))
    all_roots = call("array", *(call("array", *(nodes.literal(roots[i]) for i in each)) for each in groups))
    score = fold(all_roots, to, total, group, binary(total, "+", of_group))
    # Passed as an argument, the features are gathered once and not at every node.
    scores = call(
        "transform", call("array", call("array", *features.values())), exp.Lambda(this=score, expressions=[row])
    )
    return call("get", scores, nodes.literal(0))


def _depth(tree: Tree) -> int:
    depths = np.zeros(len(tree.feature), dtype=int)
    for node in np.flatnonzero(tree.feature != LEAF):
        depths[tree.left[node] : tree.left[node] + 2] = depths[node] + 1
    return int(depths.max())


def unnormalised(scores: Sequence[Node], output: Output) -> list[Node]:
    """Numbers in proportion to the probabilities; with one score, the second class's probability itself."""
    if output is Output.LOGISTIC:
        odds_against = (exponential(nodes.binary(nodes.literal(0), "-", each)) for each in scores)
        return [nodes.divide(nodes.literal(1), nodes.binary(nodes.literal(1), "+", odds)) for odds in odds_against]
    return [exponential(each) for each in scores] if output is Output.SOFTMAX else list(scores)


def with_total(weights: Sequence[Node]) -> list[Node]:
    return [*weights, _combined(nodes.total, weights)]


def with_greatest(dialect: Dialect, shares: Sequence[Node]) -> list[Node]:
    return [*shares, _combined(dialect.greatest, shares)]


def _combined(combine: Callable[[list[Node]], Node], values: Sequence[Node]) -> Node:
    if len(values) <= _MAX_OPERANDS:
        return combine(list(values)) if len(values) > 1 else values[0]
    runs = (values[start : start + _MAX_OPERANDS] for start in range(0, len(values), _MAX_OPERANDS))
    return _combined(combine, [_combined(combine, run) for run in runs])


def probabilities(weights: Sequence[Node], output: Output, total: Node | None = None) -> list[Node]:
    if len(weights) == 1:
        return [nodes.binary(nodes.literal(1), "-", weights[0]), weights[0]]
    total = total or _combined(nodes.total, weights)
    return list(weights) if output is Output.MEAN else [nodes.divide(each, total) for each in weights]


def decided(dialect: Dialect, model: Model, shares: Sequence[Node], best: Node | None = None) -> Node:
    """The class that `Model.decide` gives; NULL where the probabilities are."""
    classes = model.classes
    if model.threshold is not None:
        tests = (nodes.binary(shares[1], operator, dialect.real(model.threshold)) for operator in ("<", ">="))
        return nodes.case(zip(tests, map(nodes.literal, classes), strict=True))
    best = best or _combined(dialect.greatest, shares)
    return nodes.case(
        (nodes.binary(share, ">=", best), nodes.literal(c)) for c, share in zip(classes, shares, strict=True)
    )


def exponential(margin: Node) -> Node:
    limits = [(">", MAX_MARGIN), ("<", -MAX_MARGIN)]
    clamps = [
        (nodes.binary(margin, operator, nodes.literal(limit)), nodes.literal(limit)) for operator, limit in limits
    ]
    return exp.Exp(this=nodes.case(clamps, margin))
