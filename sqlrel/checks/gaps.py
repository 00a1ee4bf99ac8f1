"""What a schema leaves open: tables whose rows have no time, and tables and files that nothing reaches."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from sqlrel.checks.context import DAY, LONGEST_MONTH, AuditContext
from sqlrel.findings import Finding, Severity, setting
from sqlrel.schema.layouts import comes_with_parent
from sqlrel.schema.tables import Link, Table
from sqlrel.sources.tabular import Unread
from sqlrel.sql import nodes

_N_NAMED = 8
_CHECKED_PARENTS = 2000
_NEARLY_ALL, _WITH_LINES = 0.98, 0.9
_FEWEST_STEPS = 10


def check_undated(context: AuditContext, tables: Iterable[Table], planned: Collection[str] = ()) -> None:
    """The `planned` tables need no time, as their coming rows are counted by a planned date."""
    undated = [table for table in tables if not (table.time or table.static) and _may_grow(context, table)]
    for table in undated:
        context.amend_table(table, uncounted=True)
    if undated := [table for table in undated if table.name not in planned]:
        *others, last = (repr(table.name) for table in undated)
        subject = f"Tables {', '.join(others)} and {last} have" if others else f"Table {last} has"
        evidence = (
            f"{subject} no time column, so rows may have been added after a cutoff. No feature counts or sums "
            "those rows, though they still serve as lookups and links."
        )
        advice = f'Give {"each" if others else "it"} a time, with time = "COLUMN". If {undated[0].name} never changes'
        fix = setting(undated[0].name, "time", False)
        context.findings.append(Finding("undated_table", Severity.WARNING, evidence, (), advice, fix))


def _may_grow(context: AuditContext, table: Table) -> bool:
    if comes_with_parent(context.schema, table):
        return False
    # A table that the example looks up counts too: going on to its parent and back down reaches its newer rows.
    links = context.schema.links_from(table.name)
    if any(not table.key or table.symmetric or not set(table.key) <= set(link.columns) for link in links):
        events = [link for link in links if _is_event(context, table, link)]
        return not any(_is_calendar(context, link) or _all_have_one(context, table, link) for link in events)
    # A row that only some events have, as a return is to an order, came later.
    events = [link for link in links if _is_event(context, table, link)] * (table.name != context.cutoffs.examples)
    return any(link.to != context.cutoffs.examples and not _all_have_one(context, table, link) for link in events)


def _is_event(context: AuditContext, table: Table, link: Link) -> bool:
    """Whether the link leads to something that happens at once, as an invoice does, and can lend its time."""
    parent, examples = context.schema.table(link.to), context.cutoffs.examples
    born = None if parent.versions or parent.implied_by else context.births(parent)
    if born is None or any(column.type.is_moment for column in table.columns):
        return False
    if parent.name in (examples, *(each.to for each in context.schema.links_from(examples or ""))):
        looks = context.sample(parent).cutoffs  # an entity is looked at long after it began
        return bool(np.mean(np.isfinite(looks) & (looks - born <= DAY * context.is_calendar)) >= _NEARLY_ALL)
    return len(context.schema.links_from(parent.name)) + len(context.schema.links_from(table.name)) > 1


def _is_calendar(context: AuditContext, link: Link) -> bool:
    """With one row for each day, or other step, it is the time of the rows that reference it."""
    births = context.births(context.schema.table(link.to))
    assert births is not None
    gaps = np.diff(np.sort(births[np.isfinite(births)]))
    is_regular = len(gaps) >= _FEWEST_STEPS and 0 < np.median(gaps) <= LONGEST_MONTH * gaps.min()
    return bool(is_regular) and not context.schema.links_from(link.to)


def _all_have_one(context: AuditContext, table: Table, link: Link) -> bool:
    """Few invoices are without lines, so they came with it."""
    parent = context.schema.table(link.to)
    join = nodes.join(context.rows(table, "child"), context.matches(link, "child", "t"), left=True)
    keys = [nodes.column("t", name) for name in link.to_columns]
    counted = {"n": nodes.call("count", nodes.column("child", link.columns[0]))}
    counts = context.fetch(
        table, nodes.select(counted, context.some_rows(parent, _CHECKED_PARENTS), joins=[join], group=keys)
    )
    return bool((counts["n"] > 0).mean() >= _WITH_LINES)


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
