"""`sqlrel explain`."""

import math
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from sqlrel.cli import options as o
from sqlrel.cli.console import cell, say, show_json, show_table, working
from sqlrel.cli.saved_model import open_scorer
from sqlrel.cli.setup import class_named

if TYPE_CHECKING:
    from sqlrel.explain.evidence import Evidence
    from sqlrel.explain.explanation import Explanation, Reason


def explain(
    model_file: o.ModelFile,
    source: o.Source,
    example: Annotated[
        list[str], Option(metavar="KEY", help="The example's key, or COLUMN=VALUE. Repeat it for several columns.")
    ],
    schema: o.ReadingSchema = None,
    table: o.ScoredTable = None,
    cutoff: o.ScoredCutoff = None,
    label: Annotated[str | None, Option(help="The class whose score to explain.")] = None,
    top: Annotated[int, Option(min=0, help="How many leading features to show, with their evidence.")] = 5,
    rows: Annotated[int, Option(min=0, help="How many rows of evidence to show for each.")] = 5,
    sql: Annotated[bool, Option("--sql", help="Also print the query that returns each feature's rows.")] = False,
    dialect: Annotated[str, Option(help="Of that query: duckdb, sqlite, postgres, mysql or spark.")] = "duckdb",
    threads: o.Threads = None,
    memory_limit: o.MemoryLimit = None,
    as_json: o.Json = False,
) -> None:
    """Say why one example got its score, down to the rows."""
    with working() as warnings:
        from sqlrel.explain.asking import explain_rows
        from sqlrel.explain.picking import pick_examples, pick_items
        from sqlrel.explain.text import threshold_lines
        from sqlrel.export.dialects import dialect_named

        dialect_named(dialect)
        scorer = open_scorer(model_file, source, schema, table, threads, memory_limit)
        model = scorer.model
        chosen, listed = class_named(model.classes, label), None
        if model.ranking:
            listed, keys, explanations = pick_items(scorer, example, table, cutoff, chosen)
        else:
            X, identifying = pick_examples(scorer, example, table, cutoff)
            explanations = list(explain_rows(scorer, X, chosen))
            keys = [{name: X[name][i].as_py() for name in identifying} for i in range(X.num_rows)]
        found = [[(r, each.evidence(r)) for r in _with_rows(each, listed is not None)[:top]] for each in explanations]
    accounts = list(zip(keys, explanations, found, strict=True))
    if as_json:
        examples = [_document(*account, rows, dialect) for account in accounts]
        lists = {} if listed is None else {"list": listed.to_pylist()}
        show_json({"examples": examples, **lists, "threshold": model.threshold, "warnings": warnings})
        return
    if listed is not None:
        cells = [["" if value is None else _line(cell(value)) for value in row.values()] for row in listed.to_pylist()]
        show_table(list(map(_line, listed.column_names)), cells)
        say()
    for i, (key, explanation, leading) in enumerate(accounts):
        named = ", ".join(f"{name} = {cell(value)}" for name, value in key.items())
        say("\n" * bool(i) + _line(f"{table or model.problem.entities.name} with {named}"), "bold")
        _show_sum(explanation, str(model.problem.target), threshold_lines(model), top, listed is not None)
        for reason, evidence in leading if rows or sql else ():
            _show_evidence(reason, evidence, rows)
            if sql:
                say(f"\n{evidence.to_sql(dialect)};")


def _with_rows(explanation: "Explanation", is_listed: bool) -> list["Reason"]:
    """What a source of candidates says of an item is no column of a stored row."""
    from sqlrel.sql.ranking.problems import is_from_a_source

    return [r for r in explanation.reasons if r.contribution and not (is_listed and is_from_a_source(r.feature))]


def _document(
    key: dict[str, Any], explanation: "Explanation", leading: list[tuple["Reason", "Evidence"]], n: int, dialect: str
) -> dict[str, Any]:
    reasons: list[dict[str, Any]] = [
        {"feature": str(each.feature), "value": each.value, "contribution": each.contribution, "text": str(each)}
        | {"idea": each.idea}
        for each in explanation.reasons
    ]
    for leader, evidence in leading:
        reason = reasons[explanation.reasons.index(leader)]
        shown = evidence.rows.head(n).astype(object)
        reason["evidence"] = {
            **{name: getattr(evidence, name) for name in ("table", "measure", "part")},
            "n_rows": len(evidence.rows),
            "rows": shown.where(shown.notna(), None).to_dict("records"),
            "sql": evidence.to_sql(dialect),
        }
    fields = ("prediction", "label", "probability", "scale", "base", "score", "outputs")
    ideas = [{"idea": text, "contribution": amount} for text, amount in explanation.ideas.items()]
    return {"example": key, **{name: getattr(explanation, name) for name in fields}, "ideas": ideas, "reasons": reasons}


def _show_sum(explanation: "Explanation", target: str, notes: list[str], top: int, is_listed: bool) -> None:
    label, prediction = explanation.label, explanation.prediction
    if is_listed:
        say(f"The item's score is {explanation.probability:.3f}.")
    elif explanation.outputs:
        shown = (
            f"{name} {'past the horizon' if math.isnan(value) else cell(value)}"
            for name, value in explanation.outputs.items()
        )
        say(_line(f"Predicted {target}: {', '.join(shown)}"))
    elif explanation.probability is None:
        say(_line(f"Predicted {target}: {cell(prediction)}"))
    else:
        say(_line(f"Predicted {target}: {prediction}. The probability of {label} is {explanation.probability:.1%}."))
    for note in notes:
        say(_line(note))
    say()
    effect = "the score" if is_listed else "the prediction" if label is None else f"the chance of {label}"
    effect = {"log-rate": "the chance that the wait ends soon", "median": "the median"}.get(explanation.scale, effect)
    lines = [(amount, _line(text)) for amount, text in explanation.ledger(top)]
    show_table(["points", _line(f"reason (a plus raises {effect})")], lines, right=[0])


def _show_evidence(reason: "Reason", evidence: "Evidence", n_shown: int) -> None:
    from sqlrel.explain.format_rows import with_dates

    rows, n = evidence.rows, len(evidence.rows)
    say("\n" + _line(reason), "bold")
    if not n:
        say(_line(f"There is no such row of {evidence.table}."))
        return
    counted = f"{n:,} row{'s' * (n != 1)} of {evidence.table}"
    marked = f", {int(rows[evidence.part].sum()):,} of them in the share" if evidence.part else ""
    say(_line(f"From {counted}{marked}" + (f"; the first {n_shown}:" if 0 < n_shown < n else ".")))
    if n_shown:
        shown = with_dates(rows.head(n_shown))
        numeric = [i for i, dtype in enumerate(shown.dtypes) if dtype.kind in "iuf"]
        shown = shown.astype(object).where(shown.notna(), None)
        cells = [[_line(cell(value)) for value in row] for row in shown.itertuples(index=False)]
        show_table([_line(name) for name in shown.columns], cells, numeric)


def _line(text: object) -> str:
    """A line break in a value would pass for a line of ours."""
    return str(text).replace("\n", "\\n")
