"""Lays the schema out from the examples' table, with the importance that flows along each link."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from sqlrel.language.terms import Aggregate, Earlier, Path, Step, Term, UserFeature, children, walk
from sqlrel.markup import visible
from sqlrel.models.model import Model
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Link
from sqlrel.sql.labels.questions import target_of
from sqlrel.sql.labels.user_features import definition_of
from sqlrel.wording.matches import step_label

_MAX_TABLES = 16
_FILLED_UP_TO = 9  # with tables that the model does not use
BOX_WIDTH, BOX_HEIGHT = 132, 50
_GAP, _LEVEL_GAP, _MARGIN = 14, 44, 4
_MAX_NAME = 16
_N_PATHS = 6
_PARALLEL = (0.0, 0.25, -0.25)  # how far from the middle of a box's side the links between two tables start

_Point = tuple[float, float]  # along the levels, and across them


@dataclass(frozen=True)
class Box:
    name: str
    x: float
    y: float
    level: int  # how many links lie between the examples and it
    share: float  # of the importance, in features that read this table

    @property
    def short_name(self) -> str:
        name, half = visible(self.name), _MAX_NAME // 2
        return name if len(name) <= _MAX_NAME else f"{name[: half - 1]}…{name[-half:]}"


@dataclass(frozen=True)
class Line:
    link: Link
    curve: str  # an SVG path
    share: float

    @property
    def is_match(self) -> bool:
        return not self.link.columns

    @property
    def title(self) -> str:
        return f"Rows of {self.link.table} that are matched by their values" if self.is_match else str(self.link)


@dataclass(frozen=True)
class SchemaMap:
    boxes: list[Box]  # the examples' table first, and each before those that it leads to
    lines: list[Line]
    width: float
    height: float
    undrawn: list[str]
    paths: list[tuple[tuple[str, ...], float]]  # the tables along the main paths, and their features' importance


def map_schema(model: Model) -> SchemaMap:
    problem, ensemble = model.problem, model.ensemble
    schema, root = problem.stored_schema, problem.entities.name
    by_link: dict[Link, float] = defaultdict(float)
    by_table: dict[str, float] = defaultdict(float)
    by_path: dict[tuple[str, ...], float] = defaultdict(float)
    for feature, importance in zip(ensemble.features, ensemble.importances, strict=True):
        behind = [path for term in walk(feature) for path in paths_behind(problem, term)]
        steps = [*(term for term in walk(feature) if isinstance(term, Step)), *chain(*behind)]
        path = max([longest_path(feature), *behind], key=len)
        # Generated examples are no table that the reader knows, so their paths start at the entities.
        onward = path[1:] if problem.question.entity and path and not path[0].is_match else path
        by_path[root, *map(step_label, onward)] += importance
        for link in {Link(step.target, (), root, ()) if step.is_match else step.link for step in steps}:
            by_link[link] += importance
        for table in {step.target for step in steps}:
            by_table[table] += importance
    links = [*schema.links, *sorted((link for link in by_link if not link.columns), key=lambda link: link.table)]
    places = _places(root, _spanning_tree(links, root, by_link))
    # Levels run down or across, whichever is narrower, for the sake of phones.
    down = max(lane for _, lane in places.values()) <= max(level for level, _ in places.values()) + 1
    boxes, lines = _drawing(links, places, down, by_link, by_table)
    main = sorted(by_path.items(), key=lambda item: -item[1])[:_N_PATHS]
    return SchemaMap(
        list(boxes.values()),
        lines,
        max(box.x for box in boxes.values()) + BOX_WIDTH + _LEVEL_GAP * (0.1 if down else 1),
        max(box.y for box in boxes.values()) + BOX_HEIGHT + _LEVEL_GAP,
        [name for name in schema.table_names if name not in boxes],
        [(tables, share) for tables, share in main if share >= 0.005],
    )


def paths_behind(problem: Problem, term: Term) -> list[Path]:
    """From the example to the rows that a term reads by the user's SQL: an earlier outcome, or their own feature."""
    start: Path = (Step(problem.entity_link, True),) if problem.entity_link else ()
    if isinstance(term, Earlier):
        read, start = target_of(problem), (*term.via, Step(term.via[-1].link, False)) if term.via else start
    elif isinstance(term, UserFeature):
        read = definition_of(problem, term.name)
    else:
        return []
    return [(*start, *path) for path in [*(each.path for each in read.summaries), *(each.via for each in read.fields)]]


def longest_path(term: Term) -> Path:
    """Of those that a term reads along. A nested value's path goes on from the row that has it."""
    if isinstance(term, Aggregate):
        inner = [(position, test.value) for position, test in term.conditions]
        inner += [term.measure] if term.measure else []
        return max([term.path, *(term.path[: position + 1] + longest_path(part) for position, part in inner)], key=len)
    lookups = tuple(child for child in children(term) if isinstance(child, Step))
    return lookups or max(map(longest_path, children(term)), key=len, default=())


def _drawing(
    links: Sequence[Link],
    places: dict[str, tuple[int, float]],
    down: bool,
    by_link: dict[Link, float],
    by_table: dict[str, float],
) -> tuple[dict[str, Box], list[Line]]:
    depth, breadth = (BOX_HEIGHT, BOX_WIDTH) if down else (BOX_WIDTH, BOX_HEIGHT)
    corners = {
        name: (_MARGIN + level * (depth + _LEVEL_GAP), _MARGIN + lane * (breadth + _GAP))
        for name, (level, lane) in places.items()
    }
    lines, parallel = [], Counter[frozenset[str]]()
    for link in sorted(links, key=lambda link: -by_link[link]):
        ends = frozenset((link.table, link.to))
        if ends <= corners.keys() and parallel[ends] < len(_PARALLEL):
            points = _curve(corners[link.table], corners[link.to], depth, breadth, _PARALLEL[parallel[ends]])
            spelled = [f"{b:g},{a:g}" if down else f"{a:g},{b:g}" for a, b in points]
            lines.append(Line(link, "M{} C{} {} {}".format(*spelled), by_link[link]))
            parallel[ends] += 1
    boxes = {
        name: Box(name, b if down else a, a if down else b, places[name][0], min(by_table[name], 1))
        for name, (a, b) in corners.items()
    }
    return boxes, lines[::-1]  # the heaviest on top


def _spanning_tree(links: Sequence[Link], root: str, by_link: dict[Link, float]) -> dict[str, list[str]]:
    """Each drawn table's children. The tables that matter are chosen first, then the nearest."""
    steps = [Step(link, up) for link in links for up in (True, False)]
    ends = [(step.source, step.target, by_link[step.link]) for step in steps]
    chosen = {root: 0}
    while len(chosen) < _MAX_TABLES and (onward := [end for end in ends if end[0] in chosen and end[1] not in chosen]):
        near, far, share = min(onward, key=lambda end: (-end[2], chosen[end[0]]))
        if not share and len(chosen) >= _FILLED_UP_TO:
            break
        chosen[far] = chosen[near] + 1
    # Breadth first, so that no link spans two levels and runs behind a box.
    children: dict[str, list[str]] = {root: []}
    waiting = [root]
    for table in waiting:
        for near, far, _ in sorted(ends, key=lambda end: -end[2]):
            if near == table and far in chosen and far not in children:
                children[table].append(far)
                children[far] = []
                waiting.append(far)
    return children


def _places(root: str, children: dict[str, list[str]]) -> dict[str, tuple[int, float]]:
    """Levels and lanes: each leaf has a lane of its own, and a parent is midway between its children."""
    places: dict[str, tuple[int, float]] = {}
    leaves = iter(range(len(children)))

    def place(table: str, level: int) -> float:
        places[table] = level, 0  # before its children, which keeps the order of an outline
        lanes = [place(child, level + 1) for child in children[table]] or [next(leaves)]
        places[table] = level, (lanes[0] + lanes[-1]) / 2
        return places[table][1]

    place(root, 0)
    return places


def _curve(one: _Point, other: _Point, depth: float, breadth: float, offset: float) -> list[_Point]:
    """A Bézier curve between the boxes with these corners. Within a level it bulges into the gap beyond."""
    near, far = sorted([one, other])
    start, first = near[0] + depth, near[1] + breadth * (0.5 + offset)
    if far[0] > near[0]:
        end, bend, last = far[0], start + _LEVEL_GAP / 2, far[1] + breadth * (0.5 + offset)
    else:  # nested, so that two do not cross
        end, bend, last = start, start + _LEVEL_GAP * (0.9 - 1.6 * offset), far[1] + breadth * (0.5 - offset)
    if near == far:
        first, last = first - 9, first + 9
    return [(start, first), (bend, first), (bend, last), (end, last)]
