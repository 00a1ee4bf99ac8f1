"""`write_report`: gathers what the page shows, and writes it."""

from typing import Any

import sqlrel
from sqlrel import progress
from sqlrel.errors import SqlrelError
from sqlrel.estimators.base import Estimator
from sqlrel.files import PathLike, replacing
from sqlrel.markup import templates
from sqlrel.report import charts, performance, phrases, schema_map
from sqlrel.report.cautions import find_cautions
from sqlrel.report.effects import top_features
from sqlrel.report.examples import explain_examples
from sqlrel.report.rules import summarize
from sqlrel.report.study import check_database, labelled_examples, study_sample
from sqlrel.schema.question import NO_QUESTION
from sqlrel.task import inputs
from sqlrel.task.account import in_a_sentence
from sqlrel.wording.outline import outline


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
) -> None:
    """Writes one HTML file on a fitted model, which works offline.

    `X` and `y` are what the model was fitted on; by default all of the task's labelled examples. Held-out figures come
    from fitting copies on `folds` random folds or by the column `split`; with `refit=False` there are only training
    figures. `evidence` adds the explained examples' keys and database rows.
    """
    _check_options(model, folds, split, refit, evidence)
    with replacing(path) as draft:  # first, so that a bad path is refused before the work
        check_database(model)
        shown = _gather(model, *labelled_examples(model, X, y), folds, split, refit, evidence)
        draft.write_text(render(shown), encoding="utf-8")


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


def _gather(
    estimator: Estimator, X: Any, y: Any, folds: int | None, split: str | None, refit: bool, evidence: bool
) -> dict[str, Any]:
    study = study_sample(estimator, X, y)
    cautions = find_cautions(study)
    refits = performance.refit_on_splits(estimator, X, y, folds, split) if refit and study.predicts else None
    has_reasons = study.predicts and bool(estimator.features_)
    features, summary = top_features(study), summarize(study, refits) if has_reasons else None
    dialect = estimator.task.db._dialect
    described = [*(each.feature for each in features), *(summary.rules if summary else ())]
    return {
        "model": study.model,
        "question": in_a_sentence(study.model.problem) if study.model.problem.question != NO_QUESTION else None,
        "n_examples": len(y),
        "n_sampled": len(study.y),
        "cautions": cautions,
        "training": performance.on_training_rows(study) if study.predicts else None,
        "held_out": performance.on_held_out(study, refits) if refits else None,
        "summary": summary,
        "schema": schema_map.map_schema(study.model),
        "features": features,
        "ideas": outline(study.model.ensemble.features, study.model.ensemble.importances, len(features)),
        "forms": {item: [estimator.describe(item, form, dialect) for form in ("clause", "sql")] for item in described},
        "examples": explain_examples(study, evidence) if has_reasons else [],
        "evidence": evidence,
    }


def render(shown: dict[str, Any]) -> str:
    progress.report("Drawing")
    helpers = {"charts": charts, "say": phrases, "layout": schema_map, "version": sqlrel.__version__}
    return templates(__package__).get_template("page.html").render(**shown, **helpers)
