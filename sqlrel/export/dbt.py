"""A model's views as dbt models, with sources and descriptions, and its scores as an incremental model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.export.dbt_project import NOTICE, Project, as_yaml, is_ours
from sqlrel.export.queries import Query
from sqlrel.export.scored_rows import CutoffParameter
from sqlrel.export.stacking import PART, stacked
from sqlrel.export.stored import TABLE_ROLES, stored_name, stored_view
from sqlrel.export.views import View
from sqlrel.schema.tables import SCORED_AT, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MARK
from sqlrel.sql.dialects.objects import SCORED_ON
from sqlrel.sql.printing import printed
from sqlrel.wording.identifiers import Names

_ROLES = "|".join([rf"(features(_\d+)?|predictions)({PART})?", *TABLE_ROLES.values()])
_SLOT = "\0"  # around the place of a source in a query's text, which cannot hold this character
_VARIABLE = "sqlrel_cutoff"  # also the column that holds its value in the scores
CUTOFF_VARIABLE = CutoffParameter(f"the variable {_VARIABLE}", f"{_SLOT}0{_SLOT}")
# Each gives a literal whatever the variable holds, or fails. dbt first reads the files with no variables.
_GIVEN_NUMBER = f"{{{{ (var('{_VARIABLE}') + 0) if execute else 0 }}}}"
_GIVEN_MOMENT = (
    f"{{% set given = modules.datetime.datetime.fromisoformat(var('{_VARIABLE}', run_started_at) | string) %}}"
    "'{{ (given - (given.utcoffset() or modules.datetime.timedelta())).strftime('%Y-%m-%d %H:%M:%S.%f') }}'"
)


@dataclass(frozen=True)
class Exported:
    written: list[Path]
    removed: list[Path]  # an earlier export's models that this one lacks
    refresh: str | None  # the command that updates the scores


def write_dbt(
    folder: Path, views: Sequence[View], prefix: str, store: bool = False, variable: Type | None = None
) -> Exported:
    """Adds the models to the project in `folder`, or starts one there.

    `variable` is the type of the cutoff, if the views take it from CUTOFF_VARIABLE.
    """
    if not re.fullmatch(r"([A-Za-z_][A-Za-z0-9_]*)?", prefix):
        raise SqlrelError(f"dbt cannot name a model {views[0].name!r}. Use letters, digits and _ in the prefix.")
    project, schema, stored = Project(folder), views[0].schema, stored_name(prefix, views[-1].query)
    tables = {table.name: table for view in views for table in view.query.tables}
    names = Names(views[0].query.dialect.max_name_length)
    sources = {
        name: (_source(prefix, table), names.unique(_plain(table.stored_name))) for name, table in tables.items()
    }
    given = variable and (_GIVEN_NUMBER if variable.is_number else _GIVEN_MOMENT)
    models = {name: text for view in views for name, text in _view_models(view, sources, given).items()}
    described = [_described(view.name, view.query, {}) for view in views]
    if store := store or is_ours(project.models / f"{stored}.sql"):
        view = stored_view(views)
        models[stored] = _incremental_model(view, variable, given)
        described.append(_described(stored, view.query, _stamps(view.query, variable)))
    files = {project.models / f"{name}.sql": f"{{# {NOTICE} #}}\n{text}\n" for name, text in models.items()}
    properties = {"version": 2, "sources": _sources(views[0], tables, sources), "models": described}
    files[project.models / f"{prefix}schema.yml"] = f"# {NOTICE}\n{as_yaml(properties)}"
    files |= project.schema_macro(schema) if schema else {}
    earlier = [path for path in project.models.glob("*.sql") if re.fullmatch(f"{prefix}({_ROLES})", path.stem)]
    command = f"dbt run --select +{stored}" + f" --vars '{{{_VARIABLE}: CUTOFF}}'" * bool(variable)
    return Exported(*project.update(files, earlier), command if store else None)


def _view_models(view: View, sources: dict[str, tuple[str, str]], given: str | None) -> dict[str, str]:
    calls = [given or ""]

    def slot(call: str) -> exp.Var:
        calls.append(call)
        return exp.Var(this=f"{_SLOT}{len(calls) - 1}{_SLOT}")

    for node, table in view.query.references():
        node.set("this", slot("{{{{ source('{}', '{}') }}}}".format(*sources[table.name])))
        node.set("db", None)
    layers = stacked(view.query, view.name, lambda part: exp.Table(this=slot(f"{{{{ ref('{part}') }}}}")))
    config = _config(view, {"materialized": "view", **view.query.dialect.dbt_view()})
    return {
        name: f"{config}\n" + re.sub(f"{_SLOT}([0-9]+){_SLOT}", lambda slot: calls[int(slot[1])], _inert(text))
        for name, text in layers
    }


def _incremental_model(view: View, variable: Type | None, given: str | None) -> str:
    """A run replaces the rows of its cutoff or, if that is the present, of its day; else those with the same key."""
    query, dialect, stamps = view.query, view.query.dialect, _stamps(view.query, variable)
    values = {SCORED_AT: dialect.stamp(), SCORED_ON: dialect.stamp(Type.DATE)}
    if variable:
        values[_VARIABLE] = (nodes.double if variable.is_number else dialect.timestamp_of)(exp.Var(this=_SLOT))
    run = next((name for name in stamps if name != SCORED_AT), None)
    settings: dict[str, object] = {"materialized": "incremental", "on_schema_change": "append_new_columns"}
    settings |= dialect.dbt_history(run, query.keys, query.asked_by)
    columns = "".join(f",\n  {dialect.text(values[name])} AS {name}" for name in stamps)
    rows = f"SELECT\n  v.*{columns}\nFROM {{{{ ref('{view.name}') }}}} AS v"
    if settings["unique_key"] not in (run, [run]):
        rows += "\n" + _unless_repeated(query, {run: values[run]} if run else {})
    return f"{_config(view, settings)}\n{rows.replace(_SLOT, given or '')}"


def _stamps(query: Query, variable: Type | None) -> dict[str, str]:
    stamps = {SCORED_AT: "When the row was scored"}
    if variable:
        return stamps | {_VARIABLE: "The cutoff that the run was given. Each keeps its last scores"}
    is_daily = query.is_as_of_now or not query.keys
    return stamps | ({SCORED_ON: "The day of that, in UTC. Each day keeps its last scores"} if is_daily else {})


def _unless_repeated(query: Query, run: Mapping[str, nodes.Node]) -> str:
    """dbt takes a key with a NULL in it for a new one on every run."""

    def column(alias: str, name: str) -> nodes.Node:
        return exp.Column(this=nodes.name(name), table=exp.to_identifier(alias))

    old, new = ([column(alias, name) for name in query.keys] for alias in "tv")
    of_this_run = (nodes.binary(column("t", name), "=", value) for name, value in run.items())
    repeats = nodes.all_of([nodes.any_of(map(nodes.is_null, old)), *map(query.dialect.same, old, new), *of_this_run])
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
            "schema": group[0].namespace
            or _inert(view.home or "")
            or "{{ var('sqlrel_source_schema', target.schema) }}",
            "quoting": {"identifier": False},
            "tables": [{"name": sources[table.name][1], "identifier": quoted(table.stored_name)} for table in group],
        }
        for source, group in by_source.items()
    ]


def _described(model: str, query: Query, more: Mapping[str, str]) -> dict[str, object]:
    meanings = {**dict.fromkeys(query.keys, "Says which row was scored"), **query.outputs, **more}
    listed = {query.dialect.catalog_name(name): text for name, text in meanings.items()}
    columns = [{"name": _inert(name), "description": _inert(text), "quote": True} for name, text in listed.items()]
    return {"name": model, "description": _inert(" ".join(query.header[:3])), "columns": columns}


def _source(prefix: str, table: Table) -> str:
    return prefix + (_plain(table.namespace) if table.namespace else "source")


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]", "_", name)


def _inert(text: str) -> str:
    """Jinja gives this back as it was. It would run what follows a brace, and turn a carriage return into a newline."""
    return re.sub(r"[{\r]", lambda found: f"{{{{ {found[0]!r} }}}}", text)
