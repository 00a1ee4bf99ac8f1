"""A ranker as one SELECT: the candidates, their features and scores, and each entity's best."""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence

from sqlglot import exp

from sqlrel.export import trees
from sqlrel.export.model_query import Export, Scored, has_own_cutoffs
from sqlrel.language.terms import Value
from sqlrel.models.model import Model, Output, ranking_of
from sqlrel.schema.problem import Problem
from sqlrel.sql import nodes
from sqlrel.sql.compile.scope import Scope
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.features import feature_columns
from sqlrel.sql.labels.lists import items_of
from sqlrel.sql.nodes import Node, in_order
from sqlrel.sql.ranking.candidates import select_candidates
from sqlrel.sql.ranking.problems import PairProblem, item_name, keys_read, pair_model, tie_breaker
from sqlrel.sql.ranking.steps import CUTOFF, ITEM, Steps, asking, at_most
from sqlrel.wording.identifiers import MAX_NAME_LENGTH, Names


def export_of(model: Model, dialect: Dialect, scored: Scored) -> Export:
    return (ListExport if model.ranking else Export)(model, dialect, scored)


def list_keys(problem: Problem, has_cutoffs: bool) -> list[str]:
    """What says whose list a row is in. The cutoff does only where the scored rows each have their own."""
    return [name for name in problem.examples.key if has_cutoffs or name != problem.cutoff]


def list_outputs(problem: Problem) -> tuple[str, str, str]:
    """The names of a listed item's rank, of the item, and of its score."""
    names = Names(MAX_NAME_LENGTH, taken=[*problem.examples.key, item := item_name(problem)])
    return names.unique("rank"), item, names.unique("score")


class ListExport(Export):
    """Its examples are the pairs, so its features have a row for each candidate."""

    def __init__(self, model: Model, dialect: Dialect, scored: Scored) -> None:
        self.ranker, self.whose = model, list_keys(model.problem, has_own_cutoffs(model, scored))
        super().__init__(pair_model(model), dialect, scored)
        self.entity = []  # no filter on the key can pass the steps that all entities share

    def _define_examples(self) -> list[str]:
        """The rows to score are found as for any model, and then their candidates take their place."""
        problem, ranking, statement = self.ranker.problem, ranking_of(self.ranker), self.statement
        pairs, candidates, self._asked = self.model, self.examples, statement.names.unique("asked")
        with asking(statement, problem):
            self.model, self.examples = self.ranker, self._asked
            super()._define_examples()
            steps = Steps(statement, self._asked)
            query = select_candidates(steps, ranking.sources, ranking.top)
            self._catalogue = steps.catalogue()
        self.model, self.examples = pairs, candidates
        statement.define(candidates, self.dialect.computed_once(query), "The candidates, to score", shared=True)
        return query.named_selects

    def _compute(
        self, source: str, kept: Sequence[str], features: Mapping[str, Value]
    ) -> tuple[Scope, dict[str, Node]]:
        """Some engines run a step again for each reader, so as few features as possible read the candidates."""
        pairs, by_source = self.model.problem, defaultdict[str, dict[str, Value]](dict)
        assert isinstance(pairs, PairProblem)
        for name, feature in features.items():
            keys = keys_read(pairs, feature)
            is_items = keys == {pairs.item} and items_of(self.ranker.problem).are_known_ahead
            step = self._asked if pairs.item not in keys else self._catalogue if is_items else source
            by_source[step][name] = feature
        scope, columns = self._scope(), dict[str, Node]()
        if self.dialect.max_table_reads < sys.maxsize:
            scope.cutoffs = self._asked
        for step, some in by_source.items():
            scope.source = nodes.relation(step, self.examples)
            if step == self._catalogue:
                renamed = {pairs.item: nodes.column(step, ITEM), pairs.cutoff or "": nodes.column(step, CUTOFF)}
                scope.source = nodes.subquery(nodes.select(renamed, nodes.relation(step)), self.examples)
            columns |= feature_columns(scope, some)
        scope.source = nodes.relation(source, self.examples)
        return scope, {name: columns[name] for name in features}

    def key_columns(self, role: str) -> list[str]:
        rank, item, _ = list_outputs(self.ranker.problem)
        return [*self.whose, rank if role == "predictions" else item]

    def _carried(self, source: str) -> dict[str, Node]:
        problem = self.ranker.problem
        item = self.model.problem.examples.column(item_name(problem))
        whose = {name: nodes.column(self._asked, self.keys[name]) for name in self.whose}
        return {**whose, item.name: self.dialect.shown(nodes.column(source, item.name), item.type)}

    def _finish(self, query: exp.Select) -> exp.Select:
        """Joins the scored rows again, which have the keys as the database stores them."""
        source = query.args["from_"].this.alias_or_name
        query.append("joins", nodes.join_by(source, self._asked, self.ranker.problem.examples.key))
        return super()._finish(query)

    def predictions(self) -> exp.Select:
        problem, ranking = self.ranker.problem, ranking_of(self.ranker)
        (rank, item, score), (source, [margin]) = list_outputs(problem), self._add_trees()
        popularity = nodes.column(source, tie_breaker(problem, ranking.sources))
        order = [in_order(margin, True), in_order(popularity, True), in_order(nodes.column(source, item))]
        example = list(nodes.columns_of(source, problem.examples.key).values())
        # With no tree the score is a constant, which not every engine sorts by.
        place = nodes.over(exp.RowNumber(), example, order[not self.model.ensemble.trees :])
        source, (place, margin) = self._stage("place", source, [place, margin], "Each candidate's place in its list")
        carried, [chance] = self._carried(source), trees.unnormalised([margin], Output.LOGISTIC)
        columns = {**{name: carried[name] for name in self.whose}, rank: place, item: carried[item], score: chance}
        return self._finish(nodes.select(columns, nodes.relation(source), where=at_most(place, ranking.top)))
