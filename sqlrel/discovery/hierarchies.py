"""Guesses a table's link to itself from its shape alone: one row has no parent, and all others lead up to that one."""

from collections import defaultdict

from sqlrel.discovery.keys import may_refer
from sqlrel.discovery.link_choice import MIN_RANGE_COVERED
from sqlrel.discovery.profile import SAMPLE_ROWS
from sqlrel.discovery.survey import Survey
from sqlrel.schema.tables import Link, Table
from sqlrel.sql import nodes

_MIN_ROWS = 5  # numbers drawn at random among n keys form such a tree about once in n times


def guess_hierarchies(survey: Survey, table: Table) -> None:
    keys = [name for name in (survey.alternates.get(table.name), *table.key[:1]) if name and len(table.key) == 1]
    keys = [name for name in keys if table.column(name).type.is_number]
    taken = {*keys, *(name for link in survey.links[table.name] for name in link.columns)}
    columns = [c for c in table.columns if c.name not in taken and c.type.is_number and may_refer(survey, table, c)]
    if not (keys and columns and _MIN_ROWS <= survey.profile.n_rows(table) <= SAMPLE_ROWS):
        return
    for name, spread in survey.profile.spreads(table, columns, is_exact=True).items():
        column, n = table.column(name), spread.n_known
        if n == survey.profile.n_rows(table) - 1 and (
            key := next((key for key in keys if _forms_tree(survey, table, column.name, key)), None)
        ):
            link = Link(table.name, (column.name,), table.name, (key,))
            survey.guess_link(link, f"the name says nothing, but {n:,} rows lead up to the one that has no value")


def _forms_tree(survey: Survey, table: Table, column: str, key: str) -> bool:
    profile = survey.profile
    if profile.spread(table, column).width < MIN_RANGE_COVERED * profile.spread(table, key).width:
        return False
    below = defaultdict(list)
    for own, parent in profile.rows(
        table, nodes.select(nodes.columns_of("t", [key, column]), survey.profile.whole(table))
    ):
        below[parent].append(own)
    reached = [None]
    for row in reached:
        reached += below.pop(row, [])
    return not below
