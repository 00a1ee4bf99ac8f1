"""`sqlrel report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import sqlrel
from sqlrel.cli import options as o
from sqlrel.cli.console import say, show_json, working
from sqlrel.cli.setup import open_model


def report(
    model_file: o.ModelFile,
    source: o.Source,
    schema: Annotated[
        Path | None, Option(help="The schema file that the model was learned with; what it says is then no guess.")
    ] = None,
    out: Annotated[Path, Option(help="The HTML file to write.")] = Path("report.html"),
    folds: o.Folds = None,
    split: o.Split = None,
    refit: Annotated[bool, Option(help="Measure held-out figures, which takes extra fits.")] = True,
    evidence: Annotated[
        bool, Option("--evidence", help="Include the explained examples' keys and database rows.")
    ] = False,
    threads: o.Threads = None,
    memory_limit: o.MemoryLimit = None,
    as_json: o.Json = False,
) -> None:
    """Write one HTML file that shows what a model learned, and how well."""
    o.check_output(out, source, model_file, schema)
    with working() as warnings:
        model = open_model(model_file, source, schema, None, threads, memory_limit)
        sqlrel.write_report(model, out, folds=folds, split=split, refit=refit, evidence=evidence)
    if as_json:
        show_json({"out": out, **warnings.as_json()})
    else:
        say(f"Wrote {out}." + (" It holds rows of the database, so share it as you would those." if evidence else ""))
