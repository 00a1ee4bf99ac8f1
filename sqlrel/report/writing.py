"""`write_report`: gathers what the page shows, and writes it."""

from collections.abc import Mapping
from typing import Any
from warnings import catch_warnings

import sqlrel
from sqlrel import progress
from sqlrel.errors import SqlrelError, SqlrelWarning
from sqlrel.estimators.base import Estimator
from sqlrel.explain.describing import describe_item
from sqlrel.files import PathLike, replacing
from sqlrel.files.kinds import FileKind
from sqlrel.markup import templates
from sqlrel.models.model import Label
from sqlrel.report import charts, ideas, lists, performance, phrases, schema_map
from sqlrel.report.cautions import find_cautions
from sqlrel.report.examples import explain_examples
from sqlrel.report.gains import measure_gains
from sqlrel.report.question import Asked, ask
from sqlrel.report.rivals import rival_named
from sqlrel.report.rules import summarize
from sqlrel.report.scored_sample import ScoredSample, check_database, labelled_examples, score_sample
from sqlrel.report.verdict import result_of, trust_in
from sqlrel.report.weaknesses import find_weaknesses
from sqlrel.task import inputs
from sqlrel.task.coverage import Time, show_time
from sqlrel.task.schedule import end_of_data


def write_report(
    model: Estimator,
    path: PathLike,
    X: Any = None,
    y: Any = None,
    *,
    folds: int | None = None,
    split: str | None = None,
    refit: bool = True,
    evidence: bool = False,
    title: str | None = None,
    class_names: Mapping[Label, str] | None = None,
) -> None:
    """Writes one HTML file on a fitted model, which works offline.

    `X` and `y` are what the model was fitted on; by default all of the task's labelled examples. Held-out figures come
    from fitting copies on `folds` random folds or by the column `split`; with `refit=False` there are only training
    figures. `evidence` adds the explained examples' keys and database rows. `title` replaces the question as the
    heading, and `class_names` says what to call some or all classes, as in `{True: "leaves", False: "stays"}`.
    """
    _check_options(model, folds, split, refit, evidence)
    _check_wording(title, class_names)
    with replacing(path, FileKind.REPORT) as draft:  # first, so that a bad path is refused before the work
        check_database(model)
        asked = ask(model.fitted_model(), class_names or {})
        X, y = labelled_examples(model, X, y)
        sample = score_sample(model, X, y)
        refits = performance.refit_on_splits(model, X, y, folds, split) if refit and sample.predicts else None
        draft.write_text(render(_gather(sample, X, refits, asked, evidence) | {"title": title}), encoding="utf-8")


def write_scored_report(model: Estimator, path: PathLike, X: Any, y: Any, refits: performance.Refits | None) -> None:
    """The same page, from the held-out fits that `sqlrel learn` has made already."""
    with replacing(path, FileKind.REPORT) as draft:
        X, y = labelled_examples(model, X, y)
        shown = _gather(score_sample(model, X, y), X, refits, ask(model.fitted_model(), {}), evidence=False)
        draft.write_text(render(shown | {"title": None}), encoding="utf-8")


def _check_options(model: object, folds: object, split: object, refit: object, evidence: object) -> None:
    if not isinstance(model, Estimator):
        raise SqlrelError(f"A report needs a fitted sqlrel model, not a {type(model).__name__}.")
    inputs.check_whole("folds", folds, 2, also=(None,))
    inputs.check_flag("refit", refit)
    inputs.check_flag("evidence", evidence)
    if not isinstance(split, str | None):
        raise SqlrelError(f"split must name a column of the example table, not {split!r}.")
    if (folds or split) and not refit:
        raise SqlrelError(
            "--folds and --split say how to refit. Leave them out, or leave out --no-refit (refit=False)."
        )


def _check_wording(title: object, class_names: object) -> None:
    if title is not None and not (isinstance(title, str) and title.strip()):
        raise SqlrelError(f"title must be some text, not {title!r}. Leave it out for the question as the heading.")
    if not isinstance(class_names, Mapping | None):
        raise SqlrelError(f'class_names must map classes to names, such as {{True: "leaves"}}, not {class_names!r}.')


def _gather(
    sample: ScoredSample, X: Any, refits: performance.Refits | None, asked: Asked, evidence: bool
) -> dict[str, Any]:
    estimator, model, cautions = sample.estimator, sample.model, find_cautions(sample)
    has_values = not model.ranking  # for each example, to chart and to explain
    training = performance.on_training_rows(sample) if sample.predicts and (has_values or not refits) else None
    held_out = performance.on_held_out(sample, refits) if refits else None
    measured = held_out or training
    has_reasons = has_values and sample.predicts and bool(estimator.features_)
    cards = ideas.leading_ideas(sample, asked.named(model.classes)) if has_values else []
    summary = summarize(sample, refits) if has_reasons else None
    dialect, cutoff = estimator.task.db.dialect, model.problem.cutoff
    described = [*(each.effect.feature for each in cards), *(each.rule for each in (summary.rules if summary else ()))]
    as_of = _end_of_data(sample) if described else None
    return {
        "model": model,
        "sample": sample,
        "asked": asked,
        "dates": phrases.dates(X[cutoff]) if cutoff in X else "",
        "tested_dates": phrases.dates(X[cutoff].iloc[refits.held_out]) if refits and cutoff in X else "",
        "result": result_of(model, measured, asked) if measured else None,
        "trust": trust_in(model, measured, cautions, asked),
        "weaknesses": find_weaknesses(sample, held_out, refits, asked) if held_out and refits else [],
        "gains": measure_gains(sample, held_out, refits) if held_out and refits else None,
        "cautions": cautions,
        "training": training,
        "held_out": held_out,
        "summary": summary,
        "schema": schema_map.map_schema(model if has_values else lists.by_paths(model)),
        "cards": cards,
        "list_ideas": [] if has_values else lists.ranker_ideas(model, asked),
        "dialect": dialect,
        "as_of": "" if as_of is None else show_time(as_of),
        "forms": {
            item: [describe_item(model, item, form, dialect, as_of) for form in ("clause", "sql")] for item in described
        },
        "examples": explain_examples(sample, asked, evidence) if has_reasons else [],
        "lists": lists.some_lists(sample) if model.ranking and evidence else [],
        "evidence": evidence,
    }


def _end_of_data(sample: ScoredSample) -> Time | None:
    """For entities, which have no cutoff of their own. As of now, none of an older database might pass the filter."""
    problem = sample.model.problem
    if not problem.question.entity:
        return None
    with sample.estimator.task.db.engine.session() as session, catch_warnings(action="ignore", category=SqlrelWarning):
        return end_of_data(session, problem)


def render(shown: dict[str, Any]) -> str:
    progress.report("Drawing")
    helpers: dict[str, Any] = {"charts": charts, "say": phrases, "layout": schema_map, "ideas": ideas}
    helpers |= {"rival_named": rival_named, "source_meaning": lists.source_meaning}
    return templates(__package__).get_template("page.html").render(**shown, **helpers, version=sqlrel.__version__)
