"""A ranking task seen as two plain ones: of items at a cutoff, and of pairs of an entity and an item."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlrel.language.terms import Field, Own, Step, UserFeature, Value, walk
from sqlrel.models.model import Model, ranking_of
from sqlrel.models.ranking import CandidateSource, SourceKind
from sqlrel.schema.problem import Problem
from sqlrel.schema.question import Question
from sqlrel.schema.tables import Column, Kind, Link, Schema, Table, Type
from sqlrel.sql.labels.lists import items_of
from sqlrel.wording.identifiers import MAX_NAME_LENGTH, Names

SCORE, RANK, COUNT, AGE, FIRST, REPEATS, TREND = "score", "rank", "count", "age", "first", "repeats", "trend"
# What a source says of a candidate beside its score and its rank, and in which words. Model files have these names.
_DETAILS = {
    SourceKind.OWN: {COUNT: "count", AGE: "age of the last", FIRST: "age of the first"},
    SourceKind.POPULAR: {COUNT: "recent count", REPEATS: "share of repeats", TREND: "trend"},
}
_NAME_BYTES = 40  # of a source's name in its columns'


@dataclass(frozen=True)
class PairProblem(Problem):
    """Its examples have the entity's key, the cutoff, an item, and what each source says of the item."""

    @property
    def entity_link(self) -> Link:
        return next(link for link in self.schema.links_from(self.table) if self.item not in link.columns)

    @property
    def item(self) -> str:
        return self.examples.key[-1]

    @property
    def to_item(self) -> tuple[Step, ...]:
        """The step to the item's row; none for a category."""
        links = (link for link in self.schema.links_from(self.table) if self.item in link.columns)
        return tuple(Step(link, True, naming=self.naming) for link in links)


def details_of(source: CandidateSource) -> tuple[str, ...]:
    return tuple(_DETAILS.get(source.kind, ()))


def is_from_a_source(feature: Value) -> bool:
    """Of a pair's features, those are its own columns."""
    return isinstance(feature, Field) and not feature.via


def keys_read(problem: PairProblem, feature: Value) -> frozenset[str]:
    """The columns of the pair's key that a feature starts from."""
    if isinstance(feature, UserFeature):
        return frozenset(problem.entity_link.columns)
    terms = list(walk(feature))
    linked = (
        name
        for each in terms
        if isinstance(each, Step) and each.source == problem.table
        for name in each.source_columns
    )
    return frozenset({*linked, *(each.field.column for each in terms if isinstance(each, Own) and not each.field.via)})


def item_name(problem: Problem) -> str:
    return Names(MAX_NAME_LENGTH, problem.examples.column_names).unique(items_of(problem).name)


def source_columns(problem: Problem, sources: Sequence[CandidateSource]) -> list[dict[str, str]]:
    """For each source, the pairs' column for each thing that it says."""
    names = Names(MAX_NAME_LENGTH, [*problem.examples.column_names, item_name(problem)])
    found = []
    for source in sources:
        name = source.name.encode()[:_NAME_BYTES].decode(errors="ignore")
        words = {SCORE: SCORE, RANK: RANK, **_DETAILS.get(source.kind, {})}
        found.append({part: names.unique(f"{name} ({word})") for part, word in words.items()})
    return found


def tie_breaker(problem: Problem, sources: Sequence[CandidateSource]) -> str:
    """The pairs' column that orders equal scores: the more popular item comes first, and then the lower."""
    columns = zip(sources, source_columns(problem, sources), strict=True)
    return next(names[SCORE] for source, names in columns if source.is_for_everyone)


def pair_problem(problem: Problem, sources: Sequence[CandidateSource]) -> PairProblem:
    item, examples = _item_column(problem), problem.examples
    said = (Column(name, Type.REAL, Kind.NUMBER) for some in source_columns(problem, sources) for name in some.values())
    pairs = replace(examples, columns=(*examples.columns, item, *said), key=(*examples.key, item.name))
    schema, items = problem.schema.with_table(pairs), items_of(problem)
    if items.have_rows:
        schema = replace(schema, links=(*schema.links, _item_link(problem)))
    else:  # so that rows can be matched by it
        schema = schema.with_table(items.table.with_column(replace(items.column, kind=Kind.CATEGORY)))
    question = Question(problem.question.horizon, entity=problem.question.entity, features=problem.question.features)
    return PairProblem(schema, problem.table, problem.target, problem.cutoff, problem.inclusive, (), question)


def pair_model(model: Model) -> Model:
    """The ranker's trees as a plain classifier: of whether a pair's item is in its example's list."""
    problem = pair_problem(model.problem, ranking_of(model).sources)
    return Model(model.estimator, problem, model.ensemble, (False, True), stored_names=model.stored_names)


def item_problem(problem: Problem) -> Problem:
    """The items, which must have rows, are its entities, and the filter on them is its `where`."""
    item, cutoff = _item_column(problem), problem.examples.column(problem.cutoff or "")
    examples = Table(problem.table, (item, cutoff), (item.name, cutoff.name), cutoff.name)
    stored = problem.stored_schema
    schema = Schema((*stored.tables, examples), (*stored.links, _item_link(problem)))
    question = Question(problem.question.horizon, problem.question.items, entity=items_of(problem).table.name)
    return replace(problem, schema=schema, target=None, question=question)


def _item_column(problem: Problem) -> Column:
    items = items_of(problem)
    kind = Kind.NONE if items.have_rows else Kind.CATEGORY
    return Column(item_name(problem), items.column.type, kind, storage=items.column.storage)


def _item_link(problem: Problem) -> Link:
    items = items_of(problem)
    return Link(problem.table, (item_name(problem),), items.table.name, (items.column.name,))
