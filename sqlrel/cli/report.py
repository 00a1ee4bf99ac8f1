"""`sqlrel report`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import sqlrel
from sqlrel.cli import options as o
from sqlrel.cli.console import say, show_json, working
from sqlrel.cli.saved_model import open_estimator
from sqlrel.errors import SqlrelError, resolve_name


def report(
    model_file: o.ModelFile,
    source: o.Source,
    schema: Annotated[
        Path | None, Option(help="The schema file that the model was learned with; what it says is then no guess.")
    ] = None,
    out: Annotated[Path, Option(help="The HTML file to write.")] = Path("report.html"),
    title: Annotated[str | None, Option(help="The heading. By default the question, in words.")] = None,
    class_name: Annotated[
        list[str] | None, Option(metavar="CLASS=NAME", help="What to call a class, as in true=leaves. Repeat it.")
    ] = None,
    folds: o.Folds = None,
    split: o.Split = None,
    refit: Annotated[bool, Option(help="Measure held-out figures, which takes extra fits.")] = True,
    evidence: Annotated[
        bool, Option("--evidence", help="Include the explained examples' keys and database rows.")
    ] = False,
    threads: o.Threads = None,
    memory_limit: o.MemoryLimit = None,
    as_json: o.Json = False,
) -> None:
    """Write one HTML file that shows what a model learned, and how well."""
    o.check_output(out, source, model_file, schema)
    with working() as warnings:
        model = open_estimator(model_file, source, schema, threads, memory_limit)
        names = dict(_class_and_name(text, model.fitted_model().classes) for text in class_name or ())
        sqlrel.write_report(
            model, out, folds=folds, split=split, refit=refit, evidence=evidence, title=title, class_names=names
        )
    if as_json:
        show_json({"out": out, **warnings.as_json()})
    else:
        say(f"Wrote {out}." + (" It holds rows of the database, so share it as you would those." if evidence else ""))


def _class_and_name(text: str, classes: tuple[Any, ...]) -> tuple[Any, str]:
    if not classes:
        raise SqlrelError("The model predicts no classes, so it takes no --class-name. Leave that out.")
    if "=" not in text:
        raise SqlrelError(f"--class-name takes CLASS=NAME, such as {classes[-1]}=leaves, not {text!r}.")
    by_text = {str(label): label for label in classes}
    # A class may itself hold an equals sign, as "<=50K" does.
    starting = [each for each in by_text if text.lower().startswith(f"{each.lower()}=")]
    end = max(map(len, starting), default=text.index("="))
    return by_text[resolve_name(text[:end], by_text, "--class-name: the model has no class")], text[end + 1 :]
