"""`sqlrel export`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from sqlrel.cli import options as o
from sqlrel.cli.console import say, show_json, working
from sqlrel.errors import SqlrelError, warn
from sqlrel.files import write_text
from sqlrel.files.kinds import FileKind


def export(
    model_file: o.ModelFile,
    dialect: Annotated[
        str | None,
        Option(
            help="The engine that will run the SQL: duckdb (the default), sqlite, postgres, mysql, spark, "
            "clickhouse, trino, bigquery, snowflake."
        ),
    ] = None,
    table: o.ScoredTable = None,
    cutoff: o.ScoredCutoff = None,
    cutoff_parameter: Annotated[
        bool,
        Option("--cutoff-parameter", help="Print a query whose parameter is the cutoff. With --dbt, it is a variable."),
    ] = False,
    prefix: Annotated[str, Option(help="What the views' names start with.")] = "sqlrel_",
    target_schema: Annotated[str | None, Option(help="The SQL schema to put the views in.")] = None,
    source_schema: Annotated[str | None, Option(help="In a warehouse, the schema that holds the tables.")] = None,
    apply: Annotated[
        str | None, Option(metavar="DATABASE", help="Create the views at this URL, or in this DuckDB or SQLite file.")
    ] = None,
    verify: Annotated[bool, Option("--verify", help="With --apply: first compare the SQL with Python there.")] = False,
    store: Annotated[
        bool, Option("--store", help="Also keep the scores in a table, which one statement refreshes.")
    ] = False,
    dbt: Annotated[Path | None, Option(metavar="DIR", help="Write dbt models into this project.")] = None,
    entity: Annotated[
        bool, Option("--entity", help="Print a query for one entity, with its key as parameters.")
    ] = False,
    out: Annotated[Path | None, Option(help="Write the SQL to this file.")] = None,
    as_json: o.Json = False,
) -> None:
    """Print CREATE VIEW statements for the model's features and predictions, or run them."""
    # Printing SQL needs no estimator and no engine, whose libraries take longer to import than all the rest takes.
    from sqlrel.export.dialects import dialect_named
    from sqlrel.export.opening import find_scored, open_model
    from sqlrel.export.queries import all_queries, one_query, usual_output
    from sqlrel.export.scored_rows import CutoffParameter
    from sqlrel.export.script import joined, script
    from sqlrel.export.stored import stored_table
    from sqlrel.export.views import name_views, place_tables

    if verify and apply is None:
        raise SqlrelError("--verify needs a database to run the SQL on. Add --apply URL.")
    if [apply is not None, dbt is not None, entity or out is not None].count(True) > 1:
        raise SqlrelError("--apply and --dbt go neither together nor with --out or --entity. Give one of them.")
    if cutoff_parameter and (cutoff is not None or entity or apply is not None):
        raise SqlrelError("--cutoff-parameter goes with none of --cutoff, --entity and --apply. Give one of them.")
    is_query = entity or (cutoff_parameter and dbt is None)
    if store and is_query:
        option = "--entity" if entity else "Without --dbt, --cutoff-parameter"
        raise SqlrelError(f"{option} prints a query, which has no table to store. Leave out --store.")
    o.check_output(out, model_file, kind=FileKind.SQL)
    model = open_model(model_file)
    engine = dialect_named(dialect or "duckdb").learned_from(model.problem.schema)
    scored = find_scored(model.problem, table, CutoffParameter() if cutoff_parameter else cutoff)
    result: dict[str, object] = {"dialect": engine.name}
    text = refresh = None
    if apply is not None:
        from sqlrel.export.deployment import deploy
        from sqlrel.export.model_query import reads_of
        from sqlrel.export.scoring import Scorer
        from sqlrel.export.targets import dialect_of

        if dialect and dialect_of(apply) is not engine:
            raise SqlrelError(f"--apply names a {dialect_of(apply).title} database. Leave out --dialect {dialect}.")
        scorer = Scorer(model, reads_of(model), None)
        with working():
            made = deploy(
                scorer,
                apply,
                scored,
                prefix=prefix,
                schema=target_schema,
                verify=verify,
                store=store,
                home=source_schema,
            )
        result |= {"dialect": dialect_of(apply).name, "created": made.names, "verified": made.is_verified}
        done, refresh = f"{'The SQL agrees with Python. ' * verify}Created {_listed(made.names)}.", made.refresh
    elif is_query:
        query = one_query(model, engine, usual_output(model), replace(scored, by_key=entity))
        place_tables(query.tree, query.tables, source_schema)
        result["query"] = text = query.text + "\n"
        done = f"Wrote the query to {out}."
    elif dbt is not None:
        from sqlrel.export.dbt import CUTOFF_VARIABLE, write_dbt

        with working():
            queries = all_queries(
                model, engine, replace(scored, cutoff=CUTOFF_VARIABLE) if cutoff_parameter else scored
            )
            variable = model.problem.examples.column(model.problem.cutoff or "").type if cutoff_parameter else None
            project = write_dbt(dbt, name_views(queries, prefix, target_schema, source_schema), prefix, store, variable)
        result |= {"files": project.written, "removed": project.removed}
        lines = [*(f"Wrote {file}." for file in project.written), *(f"Removed {file}." for file in project.removed)]
        done, refresh = "\n".join(lines), project.refresh
    else:
        views = name_views(all_queries(model, engine, scored), prefix, target_schema, source_schema)
        stored = stored_table(views, prefix) if store else None
        text, refresh = script(views, stored), engine.refresh(stored) if stored else None
        result |= {"views": {str(view): joined(view.statements()) for view in views}, "script": text}
        done = f"Wrote {_listed([str(each) for each in (*views, stored) if each])} to {out}."
        if engine.is_verified_by_default:
            warn(f"sqlrel is not tested on {engine.title} itself. create_views(connection) verifies the SQL there.")
    if text and out:
        write_text(out, text, FileKind.SQL)
    if as_json:
        show_json(result | ({"refresh": refresh} if refresh else {}))
    elif text and not out:
        print(text, end="")
    else:
        say(f"{done}\nTo refresh the scores, run:\n  {refresh}" if refresh else done)


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
