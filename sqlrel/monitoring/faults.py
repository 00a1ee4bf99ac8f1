"""The faults in the data that several checks can find, as findings. A column is named as "table.column"."""

import pandas as pd

from sqlrel.findings import Finding, Severity
from sqlrel.schema.tables import Link
from sqlrel.wording.quantities import describe_category, describe_number

LEAST_UNIT_FACTOR = 1.5  # a mile is 1.6 kilometres
_N_NAMED = 3


def stopped_table(table: str, evidence: str, columns: tuple[str, ...]) -> Finding:
    return Finding("stopped_table", Severity.ALARM, evidence, columns, f"Check the job that loads {table!r}.")


def missing_values(name: str, evidence: str) -> Finding:
    return Finding("missing_values", Severity.ALARM, evidence, (name,), "Check the job that fills it.")


def dangling_link(link: Link, evidence: str) -> Finding:
    columns = tuple(f"{link.table}.{name}" for name in link.columns)
    advice = f"Check whether {link.to!r} lacks rows, or {link.table!r} has wrong keys."
    return Finding("dangling_link", Severity.ALARM, evidence, columns, advice)


def changed_unit(name: str, factor: float, where: str) -> Finding:
    times = describe_number(float(f"{max(factor, 1 / factor):.2g}"))
    size = f"{times} times {'larger' if factor > 1 else 'smaller'}"
    evidence = f"{name} is about {size} {where} than it used to be, as if its unit had changed."
    return Finding("changed_unit", Severity.ALARM, evidence, (name,), "Convert it back, or convert all and retrain.")


def new_category(name: str, counts: pd.Series, where: str) -> Finding:
    evidence = f"{name} is {named(counts)}, which is new to the model, in {where}."
    advice = "If it is another spelling of an old category, map it back. Otherwise retrain."
    return Finding("new_category", Severity.ALARM, evidence, (name,), advice)


def lost_category(name: str, evidence: str) -> Finding:
    advice = "Check whether it was renamed, or is no longer loaded."
    return Finding("lost_category", Severity.ALARM, evidence, (name,), advice)


def named(counts: pd.Series) -> str:
    """The commonest few categories."""
    names = list(map(describe_category, counts.nlargest(_N_NAMED).index))
    return " or ".join(names) + " or another" * (len(counts) > _N_NAMED)
