"""Reads a model and chooses the rows to score, without the libraries that take seconds to import."""

import re
from collections.abc import Callable
from dataclasses import replace

from sqlrel.errors import SqlrelError
from sqlrel.export.model_query import Scored, usual_rows
from sqlrel.export.scored_rows import Cutoff, names_a_column, usual_cutoff
from sqlrel.files import PathLike
from sqlrel.models.file import damaged, read_model
from sqlrel.models.model import Model, Output
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Table
from sqlrel.sql.labels.questions import check_question
from sqlrel.sql.labels.user_features import user_features
from sqlrel.sql.ranking.validity import check_ranker, check_ranking


def open_model(path: PathLike) -> Model:
    """A model that makes sense as a whole, beyond what its file's format checks."""
    model = read_model(path)
    kind, output = model.estimator, model.ensemble.output
    if kind.endswith("Classifier"):
        if not model.classes or output in (Output.SUM, Output.EXP):
            raise damaged(path, "its classifier gives no probabilities")
    elif kind.endswith("Regressor"):
        if model.classes or output not in (Output.SUM, Output.MEAN, Output.EXP):
            raise damaged(path, "its regressor gives probabilities")
    elif kind.endswith("Survival"):
        if not model.ensemble.hazard:
            raise damaged(path, "it has no hazard")
    elif kind.endswith("Ranker"):
        if not model.ranking or model.classes or output is not Output.LOGISTIC or model.ensemble.start:
            raise damaged(path, "its ranker gives no lists")
    elif kind != "FeatureLearner":
        raise unknown_kind(path, model)
    try:
        check_question(model.problem)
        user_features(model.problem)
        check_ranking(model.problem)
        if model.ranking:
            check_ranker(model)
    except (SqlrelError, ValueError) as error:
        raise damaged(path, str(error)) from None
    return model


def unknown_kind(path: PathLike, model: Model) -> SqlrelError:
    return SqlrelError(f"{path} holds a kind of {model.estimator} that this sqlrel does not know. Upgrade sqlrel.")


def find_scored(
    problem: Problem, name: str | None, cutoff: Cutoff | None, find: Callable[[str], Table | None] | None = None
) -> Scored:
    """`find` looks a table up in a database, if one is at hand."""
    if name is None:
        return usual_rows(problem, cutoff)
    if not isinstance(name, str) or not name:
        raise SqlrelError(f"table must be the name of a table, not {name!r}.")
    if name.casefold() in map(str.casefold, problem.stored_schema.table_names):
        table = problem.stored_schema.table(name)
    else:
        table = (find(name) if find else None) or _assumed_table(problem, name, cutoff)
    table = problem.as_scored(table)
    return Scored(table, usual_cutoff(problem, table, cutoff))


def _assumed_table(problem: Problem, name: str, cutoff: Cutoff | None) -> Table:
    """A table that is not at hand is taken to have the example table's columns, and one that `cutoff` names."""
    table = replace(problem.candidates, name=name, namespace=name.rpartition(".")[0] or None, implied_by=())
    is_name = isinstance(cutoff, str) and cutoff != "now" and re.match(r"[^\W\d]", cutoff)
    if is_name and problem.cutoff and not names_a_column(table, cutoff):
        return replace(
            table, columns=(*table.columns, replace(problem.examples.column(problem.cutoff), name=str(cutoff)))
        )
    return table
