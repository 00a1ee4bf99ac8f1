"""`sqlrel predict`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sqlrel.cli import options as o
from sqlrel.cli.console import say, show_json, show_lines, working
from sqlrel.cli.saved_model import open_scorer
from sqlrel.cli.setup import class_named


def predict(
    model_file: o.ModelFile,
    source: o.Source,
    schema: o.ReadingSchema = None,
    table: o.ScoredTable = None,
    cutoff: o.ScoredCutoff = None,
    top: Annotated[
        int | None, Option(min=1, metavar="N", help="Only the N highest scores, or N items per entity.")
    ] = None,
    reasons: Annotated[int, Option(min=0, metavar="K", help="Add each row's K main reasons, in plain words.")] = 0,
    label: Annotated[str | None, Option(help="The class to rank by and give reasons for.")] = None,
    out: Annotated[Path | None, Option(help="A .csv or .parquet file. By default CSV is printed.")] = None,
    threads: o.Threads = None,
    memory_limit: o.MemoryLimit = None,
    as_json: o.Json = False,
) -> None:
    """Score the rows of the example table, the entities of a question, or another table."""
    o.check_output(out, source, model_file, schema)
    with working() as warnings:
        from sqlrel.explain.asking import list_rows
        from sqlrel.export.score_file import checked_format, write_csv, write_scores

        result: dict[str, Any] = {}
        file = out and checked_format(out)
        scorer = open_scorer(model_file, source, schema, table, threads, memory_limit)
        with closing(
            list_rows(scorer, table, cutoff, top, reasons, class_named(scorer.model.classes, label))
        ) as batches:
            if file:
                result = {"n_rows": write_scores(batches, file), "out": out}
            elif as_json:
                rows = [row for batch in batches for row in batch.to_pylist()]
                result = {"n_rows": len(rows), "predictions": rows}
            else:
                write_csv(batches, show_lines)
    if as_json:
        show_json({**result, "warnings": warnings})
    elif out:
        say(f"Wrote {result['n_rows']:,} rows to {out}.")
