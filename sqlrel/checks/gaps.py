"""What a schema leaves open: tables whose rows have no time, and tables and files that nothing reaches."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from sqlrel.checks.context import Scene
from sqlrel.findings import Finding, Severity, setting
from sqlrel.schema.tables import Link, Table
from sqlrel.sources.tabular import Unread
from sqlrel.sql import nodes

_N_NAMED = 8
_CHECKED_PARENTS = 2000
_NEARLY_ALL = 0.98


def check_undated(scene: Scene, tables: Iterable[Table]) -> None:
    undated = [table.name for table in tables if not (table.time or table.static) and _may_grow(scene, table)]
    if undated:
        *others, last = map(repr, undated)
        subject = f"Tables {', '.join(others)} and {last} have" if others else f"Table {last} has"
        evidence = f"{subject} no time column, so rows added after a cutoff may be visible."
        advice = (
            f'In the schema file give {"each" if others else "it"} time = "COLUMN", '
            "time = false if it never changes, or skip = true."
        )
        scene.findings.append(Finding("undated_table", Severity.QUESTION, evidence, (), advice))


def _may_grow(scene: Scene, table: Table) -> bool:
    # A table that the example looks up counts too: going on to its parent and back down reaches its newer rows.
    links = scene.schema.links_from(table.name)
    is_one_of_many = any(not table.key or table.symmetric or not set(table.key) <= set(link.columns) for link in links)
    return is_one_of_many and not any(_is_part_of_event(scene, table, link) for link in links)


def _is_part_of_event(scene: Scene, table: Table, link: Link) -> bool:
    """As lines are of an invoice: none is without them, so they came with it, and rightly take its time."""
    parent, examples = scene.schema.table(link.to), scene.cutoffs.examples
    is_dated = scene.time_of(parent) and not parent.versions and not parent.implied_by
    if not is_dated or any(column.type.is_moment for column in table.columns):
        return False
    is_event = len(scene.schema.links_from(parent.name)) + len(scene.schema.links_from(table.name)) > 1
    looked_up = {each.to for each in scene.schema.links_from(examples)} if examples else set()
    if not is_event or parent.name in (examples, *looked_up):
        return False
    join = nodes.join(scene.rows(table, "child"), scene.matches(link, "child", "t"), left=True)
    keys = [nodes.column("t", name) for name in link.to_columns]
    counted = {"n": nodes.call("count", nodes.column("child", link.columns[0]))}
    counts = scene.fetch(
        table, nodes.select(counted, scene.some_rows(parent, _CHECKED_PARENTS), joins=[join], group=keys)
    )
    return bool((counts["n"] > 0).mean() >= _NEARLY_ALL)


def unused_tables(names: Sequence[str], start: str | None) -> Iterator[Finding]:
    """`start` is the table that a task is about."""
    if names:
        evidence = (
            f"No link leads from {start} to {_listed(names)}, so the model cannot use that data."
            if start
            else f"No link reaches {_listed(names)}, so tasks on other tables cannot use that data."
        )
        fix = setting(names[0], "links", [{"columns": "COLUMN", "to": start or "TABLE"}])
        yield Finding(
            "unused_table", Severity.WARNING, evidence, (), "To bring in a table, name its link: for one", fix
        )


def unused_files(files: Iterable[Unread]) -> Iterator[Finding]:
    by_advice = defaultdict(list)
    for file in files:
        by_advice[file.advice].append(file.name)
    for advice, names in by_advice.items():
        yield Finding("unused_file", Severity.WARNING, f"Not read: {_listed(names)}.", (), advice)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_N_NAMED]) + (f" and {len(names) - _N_NAMED:,} more" if names[_N_NAMED:] else "")
