"""A ranker as one SELECT: the candidates, their features and scores, and each entity's best."""

from dataclasses import replace

from sqlglot import exp

from sqlrel.export import trees
from sqlrel.export.model_query import Export, Scored, _has_own_cutoffs
from sqlrel.models.model import Ensemble, Output
from sqlrel.models.ranking import ListModel
from sqlrel.schema.problem import Problem
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.names import Names
from sqlrel.sql.ranking.candidates import select_candidates
from sqlrel.sql.ranking.problems import item_name, pair_model, tie_breaker
from sqlrel.sql.ranking.steps import Steps, asking, at_most


def list_keys(problem: Problem, has_cutoffs: bool) -> list[str]:
    """What says whose list a row is in. The cutoff does only where the scored rows each have their own."""
    return [name for name in problem.examples.key if has_cutoffs or name != problem.cutoff]


def list_outputs(problem: Problem) -> tuple[str, str, str]:
    """The names of a listed item's rank, of the item, and of its score."""
    names = Names(Dialect.max_name_length, taken=[*problem.examples.key, item := item_name(problem)])
    return names.unique("rank"), item, names.unique("score")


class ListExport(Export):
    """Its examples are the pairs, so its features have a row for each candidate."""

    def __init__(self, model: ListModel, dialect: Dialect, scored: Scored) -> None:
        self.ranker, self._whose = model, list_keys(model.problem, _has_own_cutoffs(model, scored))
        super().__init__(pair_model(model), dialect, scored)
        self.entity = []  # no filter on the key can pass the steps that all entities share

    def _define_examples(self) -> list[str]:
        problem, ranking, statement = self.ranker.problem, self.ranker.ranking, self.statement
        pairs, candidates = self.model, self.examples
        with asking(statement, problem):
            self.model, self.examples = replace(self.ranker, ensemble=Ensemble((), ())), statement.names.unique("asked")
            super()._define_examples()
            query = select_candidates(Steps(statement, self.examples), ranking.sources, ranking.top)
        self.model, self.examples = pairs, candidates
        self.keys = {name: name for name in (*self._whose, item_name(problem))}
        statement.define(candidates, self.dialect.computed_once(query), "The candidates, to score", shared=True)
        return query.named_selects

    def _carried(self, source: str) -> dict[str, nodes.Node]:
        columns, examples = super()._carried(source), self.model.problem.examples
        return {name: self.dialect.shown(node, examples.column(name).type) for name, node in columns.items()}

    def predictions(self) -> exp.Select:
        problem, ranking = self.ranker.problem, self.ranker.ranking
        (rank, item, score), (source, [margin]) = list_outputs(problem), self._add_trees()
        order = [
            nodes.ordered(each, True) for each in (margin, nodes.column(source, tie_breaker(problem, ranking.sources)))
        ]
        example = list(nodes.columns_of(source, problem.examples.key).values())
        place = nodes.over(
            exp.RowNumber(),
            example,
            [*order[not self.model.ensemble.trees :], nodes.ordered(nodes.column(source, item))],
        )
        source, (place, margin) = self._stage("place", source, [place, margin], "Each candidate's place in its list")
        carried, [chance] = self._carried(source), trees.unnormalised([margin], Output.LOGISTIC)
        columns = {**{name: carried[name] for name in self._whose}, rank: place, item: carried[item], score: chance}
        return self._finish(nodes.select(columns, nodes.relation(source), where=at_most(place, ranking.top)))
