"""`sqlrel learn` and `sqlrel evaluate`."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from sqlrel.cli import options as o
from sqlrel.cli.console import say, show_json, show_table, working
from sqlrel.cli.setup import LEARNERS, make_estimator, open_task
from sqlrel.cli.timing import Deadline
from sqlrel.errors import check_choice

if TYPE_CHECKING:
    from sqlrel import Task
    from sqlrel.validation.assessment import Assessment

_N_SHOWN = 10


def learn(
    source: o.Source,
    schema: o.SchemaFile = None,
    table: o.Table = None,
    target: o.Target = None,
    cutoff: o.Cutoff = None,
    no_cutoff: o.NoCutoff = False,
    inclusive: o.Inclusive = None,
    out: Annotated[Path | None, Option(help="Where to save the model.")] = None,
    learner: o.Learner = "boosting",
    regression: o.Regression = None,
    settings: o.Settings = None,
    seed: o.Seed = 0,
    folds: o.Folds = None,
    split: o.Split = None,
    score: Annotated[bool, Option(help="Measure a held-out score first, which takes extra fits.")] = True,
    show: Annotated[int, Option(min=0, help="Also print this many of the trees or rules.")] = 0,
    time_limit: o.TimeLimit = None,
    threads: o.Threads = None,
    memory_limit: o.MemoryLimit = None,
    as_json: o.Json = False,
) -> None:
    """Learn a model from all labelled examples, and say what it found."""
    deadline = Deadline(time_limit, settings)
    check_choice("--learner", learner, LEARNERS)
    o.check_output(out, source, schema)
    with working() as warnings:
        from sqlrel.validation.assessment import assess, make_splits

        task = open_task(source, schema, table, target, cutoff, no_cutoff, inclusive, threads, memory_limit)
        X, y = task.examples()
        model = make_estimator(task, y, learner, regression, settings, seed)
        splits = make_splits(task, X, y, folds, split, seed, quick=True) if score or split else None
        with deadline.fitting(model, is_scored=score):
            model.fit(X.drop(columns=splits.column) if splits and splits.column else X, y)
        assessment = None
        if score and splits:
            # The fit on all examples has warned already, and each split would say the same in other words.
            with deadline.scoring(model, len(splits.masks), is_quiet=True):
                assessment = assess(model, X, y, splits)
        if out:
            model.save(out)
    described = zip(model.features_, model.get_feature_names_out(), model.feature_importances_.tolist(), strict=True)
    features = [{"feature": str(feature), "name": name, "importance": share} for feature, name, share in described]
    if as_json:
        held_out = asdict(assessment) if assessment else None
        details = {"held_out": held_out, "features": features, "model": out, "warnings": warnings}
        show_json({**_describe(task, model, len(y)), **details})
        return
    _show_task(task, model, len(y))
    if assessment:
        _show_assessment(assessment, model)
    if features:
        say(f"\nTop features, of {len(features):,}", "bold")
        rows = [(f"{each['importance']:.0%}", each["feature"]) for each in features[:_N_SHOWN]]
        show_table(["importance", "feature"], rows, right=[0])
    if n_shown := show or (_N_SHOWN if learner == "rules" else 0):
        say("\n" + model.to_text(n_shown))
    say(f"\nSaved the model to {out}." if out else "\nThe model was not saved; add --out model.json to keep it.")
    if out and features:
        say("Next: `sqlrel summarize` for a few rules, `report` for a page, `predict` for scores, `export` for SQL.")


def evaluate(
    source: o.Source,
    schema: o.SchemaFile = None,
    table: o.Table = None,
    target: o.Target = None,
    cutoff: o.Cutoff = None,
    no_cutoff: o.NoCutoff = False,
    inclusive: o.Inclusive = None,
    learner: o.Learner = "boosting",
    regression: o.Regression = None,
    settings: o.Settings = None,
    seed: o.Seed = 0,
    folds: o.Folds = None,
    split: o.Split = None,
    time_limit: o.TimeLimit = None,
    threads: o.Threads = None,
    memory_limit: o.MemoryLimit = None,
    as_json: o.Json = False,
) -> None:
    """Score a learner on held-out examples.

    They are the latest where entities recur with several cutoffs, and else each of five folds.
    """
    deadline = Deadline(time_limit, settings)
    check_choice("--learner", learner, LEARNERS)
    with working() as warnings:
        from sqlrel.validation.assessment import assess, make_splits

        task = open_task(source, schema, table, target, cutoff, no_cutoff, inclusive, threads, memory_limit)
        X, y = task.examples()
        model = make_estimator(task, y, learner, regression, settings, seed)
        model._read_labels(y, len(y))  # refuses a target that no split could learn
        splits = make_splits(task, X, y, folds, split, seed)
        with deadline.scoring(model, len(splits.masks), is_quiet=False):
            assessment = assess(model, X, y, splits)
    if as_json:
        show_json({**_describe(task, model, len(y)), **asdict(assessment), "warnings": warnings})
    else:
        _show_task(task, model, len(y))
        _show_assessment(assessment, model)


def _describe(task: "Task", model: Any, n_examples: int) -> dict[str, Any]:
    return {
        "table": task.table,
        "target": task.target,
        "cutoff": task.cutoff,
        "n_examples": n_examples,
        "estimator": type(model).__name__,
        "guesses": task.db._discovery.guesses(set(task._problem.schema.table_names)),
    }


def _show_task(task: "Task", model: Any, n_examples: int) -> None:
    as_of = f", as of {task.cutoff}" if task.cutoff else ""
    say(f"{type(model).__name__} for {task.target}, on {n_examples:,} rows of {task.table}{as_of}", "bold")
    if guesses := _describe(task, model, n_examples)["guesses"]:
        say("\nGuessed from the data; `sqlrel inspect` shows why, and writes a schema file to correct it:")
        for guess in guesses:
            say(f"  {guess}")


def _show_assessment(assessment: "Assessment", model: Any) -> None:
    def shown(value: float) -> str:
        return (
            "undefined" if math.isnan(value) else f"{value:,.3f}" if abs(value) >= 0.01 or not value else f"{value:.2g}"
        )

    say(f"\nHeld-out score, on {assessment.method}", "bold")
    baseline = "majority baseline" if hasattr(model, "predict_proba") else "mean baseline"
    rows = [(name, shown(value), shown(assessment.baseline[name])) for name, value in assessment.scores.items()]
    show_table(["metric", "model", baseline], rows, right=[1, 2])
