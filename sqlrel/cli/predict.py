"""`sqlrel predict`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

import sqlrel
from sqlrel.cli import options as o
from sqlrel.cli.console import say, show_json, working


def predict(
    model_file: o.ModelFile,
    source: o.Source,
    schema: Annotated[Path | None, Option(help="Needed only for its options on reading files.")] = None,
    table: o.ScoredTable = None,
    cutoff: o.ScoredCutoff = None,
    out: Annotated[Path | None, Option(help="A .csv or .parquet file. By default CSV is printed.")] = None,
    threads: o.Threads = None,
    memory_limit: o.MemoryLimit = None,
    as_json: o.Json = False,
) -> None:
    """Score every row of the example table, or of another."""
    o.check_output(out, source, model_file, schema)
    with working() as warnings:
        from sqlrel.estimators.scoring import check_format, score_table, write_csv, write_scores

        if out:
            check_format(out)
        start = sqlrel.load(model_file)._fitted().problem.table
        starts = [start, table] if table else start
        db = sqlrel.connect(source, schema, table=starts, threads=threads, memory_limit=memory_limit)
        scores = score_table(sqlrel.load(model_file, db), table, cutoff)
        if out:
            write_scores(scores, out)
    if as_json:
        rows = {"out": out} if out else {"predictions": scores.to_pylist()}
        show_json({"n_rows": scores.num_rows, **rows, "warnings": warnings})
    elif out:
        say(f"Wrote {scores.num_rows:,} rows to {out}.")
    else:
        write_csv(scores, sys.stdout)
