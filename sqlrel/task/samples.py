"""Refuses what a sample of the entities cannot compute."""

from collections.abc import Collection, Iterable, Iterator

from sqlglot import exp

from sqlrel.engines.base import Session
from sqlrel.errors import SqlrelError
from sqlrel.language.paths import is_copied, path_name
from sqlrel.language.terms import Earlier, Step, Term, UserFeature, Value, walk
from sqlrel.schema.problem import Problem
from sqlrel.sql import nodes
from sqlrel.sql.labels.lists import is_ranking
from sqlrel.sql.labels.user_features import definition_of
from sqlrel.sql.nodes import Node
from sqlrel.sql.tables import table_rows


def refuse_inexact(problem: Problem, features: Iterable[Value]) -> None:
    """A model that was learned from all the rows may read those of other entities."""
    if problem.is_sampled and is_ranking(problem):
        raise SqlrelError("A ranker counts everyone's rows, and the database holds only a sample. Raise max_rows.")
    for term in (each for feature in features for each in _terms_of(problem, feature)) if problem.is_sampled else ():
        step = Step(term.via[-1].link, False) if isinstance(term, Earlier) and term.via else term
        if isinstance(step, Step) and not is_copied(problem, step):
            raise SqlrelError(
                f"This model reads other entities' rows in {path_name(problem.schema, (step,))}, and the database "
                "holds only a sample. Connect with a higher max_rows; or load the model with no database, and score "
                "in the warehouse with create_views."
            )


def _terms_of(problem: Problem, feature: Value) -> Iterator[Term]:
    for term in walk(feature):
        yield term
        if isinstance(term, UserFeature):
            yield from (step for each in definition_of(problem, term.name).summaries for step in each.path)


def refuse_outsiders(session: Session, problem: Problem, relation: str, columns: Collection[str]) -> None:
    """The examples in the relation would seem to have no rows, if their entities were not drawn."""
    schema, table = problem.schema, problem.entities
    if not problem.is_sampled or not (table.sample or table.implied_by):
        return

    def is_in(name: str, holder: str, column: str) -> Node:
        held, rows = nodes.column("t", column), table_rows(session.dialect, schema.table(holder), "t", [column])
        known = nodes.select({"k": nodes.cast(held, exp.DType.TEXT)}, rows, where=nodes.is_known(held))
        return exp.In(this=nodes.cast(nodes.column("x", name), exp.DType.TEXT), query=exp.Subquery(this=known))

    # An example's rows are all there if any of these columns holds a value that the copy has there.
    owners = [] if problem.entity_link or not table.sample else table.sample.owners
    own = [table.sample.hashed] if table.sample and table.sample.hashed else table.key if not table.key[1:] else ()
    places = [(name, table.name, name) for name in own]
    if link := problem.entity_link:
        places = [(link.columns[0], table.name, link.to_columns[0])]
    places += [(k.columns[0], k.to, k.to_columns[0]) for k in owners if k.to in schema.table_names]
    places += [(k.columns[0], k.table, k.columns[0]) for k in owners if not owners[1:]]
    if not (places := [each for each in places if each[0] in columns]):
        return
    name, is_drawn = places[0][0], nodes.any_of(is_in(*each) for each in places)
    assert is_drawn is not None
    counts = {"n": nodes.count_rows(), "first": exp.Min(this=nodes.column("x", name))}
    is_named = nodes.any_of(nodes.is_known(nodes.column("x", each[0])) for each in places)
    where = nodes.all_of([is_named, nodes.negate(nodes.coalesce(is_drawn, False))])
    [(n, first)] = session.rows(nodes.select(counts, nodes.relation(relation, "x"), where=where))
    if n:
        raise SqlrelError(
            f"The database holds only a sample, which lacks the rows of {n:,} of these examples, such as {name} = "
            f"{first!r}. Score everyone in the warehouse with create_views, or connect with a higher max_rows."
        )
