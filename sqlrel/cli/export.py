"""`sqlrel export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import sqlrel
from sqlrel.cli import options as o
from sqlrel.cli.console import say, show_json, working
from sqlrel.errors import SqlrelError
from sqlrel.files import write_text


def export(
    model_file: o.ModelFile,
    dialect: Annotated[
        str | None,
        Option(help="The engine that will run the SQL: duckdb (the default), sqlite, postgres, mysql, spark."),
    ] = None,
    table: o.ScoredTable = None,
    cutoff: o.ScoredCutoff = None,
    prefix: Annotated[str, Option(help="What the views' names start with.")] = "sqlrel_",
    target_schema: Annotated[str | None, Option(help="The SQL schema to put the views in.")] = None,
    apply: Annotated[
        str | None, Option(metavar="DATABASE", help="Create the views at this URL, or in this DuckDB or SQLite file.")
    ] = None,
    verify: Annotated[bool, Option("--verify", help="With --apply: first compare the SQL with Python there.")] = False,
    dbt: Annotated[Path | None, Option(metavar="DIR", help="Write dbt models into this project.")] = None,
    entity: Annotated[
        bool, Option("--entity", help="Print a query for one entity, with its key as parameters.")
    ] = False,
    out: Annotated[Path | None, Option(help="Write the SQL to this file.")] = None,
    as_json: o.Json = False,
) -> None:
    """Print CREATE VIEW statements for the model's features and predictions, or run them."""
    from sqlrel.export.dbt import write_dbt
    from sqlrel.export.queries import dialect_named
    from sqlrel.export.targets import dialect_of
    from sqlrel.export.views import script

    if verify and apply is None:
        raise SqlrelError("--verify needs a database to run the SQL on. Add --apply URL.")
    if [apply is not None, dbt is not None, entity or out is not None].count(True) > 1:
        raise SqlrelError("--apply and --dbt go neither together nor with --out or --entity. Give one of them.")
    o.check_output(out, model_file)
    model = sqlrel.load(model_file)
    engine = dialect_named(dialect or "duckdb")
    if apply is not None:
        if dialect and dialect_of(apply) is not engine:
            raise SqlrelError(f"--apply names a {dialect_of(apply).title} database. Leave out --dialect {dialect}.")
        with working():
            names = model.create_views(
                apply, prefix=prefix, schema=target_schema, table=table, cutoff=cutoff, verify=verify
            )
        result: dict[str, object] = {"dialect": dialect_of(apply).name, "created": names, "verified": verify}
        done = f"{'The SQL agrees with Python. ' * verify}Created {' and '.join(names)}."
    elif dbt is not None:
        files = write_dbt(dbt, model._views(engine, prefix, target_schema, table, cutoff), prefix)
        result, done = {"dialect": engine.name, "files": files}, "\n".join(f"Wrote {file}." for file in files)
    else:
        if entity:
            text = model.to_entity_sql(engine.name, table=table, cutoff=cutoff) + "\n"
            result, what = {"dialect": engine.name, "query": text}, "the query"
        else:
            views = model._views(engine, prefix, target_schema, table, cutoff)
            text, what = script(views), " and ".join(map(str, views))
            result = {"dialect": engine.name, "views": {str(view): script([view]) for view in views}}
        if out:
            write_text(out, text)
        elif not as_json:
            print(text, end="")
            return
        done = f"Wrote {what} to {out}."
    if as_json:
        show_json(result)
    else:
        say(done)
