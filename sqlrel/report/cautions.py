"""A model's findings, the guesses that it rests on, and what was kept from it."""

from dataclasses import dataclass, replace
from warnings import catch_warnings

import numpy as np

from sqlrel.audit.run import audit_task
from sqlrel.discovery.decisions import Decision, Discovery, Topic
from sqlrel.errors import SqlrelError, SqlrelWarning, warn
from sqlrel.estimators.boosted_trees import BoostedTreesClassifier
from sqlrel.estimators.fit_context import FitContext, opened
from sqlrel.findings import Finding, Severity, collecting
from sqlrel.learners.labels import Labels
from sqlrel.report.study import Study
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind, Schema
from sqlrel.task import inputs
from sqlrel.task.definition import warn_of_doubtful_rows
from sqlrel.task.frames import input_columns
from sqlrel.wording.voice import FIRST_WORDING


@dataclass(frozen=True)
class Cautions:
    leaks: list[str]
    handled: list[str]
    warnings: list[str]
    guesses: list[str]
    unused_tables: list[str]
    unused_columns: list[str]


def find_cautions(study: Study) -> Cautions:
    problem, db = study.model.problem, study.estimator.task.db
    findings = study.model.findings if study.model.wording > FIRST_WORDING else _check_again(study)
    for finding in findings:
        warn(finding)
    skipped = [name for name, entry in db._settings.tables.items() if entry.skip]
    unsaid = [] if any(found.kind == "no_cutoff" for found in findings) else _missing_cutoff(problem)
    return Cautions(
        leaks=[*(str(found) for found in findings if found.is_open), *unsaid],
        handled=[str(found) for found in findings if found.severity is Severity.HANDLED],
        warnings=[str(found) for found in findings if found.severity is Severity.WARNING],
        guesses=_guesses(db._discovery, problem.schema),
        unused_tables=sorted({*db.schema.table_names, *db.schema.left_out, *skipped} - set(problem.schema.table_names)),
        unused_columns=_unused_columns(problem),
    )


def _check_again(study: Study) -> tuple[Finding, ...]:
    """For a model from before findings were stored. It stays as it is, so what the audit would hide is a leak."""
    problem, db, reads = study.model.problem, study.estimator.task.db, study.estimator._reads
    with collecting() as found, catch_warnings(action="ignore", category=SqlrelWarning):
        warn_of_doubtful_rows(db, problem)
        _check_search(study)
    try:
        with db._engine.session() as session:
            audited = audit_task(session, problem, db._settings)[1]
    except SqlrelError as error:
        audited = [Finding("refusal", Severity.LEAK, str(error))]
    read = {f"{table}.{name}" for table, name in (*reads.stored, *((problem.table, own) for own in reads.own))}
    for finding in audited:
        if finding.severity is not Severity.HANDLED:
            found.append(finding)
        elif finding.columns[0] in read:
            evidence = f"The model reads {finding.columns[0]}, which may leak; `sqlrel inspect` says why."
            found.append(Finding(finding.kind, Severity.LEAK, evidence, finding.columns, "Learn the model again."))
    return tuple(found)


def _missing_cutoff(problem: Problem) -> list[str]:
    """Said even where the cutoff was turned off on purpose, as the reader may not know that."""
    dated = [table.name for table in problem.schema.tables if table.time and table.name != problem.table]
    if problem.cutoff or not dated:
        return []
    return [f"The model has no cutoff, so it may read rows from after the outcome in {', '.join(dated)}."]


def _check_search(study: Study) -> None:
    """A fit up to where its search would start."""
    estimator, truth = study.estimator, study.truth
    targets = truth[:, 1:] if len(study.model.classes) == 2 else truth
    searcher = BoostedTreesClassifier(estimator.task) if study.is_summary else estimator  # as a summary's own fit does
    with opened(estimator.task, inputs.read_x(study.X, input_columns(estimator.task._problem))) as examples:
        labels = Labels(targets, np.ones(len(targets)), examples.cutoff_order())
        fit = FitContext(
            examples, replace(searcher._search_options(), backend="auto"), labels, np.random.default_rng(0)
        )
        fit.warn_of_leaks_among(study.model.ensemble.features)


def _guesses(discovery: Discovery, schema: Schema) -> list[str]:
    """Those that the model rests on: it may have been fitted with a schema file that the report was not given."""
    kept = tuple(found for found in discovery.decisions if _is_followed(found, discovery.schema, schema))
    view_links = tuple(link for link in discovery.view_links if link in schema.links)
    return replace(discovery, decisions=kept, view_links=view_links).guesses(set(schema.table_names))


def _is_followed(found: Decision, guessed: Schema, schema: Schema) -> bool:
    if found.table not in schema.table_names:
        return False
    table = schema.table(found.table)
    match found.topic:
        case Topic.KEY:
            return table.key == found.columns
        case Topic.TIME:
            return (table.time,) == found.columns
        case Topic.LINK:
            links = (Decision.of_link(link, True, found.evidence) for link in schema.links)
            return found in links
    kind = guessed.table(found.table).column(found.columns[0]).kind
    return any(column.name in found.columns and column.kind is kind for column in table.columns)


def _unused_columns(problem: Problem) -> list[str]:
    """Those that no feature may read, apart from keys, links and the outcome."""
    schema = problem.schema
    expected = {(problem.table, name) for name in problem.outcome}
    expected |= {(table.name, name) for table in schema.tables for name in table.key}
    expected |= {(link.table, name) for link in schema.links for name in link.columns}
    expected |= {(link.to, name) for link in schema.links for name in link.to_columns}
    return [
        f"{table.name}.{column.name}"
        for table in problem.stored_schema.tables
        for column in table.columns
        if column.kind is Kind.NONE and (table.name, column.name) not in expected
    ]
