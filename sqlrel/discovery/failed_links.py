"""Says why a column that is named after a table is not linked to it, and what would link it."""

from sqlglot import exp

from sqlrel.discovery.advice import shape_of
from sqlrel.discovery.containment import Containment
from sqlrel.discovery.survey import OpenQuestion, Survey
from sqlrel.schema.computed import free_name
from sqlrel.schema.file import LinkSettings
from sqlrel.schema.tables import Link, Table, Type
from sqlrel.sql import nodes


def report_failed_link(survey: Survey, link: Link, found: Containment) -> None:
    table, parent, [column], [key] = survey.tables[link.table], survey.tables[link.to], link.columns, link.to_columns
    start = f"{table.name}.{column} is named after {parent.name}, but"
    is_cast = parent.column(key).type is Type.TEXT and table.column(column).type is not Type.TEXT
    if found.n_found and is_cast and survey.profile.n_unique(parent, (key,), as_numbers=True) is None:
        whole = nodes.cast(exp.Column(this=nodes.name(column)), exp.DType.BIGINT)
        text = f"{start} the keys there repeat when read as numbers, so it is not linked. To compare them as text"
        _offer_respelling(survey, link, text, nodes.cast(whole, exp.DType.TEXT).sql("duckdb"))
    elif found.n_found:
        survey.offer_link(link, f"{start} only {found}, so it is not linked. If it should be")
    elif (own := _shape(survey, table, column)) == (other := _shape(survey, parent, key)):
        text = f"{start} none of its values is found there, so it is not linked. Check that both come from one system."
        survey.doubt(table, text, link.columns)
    else:
        text = (
            f"{start} none of its values is found there, so it is not linked. They look like {own}, and the keys like "
            f"{other}. If an expression SQL turns one into the other"
        )
        _offer_respelling(survey, link, text, "SQL")


def _shape(survey: Survey, table: Table, name: str) -> str:
    is_text = table.column(name).type is Type.TEXT
    return shape_of(survey.profile.text_range(table, name).last if is_text else survey.profile.spread(table, name).high)


def _offer_respelling(survey: Survey, link: Link, text: str, sql: str) -> None:
    name = free_name(f"respelled_{link.columns[0]}", survey.tables[link.table].column_names)
    entry = LinkSettings((name,), link.to, link.to_columns)
    survey.questions.append(OpenQuestion(link.table, link.columns, text, (entry,), {name: sql}))
