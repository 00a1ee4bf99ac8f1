"""`sqlrel examples`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sqlrel.cli import options as o
from sqlrel.cli.console import cell, say, show_json, show_table, working
from sqlrel.cli.setup import open_task

_N_SHOWN = 10


def examples(
    source: o.Source,
    schema: o.SchemaFile = None,
    table: o.Table = None,
    target: o.Target = None,
    cutoff: o.Cutoff = None,
    no_cutoff: o.NoCutoff = False,
    inclusive: o.Inclusive = None,
    horizon: o.Horizon = None,
    where: o.Where = None,
    lookback: o.Lookback = None,
    every: o.Every = None,
    cutoffs: o.Cutoffs = None,
    new_only: o.NewOnly = None,
    items: o.Items = None,
    ignore: o.Ignore = None,
    skip: o.Skip = None,
    sample: o.Sample = None,
    out: Annotated[
        Path | None, Option(help="Save the examples and their labels to this .csv or .parquet file.")
    ] = None,
    sql: Annotated[bool, Option("--sql", help="Print the query that gives them, and nothing else.")] = False,
    threads: o.Threads = None,
    memory_limit: o.MemoryLimit = None,
    as_json: o.Json = False,
) -> None:
    """Say a task back, and show or save its examples."""
    o.check_output(out, source, schema)
    with working() as warnings:
        import pyarrow as pa

        from sqlrel.export.score_file import checked_format, write_scores
        from sqlrel.sql.statement import Statement

        file = out and checked_format(out)
        asked: dict[str, Any] = {"horizon": horizon, "where": where, "lookback": lookback, "every": every}
        asked |= {"cutoffs": cutoffs, "ignore": ignore, "skip": skip, "new_only": new_only, "items": items}
        task = open_task(source, schema, table, target, cutoff, no_cutoff, inclusive, threads, memory_limit, **asked)
        if sql and not out and not as_json:
            print(f"{task.to_sql()};")
            return
        X, y, census = task.labelled(sample, 0)
        rows = X.assign(**{Statement(task.problem).own_column(task.problem.examples, "label"): y})
        if file:
            write_scores((pa.Table.from_pandas(each, preserve_index=False) for each in [rows]), file)
        lines, query = task.account(X, y, census), task.to_sql() if sql or as_json else None
    shown = rows.iloc[:: max(1, len(rows) // _N_SHOWN)].head(_N_SHOWN).astype(object)
    shown = shown.where(shown.notna(), None)
    if as_json:
        found = {"question": lines, "n_examples": len(rows), "examples": shown.to_dict("records"), "sql": query}
        show_json({**found, "out": out, "warnings": warnings})
    elif sql:
        print(f"{query};")
    else:
        say("\n".join(lines) + "\n")
        show_table(list(rows.columns), [list(map(cell, row)) for row in shown.itertuples(index=False)])
        say(
            f"\nWrote {len(rows):,} examples to {out}."
            if out
            else "\n--out saves them all, and --sql prints their query."
        )
