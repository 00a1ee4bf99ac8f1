"""`sqlrel predict`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option

from sqlrel.cli import options as o
from sqlrel.cli.console import say, show_json, show_lines, working
from sqlrel.cli.setup import open_model


def predict(
    model_file: o.ModelFile,
    source: o.Source,
    schema: o.ReadingSchema = None,
    table: o.ScoredTable = None,
    cutoff: o.ScoredCutoff = None,
    out: Annotated[Path | None, Option(help="A .csv or .parquet file. By default CSV is printed.")] = None,
    threads: o.Threads = None,
    memory_limit: o.MemoryLimit = None,
    as_json: o.Json = False,
) -> None:
    """Score the rows of the example table, the entities of a question, or another table."""
    o.check_output(out, source, model_file, schema)
    with working() as warnings:
        from sqlrel.export.score_file import checked_format, scored_batches, write_csv

        if out:
            checked_format(out)
        model = open_model(model_file, source, schema, table, threads, memory_limit)
        if out:
            result = {"n_rows": model.write_predictions(out, table, cutoff), "out": out}
        elif as_json:
            rows = [row for batch in scored_batches(model._scorer(), table, cutoff) for row in batch.to_pylist()]
            result = {"n_rows": len(rows), "predictions": rows}
        else:
            with closing(scored_batches(model._scorer(), table, cutoff)) as batches:
                write_csv(batches, show_lines)
    if as_json:
        show_json({**result, "warnings": warnings})
    elif out:
        say(f"Wrote {result['n_rows']:,} rows to {out}.")
