"""Spells the lines of a schema file that answer an open question, so that they can be pasted as they are."""

import re
from collections.abc import Iterator

from sqlrel.discovery.decisions import Ambiguity
from sqlrel.discovery.survey import Survey
from sqlrel.findings import setting
from sqlrel.schema.computed import stated_columns
from sqlrel.schema.file import LinkSettings
from sqlrel.schema.tables import Link, Schema

_MAX_SHOWN = 40  # characters of a value's shape


def put(table: str, **options: object) -> str:
    """The end of a sentence such as "If it is one, ..."."""
    sections, lines = zip(*(setting(table, name, value).split("\n", 1) for name, value in options.items()), strict=True)
    return f"put {' and '.join(lines)} under {sections[0]} in the schema file."


def shape_of(value: object) -> str:
    """How a value is spelled, without the value, as reports repeat open questions."""
    text = str(int(value)) if isinstance(value, float) and not value % 1 else str(value)
    if re.fullmatch(r"[\W_]*([\W_]?[0-9a-fA-F]){16,}[\W_]*", text) and not text.isdigit():
        text = re.sub(r"[^\W_]", "x", text)
    return re.sub(r"[^\W\d_]", "x", re.sub(r"\d", "9", text))[:_MAX_SHOWN]


def link_entry(schema: Schema, link: Link) -> LinkSettings:
    parent, (columns, where) = schema.table(link.to), stated_columns(schema.table(link.table), link)
    to_columns = None if link.to_columns == parent.key and not parent.versions else link.to_columns
    return LinkSettings(columns, link.to, to_columns, link.at_cutoff, where)


def open_questions(survey: Survey) -> Iterator[Ambiguity]:
    """Each with its advice. Listing a table's links stops all guesses at them, so the list holds its others too."""
    schema = survey.schema
    for question in survey.questions:
        if not question.links:
            yield Ambiguity(question.table, question.text)
            continue
        replaced = {question.about, *(each.columns for each in question.links if not each.where)}
        is_typed = any(each.where for each in question.links)
        others = [link_entry(schema, survey.unfolded.get(link, link)) for link in survey.links[question.table]]
        kept = [each for each in others if each.columns not in replaced or (is_typed and each.where)]
        entries = list(map(_as_written, (*question.links, *kept)))
        advice = put(question.table, **({"derived": question.derived} if question.derived else {}), links=entries)
        for entity in (each for each in map(schema.table, dict.fromkeys(e.to for e in kept)) if each.implied_by):
            advice += f" Also {put(entity.name, implied_by=entity.key[0])}"
        yield Ambiguity(question.table, f"{question.text}, {advice}")


def _as_written(entry: LinkSettings) -> dict[str, object]:
    def listed(names: tuple[str, ...] | None) -> object:
        return names[0] if names and not names[1:] else names

    written = {"columns": listed(entry.columns), "to": entry.to, "to_columns": listed(entry.to_columns)}
    return {
        name: each for name, each in {**written, "at_cutoff": entry.at_cutoff, "where": entry.where}.items() if each
    }
