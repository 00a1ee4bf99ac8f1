"""A model's views as dbt models, with sources and descriptions, and its scores as an incremental model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.export.dbt_project import NOTICE, Project, as_yaml, is_ours
from sqlrel.export.ownership import SCORED_ON
from sqlrel.export.postgres import as_invoker
from sqlrel.export.queries import Query
from sqlrel.export.stored import TABLE_ROLES, present, stored_name, stored_view
from sqlrel.export.views import View, sql_name
from sqlrel.schema.tables import SCORED_AT, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MARK
from sqlrel.sql.names import Names
from sqlrel.sql.printing import printed

_ROLES = "|".join([r"features(_\d+)?", "predictions", *TABLE_ROLES.values()])
_SLOT = "\0"  # around the place of a source in a query's text, which cannot hold this character


@dataclass(frozen=True)
class Exported:
    written: list[Path]
    removed: list[Path]  # an earlier export's models that this one lacks
    refresh: str | None  # the command that updates the scores


def write_dbt(folder: Path, views: Sequence[View], prefix: str, store: bool = False) -> Exported:
    """Adds the models to the project in `folder`, or starts one there."""
    if not re.fullmatch(r"([A-Za-z_][A-Za-z0-9_]*)?", prefix):
        raise SqlrelError(f"dbt cannot name a model {views[0].name!r}. Use letters, digits and _ in the prefix.")
    project, schema, stored = Project(folder), views[0].schema, stored_name(prefix, views[-1].query)
    tables = {table.name: table for view in views for table in view.query.tables}
    names = Names(views[0].query.dialect.max_name_length)
    sources = {
        name: (_source(prefix, table), names.unique(_plain(table.stored_name))) for name, table in tables.items()
    }
    models = {view.name: _view_model(view, sources) for view in views}
    described = [_described(view.name, view.query, {}) for view in views]
    if store := store or is_ours(project.models / f"{stored}.sql"):
        view = stored_view(views)
        models[stored] = _incremental_model(view)
        described.append(_described(stored, view.query, _stamps(view.query)))
    files = {project.models / f"{name}.sql": f"{{# {NOTICE} #}}\n{text}\n" for name, text in models.items()}
    properties = {"version": 2, "sources": _sources(views[0], tables, sources), "models": described}
    files[project.models / f"{prefix}schema.yml"] = f"# {NOTICE}\n{as_yaml(properties)}"
    files |= project.schema_macro(schema) if schema else {}
    earlier = [path for path in project.models.glob("*.sql") if re.fullmatch(f"{prefix}({_ROLES})", path.stem)]
    return Exported(*project.update(files, earlier), f"dbt run --select +{stored}" if store else None)


def _view_model(view: View, sources: dict[str, tuple[str, str]]) -> str:
    calls: list[str] = []
    for node, table in view.query.references():
        node.set("this", exp.Var(this=f"{_SLOT}{len(calls)}{_SLOT}"))
        node.set("db", None)
        calls.append("{{{{ source('{}', '{}') }}}}".format(*sources[table.name]))
    text = re.sub(f"{_SLOT}([0-9]+){_SLOT}", lambda slot: calls[int(slot[1])], _inert(view.query.text))
    settings = {"materialized": "view"}
    if view.query.dialect.name == "postgres":  # otherwise its readers would get past row-level security
        settings["post_hook"] = f"DO $$ BEGIN {as_invoker('{{ this }}')} END $$"
    return f"{_config(view, settings)}\n{text}"


def _incremental_model(view: View) -> str:
    """A run replaces the rows that have the same key or, where the cutoff is the present, that day's rows."""
    query, dialect, is_daily = view.query, view.query.dialect, _is_daily(view.query)
    settings: dict[str, object] = {"materialized": "incremental", "on_schema_change": "append_new_columns"}
    key = [SCORED_ON] if is_daily else [sql_name(dialect, name) for name in query.keys]
    if dialect.name == "spark":  # on a Databricks warehouse, insert_overwrite would empty the whole table
        key += [sql_name(dialect, name) for name in query.keys if is_daily]
        settings |= {"incremental_strategy": "merge", "file_format": "delta", "unique_key": key}
    else:
        settings |= {"incremental_strategy": "delete+insert", "unique_key": key if key[1:] else key[0]}
    if dialect.name in ("duckdb", "postgres") and query.asked_by:
        settings["indexes"] = [{"columns": [sql_name(dialect, name) for name in query.asked_by]}]
    types = {SCORED_AT: Type.ZONED, SCORED_ON: Type.DATE}
    stamps = "".join(f",\n  {dialect.text(present(dialect, types[name]))} AS {name}" for name in _stamps(query))
    rows = f"SELECT\n  v.*{stamps}\nFROM {{{{ ref('{view.name}') }}}} AS v"
    return "\n".join([_config(view, settings), rows, *([_unless_repeated(query)] if key != [SCORED_ON] else [])])


def _is_daily(query: Query) -> bool:
    return query.is_as_of_now or not query.keys


def _stamps(query: Query) -> dict[str, str]:
    day = {SCORED_ON: "The day of that, in UTC. Each day keeps its last scores"}
    return {SCORED_AT: "When the row was scored", **(day if _is_daily(query) else {})}


def _unless_repeated(query: Query) -> str:
    """dbt takes a key with a NULL in it for a new one on every run."""
    old, new = (
        [exp.Column(this=nodes.name(name), table=exp.to_identifier(alias)) for name in query.keys] for alias in "tv"
    )
    repeats = nodes.all_of([nodes.any_of(map(nodes.is_null, old)), *map(query.dialect.same, old, new)])
    if _is_daily(query):
        day = exp.Column(this=nodes.name(SCORED_ON), table=exp.to_identifier("t"))
        repeats = nodes.all_of([repeats, nodes.binary(day, "=", present(query.dialect, Type.DATE))])
    assert repeats
    rows = f"SELECT 1 FROM {{{{ this }}}} AS t WHERE {_inert(printed(query.dialect, repeats))}"
    return f"{{% if is_incremental() %}}\nWHERE NOT EXISTS ({rows})\n{{% endif %}}"


def _config(view: View, settings: Mapping[str, object]) -> str:
    """Jinja reads these values as Python writes them."""
    placed = {"schema": view.schema, "meta": {MARK: True}} if view.schema else {}
    call = f"config({', '.join(f'{name}={value!r}' for name, value in {**settings, **placed}.items())})"
    # dbt's quick parser misreads escapes, but leaves a file with a statement in it to Jinja.
    return f"{{% do {call} %}}" if "\\" in call else f"{{{{ {call} }}}}"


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


def _described(model: str, query: Query, more: Mapping[str, str]) -> dict[str, object]:
    meanings = {**dict.fromkeys(query.keys, "Says which row was scored"), **query.outputs, **more}
    columns = [{"name": _inert(name), "description": _inert(text), "quote": True} for name, text in meanings.items()]
    return {"name": model, "description": _inert(" ".join(query.header[:3])), "columns": columns}


def _source(prefix: str, table: Table) -> str:
    return prefix + (_plain(table.namespace) if table.namespace else "source")


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", name)


def _inert(text: str) -> str:
    """Jinja gives this back as it was. It would run what follows a brace, and turn a carriage return into a newline."""
    return re.sub(r"[{\r]", lambda found: f"{{{{ {found[0]!r} }}}}", text)
