"""Lets a link of text match as many databases do: whatever the letter case, and without final spaces."""

from dataclasses import replace

from sqlglot import exp

from sqlrel.discovery.containment import folded, is_among
from sqlrel.discovery.decisions import Decision, Topic
from sqlrel.discovery.survey import Survey, is_view
from sqlrel.schema.computed import with_expression
from sqlrel.schema.tables import Column, Kind, Link, Rule, Table, Type
from sqlrel.schema.writer import toml_key
from sqlrel.sql import nodes


def fold_links(survey: Survey) -> None:
    """Only a link that would lose rows is changed, since an exact one can use an index."""
    for link in survey.schema.links:
        child, parent = survey.tables[link.table], survey.tables[link.to]
        if parent.implied_by or parent.versions or is_view(child):
            continue
        pairs = list(zip(map(child.column, link.columns), map(parent.column, link.to_columns), strict=True))
        loose = [(a, b) for a, b in pairs if _may_fold(a, b) and _n_rescued(survey, child, a, parent, b)]
        if loose and _stays_unique(survey, parent, link, [far.name for _, far in loose]):
            _fold(survey, link, loose)


def _may_fold(near: Column, far: Column) -> bool:
    is_derived = near.computed is not None and near.computed.rule in (Rule.SQL, Rule.WHERE)
    return near.type is far.type is Type.TEXT and not (is_derived or near.is_padded or far.is_padded)


def _n_rescued(survey: Survey, child: Table, near: Column, parent: Table, far: Column) -> int:
    """The different values that are found only once they are folded."""
    profile = survey.profile
    value, key = (profile.dialect.as_text(nodes.column("t", each.name)) for each in (near, far))
    values = nodes.subquery(nodes.select({"v": value}, profile.whole(child), distinct=True), "c")
    value = nodes.column("c", "v")
    found = [is_among(value, key, profile.whole(parent)), is_among(folded(value), folded(key), profile.whole(parent))]
    counts = {f"n{i}": exp.Count(this=nodes.when(each, value)) for i, each in enumerate(found)}
    [(n_exact, n_folded)] = profile.rows(child, nodes.select(counts, values))
    return n_folded - n_exact


def _stays_unique(survey: Survey, parent: Table, link: Link, loose: list[str]) -> bool:
    """Keys that differ only in case show that case matters."""
    keys = nodes.columns_of("t", link.to_columns)
    return survey.profile.are_unique(parent, [folded(key) if name in loose else key for name, key in keys.items()])


def _fold(survey: Survey, link: Link, loose: list[tuple[Column, Column]]) -> None:
    columns, to_columns = list(link.columns), list(link.to_columns)
    for near, far in loose:
        place = columns.index(near.name)
        columns[place] = _with_folded(survey, link.table, near.name)
        to_columns[place] = _with_folded(survey, link.to, far.name)
    changed = replace(link, columns=tuple(columns), to_columns=tuple(to_columns))
    survey.links[link.table].remove(link)
    survey.guess_link(changed, "some values match only apart from letter case and final spaces")
    survey.read_names()
    name = loose[0][0].name
    survey.doubt(
        survey.tables[link.table],
        f"Some values of {link.table}.{name} differ from those in {link.to} only in letter case or final spaces, so "
        f"the link ignores both. To compare exactly, link by a copy that you list under derived in "
        f"[tables.{toml_key(link.table)}].",
    )


def _with_folded(survey: Survey, table_name: str, name: str) -> str:
    """Adds a column, so that keys keep their spelling in scores and in the user's own conditions."""
    table = survey.tables[table_name]
    if table.column(name).kind is None and table.key != (name,):
        table = table.with_column(replace(table.column(name), kind=Kind.NONE))
        survey.guessed.append(Decision(table_name, Topic.KIND, (name,), True, "a link reads it", "identifier"))
    expression = folded(exp.Column(this=nodes.name(name)))
    survey.tables[table_name], added = with_expression(table, f"{name} (lower case)", Type.TEXT, expression)
    return added
