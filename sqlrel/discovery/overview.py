"""The tables and links that `sqlrel inspect` shows, as plain data and as a Mermaid diagram."""

from collections import defaultdict
from typing import Any

from sqlrel.discovery.decisions import Decision, Discovery, Topic, referenced
from sqlrel.discovery.profile import Profiler
from sqlrel.discovery.survey import is_view
from sqlrel.discovery.unused import unused_columns
from sqlrel.engines.base import Session
from sqlrel.schema.tables import Link, Table


def overview(session: Session, discovery: Discovery) -> dict[str, Any]:
    schema, profile = discovery.schema, Profiler(session)
    found: dict[tuple[str, Topic], dict[tuple[str, ...], Decision]] = defaultdict(dict)
    for decision in discovery.decisions:
        found[decision.table, decision.topic][decision.columns] = decision
    links = {(each.table, each.columns, each.value): each for each in discovery.decisions if each.topic is Topic.LINK}
    tables = [
        {
            "name": table.name,
            "is_view": is_view(table),
            "rows": None if is_view(table) or table.implied_by else profile.n_rows(table),  # a view may be slow to run
            "key": _only(found[table.name, Topic.KEY]),
            "time": _only(found[table.name, Topic.TIME]),
            "columns": _columns(table, found[table.name, Topic.KIND]),
        }
        for table in schema.tables
    ]
    return {
        "tables": tables,
        "links": [_link(link, links[link.table, link.columns, referenced(link)]) for link in schema.links],
        "unused": [each._asdict() for each in unused_columns(session, discovery)],
        "ambiguities": [{"table": each.table, "message": each.message} for each in discovery.ambiguities],
        "mermaid": mermaid(discovery),
    }


def _basis(decision: Decision) -> dict[str, str]:
    return {"status": "guessed" if decision.guessed else "declared", "evidence": decision.evidence}


def _only(decisions: dict[tuple[str, ...], Decision]) -> dict[str, Any] | None:
    return next(({"columns": list(columns), **_basis(decision)} for columns, decision in decisions.items()), None)


def _columns(table: Table, kinds: dict[tuple[str, ...], Decision]) -> list[dict[str, str]]:
    return [
        {"name": name, "type": table.column(name).type.value, "kind": decision.value, **_basis(decision)}
        for (name,), decision in kinds.items()
    ]


def _link(link: Link, decision: Decision) -> dict[str, Any]:
    ends = {"table": link.table, "columns": list(link.columns), "to": link.to, "to_columns": list(link.to_columns)}
    return {**ends, "at_cutoff": link.at_cutoff, **_basis(decision)}


def mermaid(discovery: Discovery) -> str:
    """A box per table, and an arrow per link: dotted if it is a guess."""
    boxes = {name: f"t{number}" for number, name in enumerate(discovery.schema.table_names)}
    guessed = {
        (found.table, found.columns) for found in discovery.decisions if found.guessed and found.topic is Topic.LINK
    }
    lines = ["flowchart LR"]
    for table in discovery.schema.tables:
        facts = [table.name]
        facts += [f"key {', '.join(table.key)}"] if table.key else []
        facts += [f"time {table.time}"] if table.time else []
        lines.append(f'    {boxes[table.name]}["{"<br>".join(map(_as_text, facts))}"]')
    for link in discovery.schema.links:
        arrow = "-.->" if (link.table, link.columns) in guessed else "-->"
        lines.append(f'    {boxes[link.table]} {arrow}|"{_as_text(", ".join(link.columns))}"| {boxes[link.to]}')
    return "\n".join(lines)


def _as_text(name: str) -> str:
    """Labels may hold HTML and Markdown, so all that could be either is written as an entity."""

    def is_plain(at: int) -> bool:
        is_inside_word = name[:at][-1:].isalnum() and name[at + 1 :][:1].isalnum()
        return name[at].isalnum() or name[at] in " ," or (name[at] in "_-." and is_inside_word)

    return "".join(character if is_plain(at) else f"#{ord(character)};" for at, character in enumerate(name))
