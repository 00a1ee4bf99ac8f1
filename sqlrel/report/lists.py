"""What a report shows of a ranker alone: a few of its lists, and its sources of candidates with their tables."""

from dataclasses import replace
from typing import Any

from sqlrel.explain.item_list import as_rows
from sqlrel.export.list_scoring import ranked
from sqlrel.language.terms import Field, Step, Value, over
from sqlrel.models.model import Model, ranking_of
from sqlrel.models.ranking import CandidateSource, SourceKind
from sqlrel.report.question import Asked
from sqlrel.report.scored_sample import ScoredSample
from sqlrel.search.sampling import evenly
from sqlrel.sql.labels.lists import items_of
from sqlrel.sql.ranking.problems import source_columns
from sqlrel.wording.ideas import idea_of
from sqlrel.wording.outline import Idea, outline

_N_FEATURES = 12
_N_LISTS, _N_ITEMS, _N_REASONS = 3, 5, 2


def some_lists(sample: ScoredSample) -> list[dict[str, Any]]:
    """The first items of a few examples at the latest cutoff, as rows."""
    problem = sample.model.problem
    latest = sample.X[sample.X[problem.cutoff] == sample.X[problem.cutoff].max()]
    batches = ranked(sample.estimator.scorer(), latest.iloc[evenly(len(latest), _N_LISTS)], _N_ITEMS)
    keys = list(problem.candidates.key)
    return [row for each in batches for row in as_rows(sample.model, each, keys, _N_REASONS).to_pylist()]


def source_meaning(source: CandidateSource, asked: Asked) -> str:
    by = f" {source.group}" if source.group else ""
    return {
        SourceKind.OWN: f"what the {asked.one} has had before" + f" ({source.name})" * any(source.paths),
        SourceKind.POPULAR: f"what most {asked.many}{by and ' with the same' + by} have had lately",
        SourceKind.NEWEST: "what is new",
        SourceKind.TOGETHER: f"what often goes with the {asked.one}'s own items",
        SourceKind.ALIKE: f"what has the same{by} as the {asked.one}'s own items",
    }[source.kind]


def ranker_ideas(model: Model, asked: Asked) -> list[Idea]:
    """All that one source says of a candidate is one idea."""
    sources = ranking_of(model).sources
    named = zip(sources, source_columns(model.problem, sources), strict=True)
    meanings: dict[Value, str] = {
        Field(name): source_meaning(source, asked) for source, names in named for name in names.values()
    }
    ensemble = model.ensemble
    return outline(
        ensemble.features, ensemble.importances, _N_FEATURES, lambda each: meanings.get(each) or idea_of(each)
    )


def by_paths(model: Model) -> Model:
    """To draw: with a count along its path in place of each thing that a source says."""
    problem, sources = model.problem, ranking_of(model).sources
    assert problem.entity_link
    counts: dict[Value, Value] = {
        Field(name): over((Step(problem.entity_link, True), *(next(iter(source.paths), ()) or items_of(problem).path)))
        for source, names in zip(sources, source_columns(problem, sources), strict=True)
        for name in names.values()
    }
    features = tuple(counts.get(each, each) for each in model.ensemble.features)
    return replace(model, ensemble=replace(model.ensemble, features=features))
