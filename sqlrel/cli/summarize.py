"""`sqlrel summarize`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import sqlrel
from sqlrel.cli import options as o
from sqlrel.cli.console import say, show_json, show_table, working
from sqlrel.cli.saved_model import open_estimator
from sqlrel.files.kinds import FileKind

_MEASURES = ("held_out_score", "full_model_score", "agreement", "n_held_out")


def summarize(
    model_file: o.ModelFile,
    source: o.Source,
    schema: o.ReadingSchema = None,
    out: Annotated[Path | None, Option(help="Where to save the summary, as a model of its own.")] = None,
    max_rules: Annotated[int, Option(help="At most this many rules, up to 10.")] = 10,
    max_conditions: Annotated[int, Option(help="Conditions in a rule, up to 4.")] = 3,
    folds: o.Folds = None,
    split: o.Split = None,
    score: Annotated[bool, Option(help="Measure a held-out score, which takes extra fits.")] = True,
    threads: o.Threads = None,
    memory_limit: o.MemoryLimit = None,
    as_json: o.Json = False,
) -> None:
    """Distil a model into at most ten rules."""
    o.check_output(out, source, model_file, schema, kind=FileKind.MODEL)
    with working() as warnings:
        from sqlrel.validation.splits import make_splits

        model = open_estimator(model_file, source, schema, threads, memory_limit)
        X, y = model.task.examples()
        splits = make_splits(model.task, X, y, folds, split, seed=0, quick=True) if score else None
        summary = model.summarize(X, y, max_rules=max_rules, max_conditions=max_conditions, held_out=splits or False)
        if out:
            summary.save(out)
    measures = {name: getattr(summary, f"{name}_", None) for name in _MEASURES}
    is_classifier = isinstance(summary, sqlrel.SummaryClassifier)
    metric = "roc_auc" if is_classifier else "r2"
    if as_json:
        held_out = {"method": splits.method, "metric": metric, **measures} if splits else None
        rules = [_document(summary, rule) for rule in summary.rules_]
        show_json({"rules": rules, "held_out": held_out, "model": out, "warnings": warnings})
        return
    n = len(summary.rules_)
    rows = "examples" if model.task.problem.question.entity else f"rows of {model.task.table}"
    say(f"{n} rule{'s' * (n != 1)} for {model.task.target}, from {len(X):,} {rows}", "bold")
    say(summary.to_text())
    if splits:
        own, full, agreement = (
            "undefined" if (value := measures[name]) is None else f"{value:.3f}" for name in _MEASURES[:3]
        )
        say(f"\nHeld-out score, on {splits.method}, with both models fitted again without them", "bold")
        same = "share of equal predictions" if is_classifier else "r2 against the full model"
        show_table(["metric", "summary", "full model"], [(metric, own, full), (same, agreement, "")], right=[1, 2])
    say(f"\nSaved the summary to {out}." if out else "\nThe summary was not saved; add --out summary.json to keep it.")


def _document(summary: Any, rule: Any) -> dict[str, Any]:
    return {
        "conditions": [str(condition) for condition in rule.conditions],
        "clause": summary.describe(rule, "clause"),
        **{name: getattr(rule, name) for name in ("label", "weight", "support", "precision", "mean")},
    }
