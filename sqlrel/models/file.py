"""The model file: JSON with a format version, holding no rows, credentials or SQL that loading would run."""

import dataclasses
import json
import re
from collections.abc import Iterable

import numpy as np

from sqlrel.errors import SqlrelError
from sqlrel.files import PathLike, read_text, write_text
from sqlrel.files.kinds import FileKind
from sqlrel.language.terms import Holds, Test, Value, Weight, WeightTable, walk
from sqlrel.language.validity import check_feature
from sqlrel.models.codec import Shared, decode, encode
from sqlrel.models.column_names import feature_names
from sqlrel.models.migrations import migrated, take_edition
from sqlrel.models.model import Model, Output
from sqlrel.models.start import Start
from sqlrel.models.training import Training
from sqlrel.models.trees import LEAF, Tree
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Link

FORMAT_VERSION = 4


def write_model(model: Model, path: PathLike) -> None:
    document = {
        "format_version": FORMAT_VERSION,
        **encode(
            dataclasses.replace(model, training=None), {Link: model.problem.schema.links, Problem: [model.problem]}
        ),
    }
    document["problem"], document["names"] = encode(model.problem, {}), feature_names(model)
    if model.training:
        document["training"] = encode(_of_own_features(model, model.training), _shared_with_training(model))
    write_text(path, json.dumps(document, allow_nan=False, separators=(",", ":")) + "\n", FileKind.MODEL)


def _shared_with_training(model: Model) -> Shared:
    """Its record names features again, and a table of weights may be long."""
    return {Link: model.problem.schema.links, WeightTable: _weight_tables(model.ensemble.features)}


def _weight_tables(values: Iterable[Value]) -> list[WeightTable]:
    return [term.table for value in values for term in walk(value) if isinstance(term, Weight)]


def _of_own_features(model: Model, training: Training) -> Training:
    """A model that is made from another, as a summary is, may lack some of that one's tables."""
    own = set(_weight_tables(model.ensemble.features))
    kept = (each for each in training.distributions if own.issuperset(_weight_tables([each.value])))
    return dataclasses.replace(training, distributions=tuple(kept))


def read_model(path: PathLike) -> Model:
    text = read_text(path, "model file")
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SqlrelError(
            f"{path} is not a model file, or is cut short ({error}). Give the file that `sqlrel learn --out` wrote."
        ) from None
    version = document.pop("format_version", None) if isinstance(document, dict) else None
    if type(version) is not int or version < 1:
        raise SqlrelError(f"{path} is not a model file: it has no valid format_version. Make one with `sqlrel learn`.")
    if version > FORMAT_VERSION:
        raise SqlrelError(
            f"{path} has format_version {version}, but this sqlrel reads up to {FORMAT_VERSION}. Upgrade sqlrel."
        )
    try:
        names = document.pop("names", None)
        edition = take_edition(document) if names is None else None
        problem = decode(Problem, document.get("problem"), {})
        first = {**document, "problem": 0, "training": None}
        model = decode(Model, first, {Link: problem.schema.links, Problem: [problem]})
        if (training := document.get("training")) is not None:
            model = dataclasses.replace(model, training=decode(Training, training, _shared_with_training(model)))
        _check(model)
        return migrated(model, edition) if edition else _named(model, decode(tuple[str, ...], names, {}))
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise damaged(path, str(error)) from None


def _named(model: Model, names: tuple[str, ...]) -> Model:
    if len(names) != len(model.ensemble.features) or not all(re.fullmatch(r"[\w ]+", name) for name in names):
        raise ValueError("it lacks a plain name for each feature")
    return dataclasses.replace(model, stored_names=dict(zip(model.ensemble.features, names, strict=True)))


def damaged(path: PathLike, fault: str) -> SqlrelError:
    return SqlrelError(f"The model file {path} is damaged: {fault.rstrip('.?')}. Restore it, or learn the model again.")


def _check(model: Model) -> None:
    problem, ensemble = model.problem, model.ensemble
    for table in problem.schema.tables:
        table.spelled(filter(None, (*table.key, table.time, *table.symmetric)))
    problem.examples.spelled(filter(None, (problem.cutoff, *problem.outcome)))
    question = problem.question
    if (question.computes_label or question.entity) and not (question.horizon and problem.cutoff):
        raise ValueError("its question has no horizon")
    if question.entity and [link.to for link in problem.schema.links_from(problem.table)] != [question.entity]:
        raise ValueError("its examples have no entity")
    for link in problem.schema.links:
        problem.schema.table(link.table).spelled(link.columns)
        problem.schema.table(link.to).spelled(link.to_columns)
        if not 0 < len(link.columns) == len(link.to_columns):
            raise ValueError(f"the two sides of the link {link} do not match")
    for feature in () if model.ranking else ensemble.features:  # those of pairs are checked on opening
        check_feature(problem, feature)
    n_outputs = len(model.classes) if len(model.classes) > 2 else 1
    if len(ensemble.base) != n_outputs or len(ensemble.importances) != len(ensemble.features):
        raise ValueError("its classes, features and scores do not match")
    if (
        len(model.classes) == 1
        or len(set(map(type, model.classes))) > 1
        or len(set(model.classes)) < len(model.classes)
    ):
        raise ValueError("its classes are not two or more different values of one type")
    if model.threshold is not None and not (len(model.classes) == 2 and 0 <= model.threshold <= 1):
        raise ValueError("its threshold is not a probability of one of two classes")
    if ensemble.output is Output.MEAN and not ensemble.trees:
        raise ValueError("it has no trees")
    if not all(_is_sound(tree, len(ensemble.features), n_outputs) for tree in ensemble.trees):
        raise ValueError("a tree's nodes do not fit together")
    _check_readouts(model)
    if ensemble.start:
        _check_start(model, ensemble.start)
    if model.training:
        _check_training(model, model.training)


def _check_readouts(model: Model) -> None:
    ensemble, spread, hazard = model.ensemble, model.ensemble.range, model.ensemble.hazard
    if spread:
        shares, trees = [each.share for each in spread.quantiles], (t for each in spread.tails for t in each.trees)
        is_rising = bool(shares) and (np.diff([0, *shares, 1]) > 0).all() and spread.stretch > 0
        if model.classes or hazard or ensemble.output is not Output.SUM or not is_rising:
            raise ValueError("its range is not some rising quantiles of a number")
        if not all(_is_sound(tree, len(ensemble.features), 1) for tree in trees):
            raise ValueError("a tree's nodes do not fit together")
    if hazard:
        is_rising = (np.diff(hazard.waits) > 0).all() and (np.diff(hazard.cumulative) >= 0).all()
        if (
            model.classes
            or ensemble.output is not Output.EXP
            or not (is_rising and 1 < len(hazard.waits) == len(hazard.cumulative))
        ):
            raise ValueError("its hazard does not rise with the wait")


def _check_start(model: Model, start: Start) -> None:
    ensemble = model.ensemble
    if ensemble.output is Output.MEAN:
        raise ValueError("a mean of trees has no start")
    if {len(term.slopes) for term in start.terms} != {len(ensemble.base)}:
        raise ValueError("its start needs terms, each with a slope for every score")
    if not all(0 <= i < len(ensemble.features) for i in (*start.features, *start.divided)):
        raise ValueError("its start reads a feature that it does not have")
    if any(term.low is not None and term.high is not None and term.low > term.high for term in start.terms):
        raise ValueError("a term of its start has a low limit above the high one")
    if start.factor and (model.classes or ensemble.output not in (Output.SUM, Output.EXP)):
        raise ValueError("only a number can be a multiple of its start")
    if start.factor and start.factor.floor <= 0:
        raise ValueError("its start has no floor above 0")


def _check_training(model: Model, training: Training) -> None:
    problem = model.problem
    kind = type(None) if not problem.cutoff else str if problem.has_calendar else float
    if set(map(type, training.cutoffs or [None])) != {kind} or len(training.usual) != max(len(model.classes), 1):
        raise ValueError("its training does not fit its task")
    problem.examples.spelled(training.withheld)
    for each in training.distributions:
        check_feature(problem, Holds(Test(each.value, "missing")) if each.is_category else each.value)


def _is_sound(tree: Tree, n_features: int, n_outputs: int) -> bool:
    n = len(tree.feature)
    shapes = {field.name: getattr(tree, field.name).shape for field in dataclasses.fields(tree)}
    if not n or shapes != {**dict.fromkeys(shapes, (n,)), "value": (n, n_outputs)}:
        return False
    if (tree.feature.dtype.kind, tree.left.dtype.kind, tree.missing_right.dtype.kind) != ("i", "i", "b"):
        return False
    inner = np.flatnonzero(tree.feature != LEAF)
    children = np.sort(np.concatenate([tree.left[inner], tree.left[inner] + 1]))
    in_range = (tree.feature >= LEAF) & (tree.feature < n_features)
    return bool(in_range.all() and (tree.left[inner] > inner).all() and np.array_equal(children, np.arange(1, n)))
