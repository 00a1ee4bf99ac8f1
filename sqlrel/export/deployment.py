"""Puts a model to work in a database: which rows it scores there, and its views."""

import re
from dataclasses import replace

from sqlrel.errors import SqlrelError
from sqlrel.export.model_query import Scored
from sqlrel.export.queries import all_queries
from sqlrel.export.scored_rows import Cutoff, names_a_column
from sqlrel.export.scoring import Scorer
from sqlrel.export.targets import dialect_of, open_target
from sqlrel.export.verification import place_of, verify_sql
from sqlrel.export.views import create_views, name_views
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Table


def deploy_views(
    scorer: Scorer, place: object, prefix: str, schema: str | None, scored: Scored, verify: bool
) -> list[str]:
    """With no `place`, in the model's own database."""
    if place is None and (scorer.connected is None or (place := place_of(scorer.db)) is None):
        raise SqlrelError(
            "This model is not connected to a database that can hold views. Name one: create_views(URL or file)."
        )
    views = name_views(all_queries(scorer.model, dialect_of(place), scored), prefix, schema)
    if verify:
        verify_sql(scorer, place, scored)
    with open_target(place) as opened:
        create_views(opened, views)
    return [str(view) for view in views]


def find_scored(scorer: Scorer, name: str | None, cutoff: Cutoff | None) -> Scored:
    problem = scorer.model.problem
    if name is None:
        return Scored(problem.examples, cutoff)
    if not isinstance(name, str) or not name:
        raise SqlrelError(f"table must be the name of a table, not {name!r}.")
    if name.casefold() in map(str.casefold, problem.schema.table_names):
        return Scored(problem.schema.table(name), cutoff)
    found = scorer.db._find(name) if scorer.connected else None
    return Scored(found or _assumed_table(problem, name, cutoff), cutoff)


def _assumed_table(problem: Problem, name: str, cutoff: Cutoff | None) -> Table:
    """A table that is not at hand is taken to have the example table's columns, and one that `cutoff` names."""
    table = replace(problem.examples, name=name, namespace=name.rpartition(".")[0] or None)
    is_name = isinstance(cutoff, str) and cutoff != "now" and re.match(r"[^\W\d]", cutoff)
    if is_name and problem.cutoff and not names_a_column(table, cutoff):
        return replace(table, columns=(*table.columns, replace(table.column(problem.cutoff), name=str(cutoff))))
    return table
