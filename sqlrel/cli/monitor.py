"""`sqlrel monitor`."""

import math
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from sqlrel.cli import options as o
from sqlrel.cli.console import say, show_json, show_table, working
from sqlrel.cli.saved_model import open_estimator
from sqlrel.cli.scores import _shown
from sqlrel.findings import Severity

if TYPE_CHECKING:
    from sqlrel.models.model import Model
    from sqlrel.monitoring.checkup_result import Checkup

ALARM_STATUS = 3
Since = Annotated[
    str | None, Option(metavar="CUTOFF", help="The first cutoff that is new to the model. By default, from its record.")
]


def monitor(
    model_file: o.ModelFile,
    source: o.Source,
    schema: o.ReadingSchema = None,
    since: Since = None,
    as_of: Annotated[
        str | None,
        Option(
            metavar="MOMENT", help="What the data should reach, such as 'now'. By default now, if the source is live."
        ),
    ] = None,
    sample: o.Sample = None,
    threads: o.Threads = None,
    memory_limit: o.MemoryLimit = None,
    as_json: o.Json = False,
) -> None:
    """Say how a model has done since its training, and what has drifted.

    The exit status is 3 if there is an alarm, and 2 after an error.
    """
    with working() as warnings:
        from sqlrel.monitoring import checkup

        model = open_estimator(model_file, source, schema, threads, memory_limit)
        found = checkup.monitor(model, since=since, as_of=as_of, sample=sample)
    if as_json:
        document = found.as_json()
        show_json({**document, "warnings": warnings, "findings": document["findings"] + warnings.as_json()["findings"]})
    else:
        show_training(model.fitted_model())
        _show_periods(model.fitted_model(), found)
        _show_drifts(found)
        _show_findings(found)
    if found.alarm:
        raise Exit(ALARM_STATUS)


def show_training(model: "Model") -> None:
    from sqlrel.monitoring.scores import main_metric
    from sqlrel.monitoring.times import from_stored
    from sqlrel.task.coverage import show_time

    say(f"{model.estimator} for {model.problem.target or 'a label'}", "bold")
    if not (training := model.training):
        return
    cutoffs = " to ".join(dict.fromkeys(show_time(from_stored(each)) for each in training.cutoffs))
    say(f"Trained on {training.day}, on {training.n_examples:,} examples{f' as of {cutoffs}' * bool(cutoffs)}.")
    if (held_out := training.held_out) and (metric := main_metric(model)) in held_out.scores:
        ends = " to ".join(map(_shown, held_out.interval))
        say(f"Held out, {metric} was {_shown(held_out.scores[metric])}{f' ({ends})' * bool(ends)}.")


def _show_periods(model: "Model", found: "Checkup") -> None:
    if not (periods := found.periods):
        return
    metric, first = found.metric, periods[0]
    means = [] if math.isnan(first.actual) else ["actual", "predicted"]
    decisions = [name for name in ("accuracy", "precision", "recall", "coverage") if name in first.scores]
    rivals = [name for name in first.baselines if name not in ("majority", "constant")]  # which always get a half
    rows = [
        (
            each.name,
            f"{each.n_examples:,}",
            *(_shown(getattr(each, name)) for name in means),
            *(_shown(each.scores[name]) for name in (*decisions, metric)),
            "" if math.isnan(each.interval[0]) else " to ".join(map(_shown, each.interval)),
        )
        for each in periods
    ]
    say("\nOn outcomes that have settled since" if found.since else "\nOn the labelled examples", "bold")
    headers = ["cutoff", "examples", *means, *decisions, metric, "95% interval"]
    show_table(headers, rows, right=range(1, len(headers)))
    if model.threshold is not None:
        say(f"Precision and recall are of {model.classes[1]}, predicted from a probability of {model.threshold:.3g}.")
    if rivals:
        say(f"\n{metric} beside the baselines", "bold")
        beside = [(p.name, _shown(p.scores[metric]), *(_shown(p.baselines[name]) for name in rivals)) for p in periods]
        show_table(["cutoff", "model", *rivals], beside, right=range(1, len(rivals) + 2))


def _show_drifts(found: "Checkup") -> None:
    if not found.drifts:
        return
    say("\nDrifted features", "bold")
    rows = [
        (
            f"{each.importance:.0%}",
            f"{each.feature}\n  {each.group} for {each.now:.0%} of the examples, and for {each.before:.0%} in training",
            ", ".join(kind.replace("_", " ") for kind in each.causes),
        )
        for each in found.drifts
    ]
    show_table(["importance", "feature", "likely cause"], rows, right=[0])


def _show_findings(found: "Checkup") -> None:
    say()
    for each in found.findings:
        is_alarm = each.severity is Severity.ALARM
        say(f"{'alarm' if is_alarm else 'note'}: {each}", "bold red" * is_alarm)
    if not found.alarm:
        say(f"No alarm{f', as of {found.as_of}' * bool(found.as_of)}.", "bold")
