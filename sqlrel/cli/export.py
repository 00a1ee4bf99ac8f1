"""`sqlrel export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import sqlrel
from sqlrel.cli import options as o
from sqlrel.cli.console import say, show_json
from sqlrel.files import write_text


def export(
    model_file: o.ModelFile,
    dialect: Annotated[str, Option(help="The engine that will run the SQL.")] = "duckdb",
    table: o.ScoredTable = None,
    cutoff: o.ScoredCutoff = None,
    prefix: Annotated[str, Option(help="What the views' names start with.")] = "sqlrel_",
    out: Annotated[Path | None, Option(help="Write the SQL to this file.")] = None,
    as_json: o.Json = False,
) -> None:
    """Print CREATE VIEW statements for the model's features and predictions."""
    from sqlrel.sql import nodes
    from sqlrel.sql.dialect import DUCKDB

    o.check_output(out, model_file)
    model = sqlrel.load(model_file)
    views = ["features", *(["predictions"] if hasattr(model, "predict") else [])]
    queries = {prefix + what: model.to_sql(dialect, what, table, cutoff) for what in views}
    statements = {name: f"CREATE VIEW {DUCKDB.text(nodes.name(name))} AS\n{sql};\n" for name, sql in queries.items()}
    if out:
        write_text(out, "\n".join(statements.values()))
    if as_json:
        show_json({"dialect": dialect, "views": statements})
    elif out:
        say(f"Wrote {' and '.join(statements)} to {out}.")
    else:
        print("\n".join(statements.values()), end="")
