"""A query that is too long for one view, as several: some of its steps become views that the rest read."""

from collections.abc import Callable
from hashlib import sha256
from typing import NamedTuple

from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.export.queries import Query
from sqlrel.sql import nodes
from sqlrel.sql.printing import comment, printed

PART = r"_part_[0-9a-f]{8}"  # follows the name of the view that reads it
_WRAPPING = 2000  # bytes for the statement around a query
_LAST = ""  # stands for the query's own SELECT among its steps


class Layer(NamedTuple):
    name: str
    text: str


def stacked(query: Query, name: str, refer: Callable[[str], exp.Table]) -> list[Layer]:
    """The parts, if it needs any, and then the view of that name. `refer` gives what to read a part as.

    A part is named after its text, so an earlier model's view keeps its own parts until it is replaced.
    """
    dialect, text = query.dialect, query.text
    if len(text.encode()) + _WRAPPING <= dialect.max_view_bytes:
        return [Layer(name, text)]
    header, steps = "".join(f"{comment(line)}\n" for line in query.header), _Steps(query)
    most, layers = dialect.max_view_bytes - _WRAPPING - len(header.encode()), []
    for step in list(steps.by_name):
        while steps.size_with_inputs(step) > most:
            if not (inputs := [each for each in steps.inputs(step) if each not in steps.moved]):
                raise SqlrelError(
                    f"The step {step or query.role!r} of this model is {steps.sizes[step]:,} bytes of SQL, and a view "
                    f"in {dialect.title} may have {dialect.max_view_bytes:,}. Learn fewer features or smaller trees."
                )
            largest = max(inputs, key=steps.size_with_inputs)
            part = steps.text(largest)
            layers.append(Layer(f"{name}_part_{sha256(part.encode()).hexdigest()[:8]}", part))
            steps.move(largest, refer(layers[-1].name))
    return [*layers, Layer(name, header + steps.text(_LAST))]


class _Steps:
    def __init__(self, query: Query) -> None:
        self.dialect, self.moved = query.dialect, set[str]()
        self.by_name: dict[str, exp.Expr] = {step.alias: step for step in query.tree.ctes}
        self.by_name[_LAST] = exp.Select(**{**query.tree.args, "with_": None})
        self.sizes = {name: self._size(step) for name, step in self.by_name.items()}
        self.reads = {
            name: {table.name for table in step.find_all(exp.Table) if not table.db} & set(self.by_name) - {_LAST}
            for name, step in self.by_name.items()
        }

    def _size(self, step: exp.Expr) -> int:
        return len(printed(self.dialect, step).encode()) + len(",\n")

    def inputs(self, name: str) -> list[str]:
        """The steps that it reads, directly or not, in their order. A step reads only earlier ones."""
        found = set(self.reads[name])
        for each in reversed(self.by_name):
            found |= self.reads[each] if each in found else set()
        return [each for each in self.by_name if each in found]

    def size_with_inputs(self, name: str) -> int:
        return sum(self.sizes[each] for each in (*self.inputs(name), name))

    def text(self, name: str) -> str:
        last = self.by_name[name] if name == _LAST else nodes.everything(nodes.relation(name))
        steps = [self.by_name[each] for each in (*self.inputs(name), name) if each != _LAST]
        query = exp.Select(**{**last.args, "with_": exp.With(expressions=steps) if steps else None})
        return printed(self.dialect, self.dialect.arranged(query))

    def move(self, name: str, view: exp.Table) -> None:
        self.by_name[name] = exp.CTE(**{**self.by_name[name].args, "this": nodes.everything(view)})
        self.sizes[name], self.reads[name] = self._size(self.by_name[name]), set()
        self.moved.add(name)
