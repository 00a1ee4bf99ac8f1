"""`sqlrel retrain`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import sqlrel
from sqlrel.cli import options as o
from sqlrel.cli.console import say, show_json, show_table, working
from sqlrel.cli.monitor import Since, show_training
from sqlrel.cli.saved_model import open_estimator
from sqlrel.cli.scores import _shown
from sqlrel.files.kinds import FileKind

if TYPE_CHECKING:
    from sqlrel.monitoring.retraining import Comparison


def retrain(
    model_file: o.ModelFile,
    source: o.Source,
    out: Annotated[Path, Option(help="Where to save the new model. It cannot be the old one's file.")],
    schema: o.ReadingSchema = None,
    since: Since = None,
    sample: o.Sample = None,
    threads: o.Threads = None,
    memory_limit: o.MemoryLimit = None,
    as_json: o.Json = False,
) -> None:
    """Learn a saved model's task again, and compare the new model with the old."""
    o.check_output(out, source, model_file, schema, kind=FileKind.MODEL)
    with working() as warnings:
        old = open_estimator(model_file, source, schema, threads, memory_limit)
        result = sqlrel.retrain(old, since=since, sample=sample)
        result.model.save(out)
    if as_json:
        show_json({**result.as_json(), "model": out, **warnings.as_json()})
        return
    show_training(new := result.model.fitted_model())
    if result.comparison:
        _show_comparison(result.comparison)
    if new.flagged_share is not None:
        say(f"\nThe threshold is now {new.threshold:.3g}, so that it still flags the same share of the rows.")
    elif new.threshold is not None:
        say(f"\nThe threshold stays at {new.threshold:.3g}. It was not chosen again.")
    say(f"\nSaved the new model to {out}. {model_file}, and any views made from it, are as they were.")


def _show_comparison(found: "Comparison") -> None:
    say(f"\nOld and new, on {found.rows}", "bold")
    rows = [(name, _shown(old), _shown(found.new[name])) for name, old in found.old.items() if name in found.new]
    show_table(["metric", "old", "new"], rows, right=[1, 2])
    say("Neither has learned from these: the new one was fitted a second time without them.")
    low, high = map(_shown, found.interval)
    say(f"New less old, {found.metric} is {_shown(found.difference)}, with a 95% interval of {low} to {high}.")
    say(found.verdict, "bold")
