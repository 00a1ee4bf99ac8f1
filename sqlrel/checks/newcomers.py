"""Entities with no time of their own. As examples from before they existed, they would tell that they are to come."""

import numpy as np
from sqlglot import exp

from sqlrel.checks.children import read_children
from sqlrel.checks.context import AuditContext, Cutoffs
from sqlrel.engines.base import Session
from sqlrel.errors import warn
from sqlrel.findings import Finding, Severity, setting
from sqlrel.language.paths import step_name
from sqlrel.language.terms import Step
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Link, Table

_BY_LUCK, _NEWCOMERS = 0.01, 0.1
_ACTIVE = 0.9  # the share that must have some row, as those with none would never be scored


def newcomers_filter(session: Session, problem: Problem) -> str | None:
    """A filter for having an earlier row, if the table seems to gain its rows with their first activity."""
    entity, schema = problem.entities, problem.stored_schema
    context = AuditContext(session, schema, set(), Cutoffs(is_calendar=problem.has_calendar))
    links = [link for link in schema.links if link.to == entity.name and context.time_of(schema.table(link.table))]
    said, fix = f"Table {entity.name!r} has no time", setting(entity.name, "time", False)
    if not _has_newcomers(context, entity, links):
        evidence = f"{said}, so each of its rows is an example at every cutoff."
        otherwise = "; or give it a time, or time = false" * (not entity.implied_by)
        advice = f'If some were added later, say who counts, as with --where "count(TABLE.*) > 0"{otherwise}.'
        warn(Finding("undated_entity", Severity.WARNING, evidence, advice=advice))
        return None
    rows = (
        exp.Column(this=exp.Star(), table=exp.to_identifier(step_name(schema, Step(each, False)))) for each in links
    )
    where = exp.or_(*(exp.Count(this=each) > 0 for each in rows)).sql("duckdb", normalize_functions="lower")
    evidence = f"{said}, and many of its rows first show up late. Only those with an earlier row count: {where}."
    warn(Finding("undated_entity", Severity.HANDLED, evidence, advice="If all were there from the start", fix=fix))
    return where


def _has_newcomers(context: AuditContext, entity: Table, links: list[Link]) -> bool:
    """Whether many have all their rows too late in the data for that to be luck."""
    found = [each for link in links if (each := read_children(context, entity, (link,)))]
    if not found:
        return False
    n = min(each.n_parents for each in found)
    first = np.fmin.reduce([each.of_first(each.time)[:n] for each in found])
    n_rows = sum(np.bincount(each.parent, minlength=n)[:n] for each in found)
    start, end = np.quantile(np.concatenate([each.time for each in found]), [0.01, 0.99])
    is_active = np.isfinite(first)
    if is_active.mean() < _ACTIVE or start == end:
        return False
    chances = ((end - first) / (end - start)).clip(0, 1) ** n_rows
    return bool(np.mean(chances[is_active] < _BY_LUCK) >= _NEWCOMERS)
