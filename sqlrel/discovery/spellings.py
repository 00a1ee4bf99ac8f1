"""Lets a link of text match where two systems spell one identifier differently."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from sqlglot import exp

from sqlrel.discovery.advice import link_entry
from sqlrel.discovery.containment import folded, is_among, without_hyphens, without_leading_zeros
from sqlrel.discovery.decisions import Decision, Topic
from sqlrel.discovery.survey import OpenQuestion, Survey, is_view
from sqlrel.schema.computed import free_name, with_expression
from sqlrel.schema.tables import Column, Computation, Kind, Link, Table, Type
from sqlrel.sql import nodes


@dataclass(frozen=True)
class _Spelling:
    label: str  # in the name of the column that is added
    ignored: str
    of: Callable[[nodes.Node], nodes.Node]


# The strictest comes first.
_SPELLINGS = (
    _Spelling("lower case", "letter case or final spaces", folded),
    _Spelling("no hyphens", "hyphens, braces or letter case", without_hyphens),
    _Spelling("no leading zeros", "leading zeros or letter case", without_leading_zeros),
)


def fold_links(survey: Survey) -> None:
    """Only a link that would lose rows is changed, since an exact one can use an index."""
    for link in survey.schema.links:
        child, parent = survey.tables[link.table], survey.tables[link.to]
        if parent.implied_by or parent.versions or is_view(child):
            continue
        pairs = zip(map(child.column, link.columns), map(parent.column, link.to_columns), strict=True)
        loose = {
            place: spelling
            for place, (near, far) in enumerate(pairs)
            if _may_fold(near, far) and (spelling := _best_spelling(survey, child, near, parent, far))
        }
        if loose and _stays_unique(survey, parent, link, loose):
            _fold(survey, link, loose)


def _may_fold(near: Column, far: Column) -> bool:
    is_derived = near.computed is not None and near.computed.rule in (Computation.SQL, Computation.WHERE)
    return near.type is far.type is Type.TEXT and not (is_derived or near.is_padded or far.is_padded)


def _best_spelling(survey: Survey, child: Table, near: Column, parent: Table, far: Column) -> _Spelling | None:
    """The one under which most of the values are found that are not found as they are."""
    profile, value = survey.profile, nodes.column("c", "v")
    own, key = (profile.dialect.as_text(nodes.column("t", each.name)) for each in (near, far))
    values = nodes.subquery(nodes.select({"v": own}, profile.whole(child, names=[near.name]), distinct=True), "c")
    keys = profile.whole(parent, names=[far.name])

    def count(*conditions: nodes.Node | None) -> tuple[int, ...]:
        counts = {f"n{i}": exp.Count(this=nodes.when(each, value)) for i, each in enumerate(conditions)}
        return profile.rows(child, nodes.select(counts, values))[0]

    n, n_exact = count(None, is_among(value, key, keys))
    if n == n_exact:
        return None
    found = [is_among(each.of(value), each.of(key), keys) for each in _SPELLINGS]
    is_negative = exp.Like(this=value, expression=nodes.literal("-%"))
    *n_found, n_negative = count(*found, nodes.all_of([is_negative, found[1]]))
    if n_negative:  # -1 is not 1
        n_found[1] = 0
    return _SPELLINGS[n_found.index(max(n_found))] if max(n_found) > n_exact else None


def _stays_unique(survey: Survey, parent: Table, link: Link, loose: dict[int, _Spelling]) -> bool:
    """Keys that differ only in their spelling show that it matters."""
    keys = nodes.columns_of("t", link.to_columns).values()
    return survey.profile.are_unique(parent, [loose[i].of(key) if i in loose else key for i, key in enumerate(keys)])


def _fold(survey: Survey, link: Link, loose: dict[int, _Spelling]) -> None:
    child, exact = survey.tables[link.table], link_entry(survey.schema, link)
    columns, to_columns, copies, derived = list(link.columns), list(link.to_columns), list(exact.columns), {}
    for place, spelling in loose.items():
        copies[place] = free_name(f"exact_{columns[place]}", child.column_names)
        derived[copies[place]] = exp.to_identifier(columns[place], quoted=True).sql("duckdb")
        columns[place] = _with_spelling(survey, link.table, columns[place], spelling)
        to_columns[place] = _with_spelling(survey, link.to, to_columns[place], spelling)
    place, spelling = min(loose.items())
    survey.links[link.table].remove(link)
    changed = replace(link, columns=tuple(columns), to_columns=tuple(to_columns))
    survey.unfolded[changed] = link
    survey.guess_link(changed, f"some values match only apart from {spelling.ignored}")
    text = (
        f"Some values of {link.table}.{link.columns[place]} differ from those in {link.to} only in "
        f"{spelling.ignored}, so the link ignores that. To compare exactly"
    )
    entry = replace(exact, columns=tuple(copies), to_columns=link.to_columns)
    survey.questions.append(OpenQuestion(link.table, exact.columns, text, (entry,), derived))


def _with_spelling(survey: Survey, table_name: str, name: str, spelling: _Spelling) -> str:
    """Adds a column, so that keys keep their spelling in scores and in the user's own conditions."""
    table = survey.tables[table_name]
    if table.column(name).kind is None and table.key != (name,):
        table = table.with_column(replace(table.column(name), kind=Kind.NONE))
        survey.guessed.append(Decision(table_name, Topic.KIND, (name,), True, "a link reads it", "identifier"))
    expression = spelling.of(exp.Column(this=nodes.name(name)))
    table, added = with_expression(table, f"{name} ({spelling.label})", Type.TEXT, expression)
    survey.update(table)
    return added
