"""What each class of a target such as `CASE WHEN ... THEN 'small' ELSE 'large' END` means, read from its branches."""

from collections.abc import Callable, Iterator, Sequence

from sqlglot import exp

from sqlrel.models.model import Label
from sqlrel.sql.nodes import Node

_Branch = tuple[str, str]  # when, and the class as text


def class_meanings(tree: Node, classes: Sequence[Label], say: Callable[[Node], str]) -> dict[Label, str]:
    """In the order of the branches, as each holds only where no earlier one does. Empty if a class has none."""
    meanings: dict[Label, str] = {}
    by_text = {_as_text(label): label for label in classes}
    for when, text in _branches(tree, say):
        if (label := by_text.get(text)) is not None:
            meanings[label] = f"{meanings[label]}; {when}" if label in meanings else when
    return meanings if len(meanings) == len(classes) else {}


def _branches(tree: Node, say: Callable[[Node], str]) -> Iterator[_Branch]:
    tree = tree.unnest()
    if isinstance(tree, exp.Case):
        tests = [(each.this, each.args["true"]) for each in tree.args["ifs"]]
        if tree.this:
            tests = [(exp.EQ(this=tree.this.copy(), expression=value.copy()), result) for value, result in tests]
        rest = tree.args.get("default")
    elif isinstance(tree, exp.If):
        tests, rest = [(tree.this, tree.args["true"])], tree.args.get("false")
    else:
        return
    ways = [(f"{'otherwise, ' * bool(i)}if {say(test)}", result) for i, (test, result) in enumerate(tests)]
    for when, result in [*ways, *([("otherwise", rest)] if rest else [])]:
        if isinstance(value := result.unnest(), exp.Literal | exp.Boolean | exp.Neg) and not value.find(exp.Column):
            yield when, _as_text(value.to_py())
        yield from ((f"{when}, and then {inner}", text) for inner, text in _branches(result, say))


def _as_text(label: object) -> str:
    """1, 1.0 and true are one class, whichever type the engine gave it."""
    return label if isinstance(label, str) else str(float(label))  # type: ignore[arg-type]
