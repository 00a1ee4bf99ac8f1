"""Rearranges a finished query for the limits of Oracle's MySQL, in ways that MariaDB accepts too."""

from collections import Counter, defaultdict

from sqlglot import exp

from sqlrel.sql.nodes import Node
from sqlrel.sql.printing import commented

# On disk a row holds 8,000 bytes, and the running state of one variance takes 24.
_MAX_RUNNING_AGGREGATES = 300


def sort_wide_groups(query: exp.Select) -> None:
    """Has many aggregates computed over sorted rows, so that their running states need no temporary table."""
    for select in (group.parent_select for group in query.find_all(exp.Group)):
        assert select
        if sum(map(_n_aggregates, select.expressions)) > _MAX_RUNNING_AGGREGATES:
            select.set("operation_modifiers", [exp.Var(this="SQL_BIG_RESULT")])


def _n_aggregates(column: Node) -> int:
    """Any function that is called by name may be one."""
    return sum(1 for _ in column.find_all(exp.AggFunc, exp.Anonymous))


def unshare_steps(query: exp.Select) -> None:
    """Writes out a step wherever it is read, if that is in several places.

    MySQL can crash when a shared step spills to disk, and MariaDB computes it for each reader anyway.
    """
    steps, readers, n_reads = query.ctes, defaultdict[str, list[exp.Table]](list), Counter[str]()

    def note_reads(node: Node, times: int) -> None:
        for table in node.find_all(exp.Table):
            readers[table.name].append(table)
            n_reads[table.name] += times

    query.set("with_", None)
    note_reads(query, 1)
    for step in reversed(steps):  # a step reads only earlier ones
        note_reads(step.this, n_reads[step.alias])
    # Each copy of a parameter would need a value of its own.
    shared = {step.alias for step in steps if n_reads[step.alias] > 1 and not _has_parameter(step)}
    for step in (step for step in steps if step.alias in shared):
        subquery = exp.Subquery(this=commented(f"Step {step.alias}", step.this))
        for table in readers[step.alias]:
            table.set("alias", table.args.get("alias") or step.args["alias"].copy())
            table.set("this", subquery)
    kept = [step for step in steps if step.alias not in shared]
    query.set("with_", exp.With(expressions=kept) if kept else None)


def _has_parameter(step: Node) -> bool:
    return any(each.name == "?" for each in step.find_all(exp.Var))
