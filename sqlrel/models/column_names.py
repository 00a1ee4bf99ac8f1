"""The names of a model's features as columns. Its file stores them, so that its views outlast any change of wording."""

from sqlrel.language.terms import UserFeature, Value
from sqlrel.models.model import Model
from sqlrel.schema.problem import Problem
from sqlrel.wording.column_words import column_words
from sqlrel.wording.identifiers import MAX_NAME_LENGTH, Names, identifier


def identifying_columns(problem: Problem) -> list[str]:
    """What an output row starts with: the example table's key or, with no key, all of X's columns."""
    table = problem.examples
    names = (each.name for each in table.as_stored().columns)
    return list(table.key) or [
        name for name in dict.fromkeys([*names, problem.cutoff]) if name and name not in problem.outcome
    ]


def feature_names(model: Model, edition: int | None = None) -> list[str]:
    """A feature keeps the name that the user or the model's file gave it. Any other is named after its English."""
    features = model.ensemble.features
    given: dict[Value, str] = {each: each.name for each in features if isinstance(each, UserFeature)}
    names = Names(MAX_NAME_LENGTH, taken=[*identifying_columns(model.problem), *given.values()])
    return [
        given.get(each)
        or names.unique(model.stored_names.get(each) or identifier(column_words(each, edition), MAX_NAME_LENGTH))
        for each in features
    ]
