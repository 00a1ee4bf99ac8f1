"""A model's findings, the guesses that it rests on, and what was kept from it."""

from collections import defaultdict
from dataclasses import dataclass, replace

from sqlrel.discovery.decisions import Decision, Discovery, Topic
from sqlrel.errors import warn
from sqlrel.findings import Finding, Severity
from sqlrel.report.scored_sample import ScoredSample
from sqlrel.schema.problem import Problem
from sqlrel.schema.tables import Kind, Schema

# What a kind of finding means to a reader who did not make the model. Other kinds are said by their severity.
_MEANINGS = {
    "near_copy": "One value nearly gives the answer away, so it may have been recorded after the outcome.",
    "no_cutoff": "Nothing stops it from reading records from after the outcome.",
    "no_horizon": "The outcomes that it learned from may overlap those that it was tested on, which would flatter it.",
    "dominant_column": "It rests on very few columns. They must be known at the time of prediction.",
    "undated_table": "Some tables have no dates, so it may have read records that were added later.",
    "undated_entity": "Some examples may date from before their subject existed, which would flatter it.",
    "rows_at_cutoff": "It cannot see some records that are dated at the very time of prediction.",
    "hidden_history": "It cannot see the history of the columns that the outcome comes from.",
    "null_time": "Some records have no date, so it cannot see them.",
    "incomparable_time": "Some data is left out, as its times cannot be compared with the others.",
    "unused_table": "Some tables are not linked to the rest, so it knows nothing of them.",
    "unused_file": "Some files were not read, so it knows nothing of them.",
    "left_out": "The search left out some combinations of tables and columns, so it may have missed a pattern there.",
    "identifiers": "Columns of identifiers or free text are left out.",
    "null_key": "Some records have no key.",
    "repeated_key": "Some records share a key that should be unique.",
    "dangling_link": "Some records refer to others that do not exist.",
    "no_signal": "It found no pattern that held on new examples.",
    "sampled_examples": "It learned from only some of the examples.",
    "unchecked": "No checks were stored with it, as it is from an early release.",
    "time_limit": "Learning was cut short, so a better model may be possible.",
    "foreign_columns": "Some columns that it was given are not in the database, and are not used.",
}
# A finding of these kinds leaves a doubt only in a model from an earlier release.
_SETTLED_MEANINGS = {
    "no_cutoff": "No time of prediction was named, so it does not use dated records.",
    "undated_table": "Some tables have no dates, so it does not count their records.",
}
_BY_SEVERITY = {
    Severity.LEAK: "It may read something that will not be known at the time of prediction.",
    Severity.QUESTION: "The data does not show whether something that it reads is known at the time of prediction.",
    Severity.HANDLED: "Something that could have told it the future was found, and kept from it.",
    Severity.WARNING: "A check gave a warning that its author should read.",
}


@dataclass(frozen=True)
class Caution:
    """Findings that mean the same to the reader."""

    meaning: str
    findings: list[Finding]

    @property
    def finding(self) -> Finding:
        return self.findings[0]


@dataclass(frozen=True)
class Cautions:
    doubts: list[Caution]  # on the scores; the most serious first
    others: list[Caution]
    guesses: list[str]
    unused_tables: list[str]
    unused_columns: list[str]


def find_cautions(sample: ScoredSample) -> Cautions:
    problem, db = sample.model.problem, sample.estimator.task.db
    findings = sample.model.findings
    for finding in findings:
        warn(finding)
    skipped = [name for name, entry in db.settings.tables.items() if entry.skip]
    unsaid = [] if any(found.kind == "no_cutoff" for found in findings) else _missing_cutoff(problem)
    cautions = _by_meaning([*findings, *unsaid])
    return Cautions(
        doubts=[each for each in cautions if each.finding.is_open],
        others=[each for each in cautions if not each.finding.is_open],
        guesses=_guesses(db.discovery, problem.schema),
        unused_tables=sorted({*db.schema.table_names, *db.schema.left_out, *skipped} - set(problem.schema.table_names)),
        unused_columns=_unused_columns(problem),
    )


def _by_meaning(findings: list[Finding]) -> list[Caution]:
    groups: defaultdict[tuple[Severity, str], list[Finding]] = defaultdict(list)
    for finding in sorted(findings, key=lambda each: list(Severity).index(each.severity)):
        meaning = None if finding.severity is Severity.HANDLED else _MEANINGS.get(finding.kind)
        meaning = meaning if finding.is_open else _SETTLED_MEANINGS.get(finding.kind, meaning)
        groups[finding.severity, meaning or _BY_SEVERITY[finding.severity]].append(finding)
    return [Caution(meaning, alike) for (_, meaning), alike in groups.items()]


def _missing_cutoff(problem: Problem) -> list[Finding]:
    """Said even where the cutoff was turned off on purpose, as the reader may not know that."""
    dated = [table.name for table in problem.schema.tables if table.time and table.name != problem.table]
    if problem.cutoff or not dated:
        return []
    evidence = f"The model has no cutoff, so it may read rows from after the outcome in {', '.join(dated)}."
    return [Finding("no_cutoff", Severity.QUESTION, evidence, advice="That is fine if the outcome has no time.")]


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
