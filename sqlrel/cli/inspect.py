"""`sqlrel inspect`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sqlrel.cli import options
from sqlrel.cli.console import say, show_json, show_table, working
from sqlrel.errors import SqlrelError
from sqlrel.findings import Finding, Severity

_MAX_KINDS = 40


def inspect(
    source: options.Source,
    schema: options.SchemaFile = None,
    write: Annotated[Path | None, Option("--write", metavar="FILE", help="Write an editable schema file.")] = None,
    force: Annotated[bool, Option("--force", help="Let --write replace an existing file.")] = False,
    mermaid: Annotated[bool, Option("--mermaid", help="Print only the diagram.")] = False,
    as_json: options.Json = False,
    threads: options.Threads = None,
    memory_limit: options.MemoryLimit = None,
) -> None:
    """Show tables, keys, links and time columns, each declared or guessed."""
    if mermaid and as_json:
        raise SqlrelError("Choose one of --mermaid and --json. The JSON holds the diagram too.")
    options.check_output(write, source, schema)
    if write and write.expanduser().exists() and not force:
        raise SqlrelError(f"{write} exists. Name another file, or pass --force to replace it.")

    from sqlrel.files import write_text
    from sqlrel.task.database import connect
    from sqlrel.task.inspection import Inspection

    with working() as warned:
        inspection = Inspection(connect(source, schema, threads=threads, memory_limit=memory_limit))
    shown, findings = inspection.as_json(), inspection.findings
    if write:
        write_text(write, inspection.to_toml())
    if as_json:
        warned += map(str, findings)
        warned.findings += findings
        show_json({**shown, **warned.as_json()})
    elif mermaid:
        say(shown["mermaid"])
    else:
        _show(shown, findings)
    if write:
        say(f"Wrote {write}. Check its guesses, then pass it with --schema.", error=True)


def _show(shown: dict[str, Any], findings: list[Finding]) -> None:
    from sqlrel.discovery.unused import summary

    tables = shown["tables"]
    sizes = [
        (
            each["name"],
            "view" if each["is_view"] else "implied" if each["rows"] is None else f"{each['rows']:,}",
            len(each["columns"]),
        )
        for each in tables
    ]
    show_table(["Table", "Rows", "Columns"], sizes, right=[1, 2])
    for heading, topic in (("Key", "key"), ("Time", "time")):
        known = [each for each in tables if each[topic]]
        _show_facts([heading], [([_label(each["name"], each[topic]["columns"])], each[topic]) for each in known])
    links = [([_label(k["table"], k["columns"]), _label(k["to"], k["to_columns"])], k) for k in shown["links"]]
    _show_facts(["Link", "To"], links)
    kinds = [
        ([_label(each["name"], [column["name"]]), column["kind"]], column)
        for each in tables
        for column in each["columns"]
        if column["status"] == "guessed"
    ]
    _show_facts(["Column", "Kind"], kinds[:_MAX_KINDS])
    if kinds[_MAX_KINDS:]:
        say(f"--json lists the {len(kinds) - _MAX_KINDS:,} other guessed kinds.")
    if unused := summary(list(each.values()) for each in shown["unused"]):
        say("\nColumns that are not used (--json lists them all)", style="bold")
        for reason in unused:
            say(f"- {reason}")
    say("\nDiagram (Mermaid; guessed links are dotted)", style="bold")
    say(shown["mermaid"])
    # What needs an answer comes last, where it stays on the screen.
    questions = [ambiguity["message"] for ambiguity in shown["ambiguities"]]
    stopped = [finding for finding in findings if finding.severity is Severity.HANDLED]
    warnings = [finding for finding in findings if finding not in stopped]
    for heading, lines in (
        ("Leaks that a cutoff stops", stopped),
        ("Open questions", questions),
        ("Warnings", warnings),
    ):
        if lines:
            say(f"\n{heading}", style="bold")
            for line in lines:
                say(f"- {line}")


def _label(table: str, columns: list[str]) -> str:
    return f"{table}({', '.join(columns)})" if columns else f"{table}: none"


def _show_facts(headers: list[str], facts: list[tuple[list[str], dict[str, Any]]]) -> None:
    if facts:
        say()
        rows = [[*cells, fact["status"], fact["evidence"]] for cells, fact in facts]
        show_table([*headers, "Status", "Evidence"], rows)
