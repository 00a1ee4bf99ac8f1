"""The commands, under one root."""

from typing import Annotated

import typer

import sqlrel
from sqlrel.cli.examples import examples
from sqlrel.cli.explain import explain
from sqlrel.cli.export import export
from sqlrel.cli.inspect import inspect
from sqlrel.cli.learn import evaluate, learn
from sqlrel.cli.mine import mine
from sqlrel.cli.monitor import monitor
from sqlrel.cli.predict import predict
from sqlrel.cli.report import report
from sqlrel.cli.retrain import retrain
from sqlrel.cli.summarize import summarize

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    inspect,
    examples,
    learn,
    evaluate,
    mine,
    predict,
    explain,
    summarize,
    report,
    export,
    monitor,
    retrain,
):
    # Left to itself, the list of commands cuts each summary off in mid-sentence.
    app.command(short_help=str(command.__doc__).partition("\n")[0])(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"sqlrel {sqlrel.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Learn from a multi-table database, and export the result as SQL."""
