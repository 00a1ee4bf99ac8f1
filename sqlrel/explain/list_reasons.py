"""Why each item is in its list: what its sources say of it, in the order of what they added to its score."""

from collections.abc import Iterator

import numpy as np

from sqlrel.language.paths import shared_fields
from sqlrel.language.terms import Field, Value, aggregates_in
from sqlrel.models.contributions import contributions
from sqlrel.models.model import Model, ranking_of
from sqlrel.models.ranking import TARGET_ROWS, SourceKind
from sqlrel.ranking.listing import Listed
from sqlrel.ranking.words import source_fact
from sqlrel.sql.ranking.problems import RANK, keys_read, pair_problem, source_columns
from sqlrel.wording.english import describe_value
from sqlrel.wording.ideas import idea_of

_SLIGHT = 0.1  # a feature of no source is a reason only if it adds this share of what the leading one does


class ListReasons:
    def __init__(self, model: Model) -> None:
        self._model, self._sources = model, ranking_of(model).sources
        self._pairs = pair_problem(model.problem, self._sources)
        self._columns = source_columns(model.problem, self._sources)
        topics: dict[int | str, list[int]] = {i: [] for i in range(len(self._sources))}
        for i, feature in enumerate(model.ensemble.features):
            if (topic := self._topic_of(feature)) is not None:
                topics.setdefault(topic, []).append(i)
        self._topics = list(topics.values())  # the features of each source, and then those of each other idea

    def _topic_of(self, feature: Value) -> int | str | None:
        """A grouping of the target's rows goes with the source that reads the same. None for the entity's own."""
        if isinstance(feature, Field) and not feature.via:
            return next(i for i, names in enumerate(self._columns) if feature.column in names.values())
        if self._pairs.item not in keys_read(self._pairs, feature):
            return None
        if not (match := next((each.path[0] for each in aggregates_in(feature) if each.path[0].is_match), None)):
            return idea_of(feature)
        own = [ours for _, ours in shared_fields(match)]
        groups = [Field(each.column, each.via[1:]) for each in own if each.via]
        for i, source in enumerate(self._sources):
            if source.kind is SourceKind.ALIKE and source.group in groups:
                return i
            is_same_again = source.kind is SourceKind.OWN and source.paths == (TARGET_ROWS,)
            if not groups and (is_same_again if own[1:] else source.is_for_everyone):
                return i
        return None

    def of(self, listed: Listed, n: int) -> list[list[str | None]]:
        """For each place from 1 to n, every listed pair's reason, or None."""
        model, pairs, n_sources = self._model, listed.pairs, len(self._sources)
        added = contributions(model.ensemble, listed.values, np.zeros(len(pairs), dtype=np.intp))[1]
        totals = np.array([added[members].sum(axis=0) for members in self._topics])
        said = [{part: pairs.numbers(name).tolist() for part, name in names.items()} for names in self._columns]
        has_seeds = any(each.kind is SourceKind.TOGETHER for each in self._sources)
        seeds = listed.finder.seeds(pairs, self._pairs) if has_seeds else [None] * len(pairs)

        def facts(row: int, order: list[int]) -> Iterator[str]:
            told = set[SourceKind]()  # a second source of one kind would say much the same
            for topic in order:
                if topic < n_sources and (source := self._sources[topic]).kind not in told:
                    own = {part: values[row] for part, values in said[topic].items()}
                    is_reason = totals[topic, row] > 0 or own[RANK] > 0
                    if is_reason and (text := source_fact(model.problem, source, own, seeds[row])):
                        told.add(source.kind)
                        yield text
                elif topic >= n_sources and totals[topic, row] > _SLIGHT * totals[:, row].max(initial=0):
                    leading = max(self._topics[topic], key=lambda i: added[i, row])
                    yield describe_value(model.ensemble.features[leading], float(listed.values[leading, row]))

        found: list[list[str | None]] = [[None] * len(pairs) for _ in range(n)]
        for row, order in enumerate(np.argsort(-totals, axis=0, kind="stable").T.tolist()):
            for reasons, text in zip(found, facts(row, order), strict=False):
                reasons[row] = text
            found[0][row] = found[0][row] or "fills up the list"
        return found
