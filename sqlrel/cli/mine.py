"""`sqlrel mine`."""

from typing import Annotated

from typer import Option

import sqlrel
from sqlrel.cli import options as o
from sqlrel.cli.console import say, show_json, show_table, working
from sqlrel.cli.setup import open_task


def mine(
    source: o.Source,
    schema: o.SchemaFile = None,
    table: o.Table = None,
    target: Annotated[str | None, Option(help="Not needed; if given, its columns stay out of the rules.")] = None,
    cutoff: o.Cutoff = None,
    no_cutoff: o.NoCutoff = False,
    inclusive: o.Inclusive = None,
    horizon: o.Horizon = None,
    where: o.Where = None,
    lookback: o.Lookback = None,
    every: o.Every = None,
    cutoffs: o.Cutoffs = None,
    ignore: o.Ignore = None,
    skip: o.Skip = None,
    max_depth: Annotated[int, Option(help="To-many links in a rule.")] = 2,
    max_conditions: Annotated[int, Option(help="Conditions in a rule.")] = 3,
    min_support: Annotated[float, Option(help="Examples that a rule must cover; below 1, their share.")] = 0.05,
    limit: Annotated[int | None, Option(min=1, help="Rules to print: by default 50, or all with --json.")] = None,
    threads: o.Threads = None,
    memory_limit: o.MemoryLimit = None,
    as_json: o.Json = False,
) -> None:
    """List the patterns that many examples share.

    The simplest come first. No label is read.
    """
    with working() as warnings:
        asked = {"horizon": horizon, "where": where, "lookback": lookback, "every": every, "cutoffs": cutoffs}
        asked |= {"ignore": ignore, "skip": skip}
        task = open_task(source, schema, table, target, cutoff, no_cutoff, inclusive, threads, memory_limit, **asked)
        support = int(min_support) if min_support.is_integer() else min_support
        rules = sqlrel.mine_rules(task, max_depth, max_conditions, support)
    if as_json:
        listed = [{"rule": str(rule), "support": rule.support} for rule in rules[:limit]]
        show_json({"table": task.table, "n_rules": len(rules), "rules": listed, "warnings": warnings})
        return
    shown = rules[: limit or 50]
    if shown:
        show_table(["support", f"rule for a row of {task.table}"], [(f"{rule.support:,}", rule) for rule in shown], [0])
    if len(shown) < len(rules):
        say(f"\n{len(shown):,} of {len(rules):,} rules; --limit shows more.")
    elif not rules:
        say("No rule has enough support. Lower --min-support, or check the links with `sqlrel inspect`.")
