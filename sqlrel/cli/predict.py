"""`sqlrel predict`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option

import sqlrel
from sqlrel.cli import options as o
from sqlrel.cli.console import say, show_json, show_lines, working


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
        from sqlrel.estimators.scoring import checked_format, scored_batches, write_csv

        if out:
            checked_format(out)
        start = sqlrel.load(model_file)._fitted().problem.table
        starts = [start, table] if table else start
        db = sqlrel.connect(source, schema, table=starts, threads=threads, memory_limit=memory_limit)
        model = sqlrel.load(model_file, db)
        if out:
            result = {"n_rows": model.write_predictions(out, table, cutoff), "out": out}
        elif as_json:
            rows = [row for batch in scored_batches(model, table, cutoff) for row in batch.to_pylist()]
            result = {"n_rows": len(rows), "predictions": rows}
        else:
            with closing(scored_batches(model, table, cutoff)) as batches:
                write_csv(batches, show_lines)
    if as_json:
        show_json({**result, "warnings": warnings})
    elif out:
        say(f"Wrote {result['n_rows']:,} rows to {out}.")
