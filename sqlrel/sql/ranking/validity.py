"""Refuses a list target, an option of one, or a stored ranker that has no meaning under the schema."""

from sqlrel.errors import SqlrelError
from sqlrel.language.terms import Field, Holds, Step, Test, over
from sqlrel.language.validity import check_feature
from sqlrel.models.model import Model, ranking_of
from sqlrel.models.ranking import SourceKind
from sqlrel.schema.problem import Problem
from sqlrel.sql.labels.lists import is_ranking, items_of
from sqlrel.sql.labels.questions import check_question
from sqlrel.sql.labels.references import WHERE
from sqlrel.sql.ranking.problems import item_problem, pair_problem


def check_ranking(problem: Problem) -> None:
    question = problem.question
    if not is_ranking(problem):
        if question.new_only or question.items:
            option = "new_only" if question.new_only else "items"
            raise SqlrelError(f'{option} is for a target such as "list(TABLE.COLUMN)", with a horizon. Leave it out.')
    elif not question.entity:
        raise SqlrelError(
            "A list is predicted for entities, at cutoffs that sqlrel generates. Name the entities' table with "
            "--table, leave out --cutoff, and list any particular moments with --cutoffs."
        )
    elif not (items := items_of(problem)).have_rows and question.items:
        raise SqlrelError(
            f"items is a filter on the item's row, but {items.name!r} is a category, and has no table. "
            "Filter the target instead: list(...) FILTER (WHERE ...)."
        )
    elif question.items:
        try:
            check_question(item_problem(problem))
        except SqlrelError as error:
            raise SqlrelError(str(error).replace(WHERE, "The filter on the items (items)")) from None


def check_ranker(model: Model) -> None:
    """Raises ValueError, with the reason."""
    if not model.estimator.endswith("Ranker") or not is_ranking(model.problem):
        raise ValueError("it has candidates, but is no ranker of a list")
    sources, items = ranking_of(model).sources, items_of(model.problem)
    pairs = pair_problem(model.problem, sources)
    to_entity = (Step(pairs.entity_link, True),)
    for source in sources:
        for path in filter(None, source.paths):
            check_feature(pairs, over((*to_entity, *path)))
            if path[-1].target != items.table.name or all(step.up for step in path):
                raise ValueError(f"its source {source.name!r} does not lead to items")
        if source.kind in (SourceKind.ALIKE, SourceKind.NEWEST) and not items.have_rows:
            raise ValueError(f"its source {source.name!r} needs a table of items")
        if group := source.group:
            start = pairs.to_item if source.kind is SourceKind.ALIKE else to_entity
            check_feature(pairs, Holds(Test(Field(group.column, (*start, *group.via)), "missing")))
    for feature in model.ensemble.features:
        check_feature(pairs, feature)
