"""A model's views as dbt models, with sources and descriptions. The YAML is written as JSON, which is a subset."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.export.views import View
from sqlrel.files import read_text, write_text
from sqlrel.schema.tables import Table
from sqlrel.sql import nodes
from sqlrel.sql.names import Names

_MARK = "Written by sqlrel, which replaces this file on every export."
_PROJECT = {"name": "sqlrel", "version": "1.0.0", "config-version": 2, "profile": "sqlrel"}
_SLOT = "\0"  # around the place of a source in a query's text, which cannot hold this character


def write_dbt(folder: Path, views: Sequence[View], prefix: str) -> list[Path]:
    """Adds the models to the project in `folder`, or starts one there."""
    if not re.fullmatch(r"([A-Za-z_][A-Za-z0-9_]*)?", prefix):
        raise SqlrelError(f"dbt cannot name a model {views[0].name!r}. Use letters, digits and _ in the prefix.")
    tables = {table.name: table for view in views for table in view.query.tables}
    names = Names(views[0].query.dialect.max_name_length)
    sources = {
        name: (_source(prefix, table), names.unique(_plain(table.stored_name))) for name, table in tables.items()
    }
    models = folder.expanduser() / "models" / "sqlrel"
    files = {models / f"{view.name}.sql": f"{{# {_MARK} #}}\n{_model(view, sources)}\n" for view in views}
    properties = {"version": 2, "sources": _sources(views[0], tables, sources), "models": list(map(_described, views))}
    files[models / f"{prefix}schema.yml"] = f"# {_MARK}\n{_yaml(properties)}"
    for path in files:
        if path.exists() and _MARK not in read_text(path, "dbt file").partition("\n")[0]:
            raise SqlrelError(f"{path} exists, and sqlrel did not write it. Choose another prefix, or remove it.")
    if not (project := folder.expanduser() / "dbt_project.yml").exists():
        files[project] = _yaml(_PROJECT)
    try:
        models.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SqlrelError(f"Cannot make the folder {models}: {error.strerror}.") from None
    for path, text in files.items():
        write_text(path, text)
    return list(files)


def _model(view: View, sources: dict[str, tuple[str, str]]) -> str:
    tables = {(table.namespace or "", table.stored_name): table.name for table in view.query.tables}
    calls: list[str] = []
    for node in list(view.query.tree.find_all(exp.Table)):
        if name := tables.get((node.db, node.name)):
            node.set("this", exp.Var(this=f"{_SLOT}{len(calls)}{_SLOT}"))
            node.set("db", None)
            calls.append("{{{{ source('{}', '{}') }}}}".format(*sources[name]))
    text = re.sub(f"{_SLOT}([0-9]+){_SLOT}", lambda slot: calls[int(slot[1])], _inert(view.query.text))
    schema = f", schema={view.schema!r}" if view.schema else ""
    return f"{{{{ config(materialized='view'{schema}) }}}}\n{text}"


def _sources(view: View, tables: dict[str, Table], sources: dict[str, tuple[str, str]]) -> list[dict[str, object]]:
    def quoted(name: str) -> str:
        """dbt's own quoting does not escape a quote inside a name."""
        return _inert(view.query.dialect.text(nodes.name(name)))

    by_source: dict[str, list[Table]] = {}
    for name, table in tables.items():
        by_source.setdefault(sources[name][0], []).append(table)
    return [
        {
            "name": source,
            "schema": group[0].namespace or "{{ var('sqlrel_source_schema', target.schema) }}",
            "quoting": {"identifier": False},
            "tables": [{"name": sources[table.name][1], "identifier": quoted(table.stored_name)} for table in group],
        }
        for source, group in by_source.items()
    ]


def _described(view: View) -> dict[str, object]:
    query = view.query
    meanings = {**dict.fromkeys(query.keys, "Says which row was scored"), **query.outputs}
    columns = [{"name": _inert(name), "description": _inert(text), "quote": True} for name, text in meanings.items()]
    return {"name": view.name, "description": _inert(" ".join(query.header[:3])), "columns": columns}


def _source(prefix: str, table: Table) -> str:
    return prefix + (_plain(table.namespace) if table.namespace else "source")


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", name)


def _inert(text: str) -> str:
    """Jinja gives this back as it was. It would run what follows a brace, and turn a carriage return into a newline."""
    return re.sub(r"[{\r]", lambda found: f"{{{{ {found[0]!r} }}}}", text)


def _yaml(document: object) -> str:
    return json.dumps(document, indent=2, ensure_ascii=False) + "\n"
