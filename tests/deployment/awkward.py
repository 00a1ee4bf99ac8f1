"""The random worlds with awkward names, values and types, and random trees over random features."""

import dataclasses
import math
import random
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import duckdb
import numpy as np
import pyarrow as pa

from sqlrel.compute.examples import load_examples
from sqlrel.compute.values import compute_numbers
from sqlrel.engines.duckdb import Session
from sqlrel.language import paths
from sqlrel.language.terms import Holds, Test, aggregates_in
from sqlrel.models.model import Ensemble, Model, Output
from sqlrel.models.trees import LEAF, Tree
from sqlrel.schema.tables import Column, Type
from tests.worlds import DUCKDB_CONFIG, Features, make_world

SPELLINGS = {
    "t0": "order",
    "t1": "a \"b\" `c` 'd'",
    "t2": "${x} */ -- é",
    "x": "x\\y\n${x}",
    "word": "it's \"*/ --` {{ x }}%s",
    "at": "Select",
    "it's": 'it\'s \\ "q"\n*/ -- ${x} %s é😀\\',
    "NULL": "e",
}
LABELS = ("a", "A", "a ", "it's\\${x}😀")
NUMBER_TYPES = (pa.float64(), pa.float32(), pa.decimal128(9, 2))


@dataclass
class Case:
    model: Model
    tables: dict  # name: Arrow table
    values: np.ndarray  # what Python computes, feature by example; the examples' column "place" is their position


def respelled(value):
    if dataclasses.is_dataclass(value):
        return replace(
            value, **{field.name: respelled(getattr(value, field.name)) for field in dataclasses.fields(value)}
        )
    if isinstance(value, tuple | list):
        return type(value)(map(respelled, value))
    if isinstance(value, dict):
        return {respelled(key): respelled(each) for key, each in value.items()}
    return SPELLINGS.get(value, value) if type(value) is str else value


def make_case(seed, n_features, holds_nan, features=None):
    rng, world = random.Random(seed), make_world(seed)
    problem = world.problem
    if features is None:
        features = Features(problem, seed).draw(n_features)
    features = [each for feature in features for each in _numbers(problem, feature)]
    problem, features = respelled(problem), tuple(dict.fromkeys(respelled(features)))
    rows = {
        name: [_awkward(rng, row, holds_nan) for row in world.tables[name]] for name in world.problem.schema.table_names
    }
    world = replace(world, problem=problem, tables=respelled(rows))
    tables = {name: _retyped(rng, world.arrow(name)) for name in problem.schema.table_names}
    if not problem.examples.key:  # the rows of a result are found by a column that no feature reads
        tables[problem.table] = tables[problem.table].append_column("place", [range(len(world.examples))])
        table = replace(
            problem.examples, columns=(Column("place", Type.INTEGER, kind=paths.Kind.NONE), *problem.examples.columns)
        )
        problem = replace(problem, schema=problem.schema.with_table(table))
    long_histories = tuple({each.path for feature in features for each in aggregates_in(feature)}) if seed % 2 else ()
    values = python_values(problem, features, tables)
    classes, output = rng.choice(
        [((), Output.SUM), ((), Output.MEAN), ((False, True), Output.LOGISTIC), ((3, 7), Output.MEAN)]
        + [(LABELS, each) for each in (Output.MEAN, Output.SOFTMAX, Output.LOGISTIC)]
    )
    ensemble = random_ensemble(rng, features, values, len(classes) if len(classes) > 2 else 1, output, 3, 4)
    return Case(Model("ForestClassifier", problem, ensemble, classes, long_histories), tables, values)


def python_values(problem, features, tables):
    with duckdb.connect(config=DUCKDB_CONFIG) as connection:
        for name, rows in tables.items():
            connection.register(name, rows)
        examples = load_examples(Session(connection), problem, tables[problem.table])
        return compute_numbers(examples, (), features)


def _numbers(problem, feature):
    """A model holds a category as tests on it."""
    if not paths.is_category(problem, problem.table, feature):
        return [feature]
    return [Holds(Test(feature, "=", word)) for word in ("a", "A", "it's", "true")]


def _awkward(rng, row, holds_nan):
    def cell(value):
        if isinstance(value, float):
            return None if not (holds_nan or math.isfinite(value)) else 0.1 if value == 0.25 else value
        if isinstance(value, datetime) and value.hour == 23:
            return value + timedelta(hours=1, microseconds=-rng.randint(1, 2))
        return value

    return {name: cell(value) for name, value in row.items()}


def _retyped(rng, rows):
    if SPELLINGS["x"] not in rows.column_names:
        return rows
    kind, numbers = rng.choice(NUMBER_TYPES), rows[SPELLINGS["x"]]
    if pa.types.is_decimal(kind):
        numbers = pa.array(
            [None if v is None or not math.isfinite(v) else str(v) for v in numbers.to_pylist()], pa.string()
        )
    return rows.set_column(rows.column_names.index(SPELLINGS["x"]), SPELLINGS["x"], numbers.cast(kind))


def random_ensemble(rng, features, values, n_outputs, output, n_trees, depth, chain=False):
    """A threshold is one of the feature's own values wherever that is exact. A `chain` has one long branch."""

    def tree():
        nodes = [{"depth": 0}]
        for i, node in enumerate(nodes):
            node.update(feature=LEAF, threshold=0.0, left=0, missing_right=rng.random() < 0.5)
            if node["depth"] < depth and not (chain and i and i % 2 == node["depth"] % 2):
                chosen = rng.randrange(len(features))
                seen = rng.choice([*values[chosen][~np.isnan(values[chosen])]] or [0.0])
                threshold = seen if paths.is_exact(features[chosen]) else seen + 0.001 * rng.choice([-1, 1])
                node.update(feature=chosen, threshold=threshold, left=len(nodes))
                nodes += [{"depth": node["depth"] + 1}, {"depth": node["depth"] + 1}]
        arrays = {
            name: np.array([node[name] for node in nodes]) for name in ("feature", "threshold", "left", "missing_right")
        }
        leaves = np.array([[rng.random() for _ in range(n_outputs)] for _ in nodes])
        return Tree(**arrays, value=leaves, weight=np.ones(len(nodes)))

    base = tuple(0.0 if output is Output.MEAN else rng.uniform(-2, 0) for _ in range(n_outputs))
    return Ensemble(tuple(features), (0.0,) * len(features), tuple(tree() for _ in range(n_trees)), base, output)
