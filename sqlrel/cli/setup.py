"""From options to a task and an estimator."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import sqlrel
from sqlrel.errors import SqlrelError, resolve_name, suggest

if TYPE_CHECKING:
    import pandas as pd

LEARNERS = {
    "boosting": ("BoostedTreesClassifier", "BoostedTreesRegressor"),
    "forest": ("ForestClassifier", "ForestRegressor"),
    "rules": ("RuleBoostClassifier", None),
}


def open_task(
    source: str,
    schema: Path | None,
    table: str | None,
    target: str | None,
    cutoff: str | None,
    no_cutoff: bool,
    inclusive: bool | None,
    threads: int | None,
    memory_limit: str | None,
    **question: Any,
) -> "sqlrel.Task":
    if cutoff and no_cutoff:
        raise SqlrelError("Give --cutoff or --no-cutoff, not both.")
    from sqlrel.schema.file import leaving_out, read_schema_file
    from sqlrel.task.database import open_database

    settings = leaving_out(
        read_schema_file(schema), table, question.pop("ignore", None) or (), question.pop("skip", None) or ()
    )
    db = open_database(source, settings, table, threads, memory_limit)
    question["cutoffs"] = ",".join(question["cutoffs"]) if question["cutoffs"] else None
    return sqlrel.Task(db, table, target, False if no_cutoff else cutoff, inclusive, **question)


def named(flag: str, form: str, pairs: list[str] | None) -> dict[str, str] | None:
    found: dict[str, str] = {}
    for pair in pairs or ():
        name, equals, value = (each.strip() for each in pair.partition("="))
        if not (name and equals and value) or name in found:
            raise SqlrelError(f"{flag} takes {form}, with each name once; not {pair!r}.")
        found[name] = value
    return found or None


def steer(estimator: Any, exclude: list[str] | None, monotone: list[str] | None, effort: str | None) -> None:
    signs = named("--monotone", "NAME=1 or NAME=-1", monotone) or {}
    numbers = {name: {"1": 1, "+1": 1, "-1": -1}.get(sign, sign) for name, sign in signs.items()}
    for option, value in (("exclude", exclude), ("monotone", numbers), ("effort", effort)):
        if value and option not in estimator.get_params():
            raise SqlrelError(f"--{option} is for boosting. Leave out --learner, or --{option}.")
        estimator.set_params(**{option: value} if value else {})


def class_named(classes: Sequence[Any], text: str | None) -> Any:
    """The class that `--label` names. With no classes, the text is left for the model to refuse."""
    by_name = {str(label): label for label in classes}
    if text is None or not classes:
        return text
    return by_name[resolve_name(text, by_name, "--label: the model has no class")]


def make_estimator(
    task: "sqlrel.Task",
    y: "pd.Series",
    learner: str,
    regression: bool | None,
    settings: list[str] | None,
    seed: int,
    **options: Any,
) -> Any:
    from sqlrel.sql.labels.lists import is_ranking
    from sqlrel.sql.labels.waits import is_wait

    if regression is None:
        regression = task.is_regression(y)
    name = LEARNERS[learner][regression]
    if is_ranking(task.problem):
        if learner != "boosting" or options:
            raise SqlrelError("Only boosting learns a list, by a loss of its own. Leave out --learner and any loss.")
        name = "BoostedTreesRanker"
    elif is_wait(task.problem):
        if learner != "boosting" or set(options) - {"times"}:
            raise SqlrelError("Only boosting learns a wait, by a loss of its own. Leave out --learner and any loss.")
        name = "BoostedTreesSurvival"
    elif "times" in options:
        raise SqlrelError('--times is for a wait, such as --target "min(TABLE.TIME) - cutoff". Leave it out.')
    if name is None:
        raise SqlrelError(
            "Rules predict classes, and the target is a number. Use another learner, or --classification."
        )
    estimator = getattr(sqlrel, name)(task, random_state=seed, **options)
    known = [option for option in estimator.get_params() if option != "task"]
    for setting in settings or ():
        option, equals, text = setting.partition("=")
        if not equals:
            raise SqlrelError(f"--set takes NAME=VALUE, such as max_depth=3, not {setting!r}.")
        if option not in known:
            raise SqlrelError(f"--set: {name} has no option {option!r}; {suggest(option, known)}")
        try:
            value = json.loads({"none": "null"}.get(text.lower(), text.lower())) if option != "aggregates" else text
        except json.JSONDecodeError:
            value = text
        estimator.set_params(**{option: value})
    return estimator
