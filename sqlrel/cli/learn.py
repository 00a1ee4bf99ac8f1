"""`sqlrel learn` and `sqlrel evaluate`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from sqlrel.cli import options as o
from sqlrel.cli.console import paused, say, show_json, working
from sqlrel.cli.features import features_document, show_features, show_sources
from sqlrel.cli.objective import Objective
from sqlrel.cli.scores import show_assessment
from sqlrel.cli.setup import LEARNERS, make_estimator, named, open_task, steer
from sqlrel.cli.threshold import Threshold
from sqlrel.cli.timing import CommandClock
from sqlrel.errors import SqlrelError, check_choice
from sqlrel.files.kinds import FileKind
from sqlrel.findings import Finding

if TYPE_CHECKING:
    import pandas as pd

    from sqlrel import Task

_N_SHOWN = 10


def learn(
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
    feature: o.Feature = None,
    exclude: o.Exclude = None,
    monotone: o.Monotone = None,
    effort: o.Effort = None,
    sample: o.Sample = None,
    out: Annotated[Path | None, Option(help="Where to save the model.")] = None,
    report: Annotated[Path | None, Option(help="Also write the HTML report here, with no further fits.")] = None,
    learner: o.Learner = "boosting",
    regression: o.Regression = None,
    loss: o.Loss = None,
    tweedie_power: o.TweediePower = None,
    quantile: o.Quantile = None,
    times: o.Times = None,
    class_weight: o.ClassWeight = None,
    settings: o.Settings = None,
    seed: o.Seed = 0,
    folds: o.Folds = None,
    split: o.Split = None,
    score: Annotated[bool, Option(help="Also measure a held-out score, which takes longer.")] = True,
    threshold: Annotated[
        str | None,
        Option(
            metavar="GOAL", help="When to predict a class: 0.7, precision=0.8, recall=0.9, share=0.1 or costs=2:40."
        ),
    ] = None,
    label: Annotated[str | None, Option(help="The class that --threshold is about. By default the second.")] = None,
    show: Annotated[int, Option(min=0, help="Also print this many of the trees or rules.")] = 0,
    time_limit: o.TimeLimit = None,
    threads: o.Threads = None,
    memory_limit: o.MemoryLimit = None,
    as_json: o.Json = False,
) -> None:
    """Learn a model from all labelled examples, and say what it found."""
    deadline = CommandClock(time_limit, settings)
    check_choice("--learner", learner, LEARNERS)
    objective = Objective(learner, regression, loss, tweedie_power, quantile, times, class_weight)
    o.check_output(out, source, schema, kind=FileKind.MODEL)
    o.check_output(report, source, schema, kind=FileKind.REPORT)
    if out and report and out.expanduser().resolve() == report.expanduser().resolve():
        raise SqlrelError(f"--out and --report both name {out}. Give each a file of its own.")
    decision = Threshold(threshold, label, score)
    with working() as warnings:
        from sqlrel.cli.fitting import Fitting
        from sqlrel.monitoring.recording import record_learning
        from sqlrel.validation.splits import make_splits

        asked: dict[str, Any] = {"horizon": horizon, "where": where, "lookback": lookback, "every": every}
        asked |= {"cutoffs": cutoffs, "ignore": ignore, "skip": skip, "new_only": new_only, "items": items}
        asked |= {"features": named("--feature", "NAME=SQL", feature)}
        task = open_task(source, schema, table, target, cutoff, no_cutoff, inclusive, threads, memory_limit, **asked)
        X, y, question = _examples(task, sample, as_json)
        model = make_estimator(task, y, learner, objective.regression, settings, seed, **objective.options(y))
        steer(model, exclude, monotone, effort)
        decision.check_target(model, y)
        splits = make_splits(task, X, y, folds, split, seed, quick=True) if score or split else None
        fitting = Fitting(model, X, y, splits.column if splits else None, deadline, decision, out)
        assessment = None
        if score and splits:
            trials, assessment = fitting.scored(splits)
        else:
            fitting.unscored()
        record_learning(model, assessment, sample)
        if out:
            model.save(out)
        if report:
            from sqlrel.report.performance import Refits
            from sqlrel.report.writing import write_scored_report

            refits = Refits(X, y, splits, trials, assessment) if splits and assessment else None
            write_scored_report(model, report, X, y, refits)
    features = model.features_
    if as_json:
        held_out = asdict(assessment) if assessment else None
        details = {"held_out": held_out, "threshold": decision.as_json(), **features_document(model), "model": out}
        details |= {"report": report}
        show_json({**_describe(task, model, len(y)), "question": question, **details, **warnings.as_json()})
        return
    _show_task(task, model, len(y))
    if assessment:
        show_assessment(assessment, trials[0].yardstick)
    decision.show()
    _show_doubts(model.findings_)
    is_luck = assessment is not None and assessment.found_signal is False
    show_sources(model)
    if features:
        say(f"\nTop features, of {len(features):,}{', which may all be luck' * is_luck}", "bold")
        show_features(model, _N_SHOWN)
    if n_shown := show or (_N_SHOWN if learner == "rules" else 0):
        say("\n" + model.to_text(n_shown))
    say(f"\nSaved the model to {out}." if out else "\nThe model was not saved; add --out model.json to keep it.")
    if report:
        say(f"Wrote the report to {report}.")
    if out and model.fitted_model().ranking:
        say("Next: `sqlrel predict --reasons 2` for the lists, `report` for a page, `export` for SQL.")
    elif out and features and not is_luck:
        say("Next: `sqlrel summarize` for a few rules, `report` for a page, `predict` for scores, `export` for SQL.")


def evaluate(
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
    feature: o.Feature = None,
    exclude: o.Exclude = None,
    monotone: o.Monotone = None,
    effort: o.Effort = None,
    sample: o.Sample = None,
    learner: o.Learner = "boosting",
    regression: o.Regression = None,
    loss: o.Loss = None,
    tweedie_power: o.TweediePower = None,
    quantile: o.Quantile = None,
    times: o.Times = None,
    class_weight: o.ClassWeight = None,
    settings: o.Settings = None,
    seed: o.Seed = 0,
    folds: o.Folds = None,
    split: o.Split = None,
    origins: Annotated[
        int | None, Option(min=1, help="Backtest: learn and score at this many moments in turn.")
    ] = None,
    time_limit: o.TimeLimit = None,
    threads: o.Threads = None,
    memory_limit: o.MemoryLimit = None,
    as_json: o.Json = False,
) -> None:
    """Score a learner on held-out examples.

    They are the latest where the cutoffs differ, and else each of five folds.
    """
    deadline = CommandClock(time_limit, settings)
    check_choice("--learner", learner, LEARNERS)
    objective = Objective(learner, regression, loss, tweedie_power, quantile, times, class_weight)
    with working() as warnings:
        from sqlrel.validation.evaluation import evaluate_on
        from sqlrel.validation.splits import make_splits

        asked: dict[str, Any] = {"horizon": horizon, "where": where, "lookback": lookback, "every": every}
        asked |= {"cutoffs": cutoffs, "ignore": ignore, "skip": skip, "new_only": new_only, "items": items}
        asked |= {"features": named("--feature", "NAME=SQL", feature)}
        task = open_task(source, schema, table, target, cutoff, no_cutoff, inclusive, threads, memory_limit, **asked)
        X, y, question = _examples(task, sample, as_json)
        model = make_estimator(task, y, learner, objective.regression, settings, seed, **objective.options(y))
        steer(model, exclude, monotone, effort)
        model.read_labels(y, len(y))  # refuses a target that no split could learn
        splits = make_splits(task, X, y, folds, split, seed, origins=origins)
        with deadline.scoring(model, len(splits.masks), is_quiet=False):
            found = evaluate_on(model, X, y, splits)
    if as_json:
        show_json({**_describe(task, model, len(y)), "question": question, **found.as_json(), **warnings.as_json()})
    else:
        _show_task(task, model, len(y))
        show_assessment(found, found.yardstick, by_split="rolling" in splits.method)
        _show_doubts(warnings.findings)


def _show_doubts(findings: list[Finding]) -> None:
    """Beside the score, as the warnings themselves may have scrolled away."""
    if doubts := [found for found in findings if found.is_open]:
        named = ", ".join(dict.fromkeys(column for found in doubts for column in found.columns[:3]))
        kinds = ", ".join(dict.fromkeys(found.kind.replace("_", " ") for found in doubts))
        say(f"\nBefore you trust the model, check the warnings of a possible leak: {named or kinds}.", "bold")


def _examples(task: "Task", sample: int | None, is_quiet: bool) -> tuple["pd.DataFrame", "pd.Series", list[str]]:
    """A question is said back before the fit, so that a wrong one can be stopped."""
    X, y, census = task.labelled(sample, 0)
    lines = task.account(X, y, census)
    if (census.counts or task.horizon) and not is_quiet:
        with paused():
            say("\n".join(lines) + "\n")
    return X, y, lines


def _describe(task: "Task", model: Any, n_examples: int) -> dict[str, Any]:
    return {
        "table": task.table,
        "target": task.target,
        "cutoff": task.cutoff,
        "horizon": task.horizon,
        "n_examples": n_examples,
        "estimator": type(model).__name__,
        "guesses": task.db.discovery.guesses(set(task.problem.schema.table_names)),
    }


def _show_task(task: "Task", model: Any, n_examples: int) -> None:
    rows = f"rows of {task.table}" + (f", as of {task.cutoff}" if task.cutoff else "")
    rows = "examples" if task.problem.question.entity else rows
    say(f"{type(model).__name__} for {task.target}, on {n_examples:,} {rows}", "bold")
    if guesses := _describe(task, model, n_examples)["guesses"]:
        say("\nGuessed from the data; `sqlrel inspect` shows why, and writes a schema file to correct it:")
        for guess in guesses:
            say(f"  {guess}")
