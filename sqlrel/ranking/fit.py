"""A ranker's fit: choose the sources, gather the latest cutoffs' candidates, and boost trees on a sample of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sqlrel import budget, progress
from sqlrel.compute.examples import Examples
from sqlrel.errors import SqlrelError
from sqlrel.language.paths import is_exact, is_whole
from sqlrel.language.terms import Value
from sqlrel.models.model import Ensemble
from sqlrel.models.ranking import CandidateSource, Ranking
from sqlrel.ranking.choosing import candidates_wanted, choose_sources
from sqlrel.ranking.features import pair_features
from sqlrel.ranking.labels import ListedItems
from sqlrel.ranking.offering import offered_sources
from sqlrel.ranking.pairs import Pairs, by_cutoff, finding, pair_values
from sqlrel.schema.problem import Problem
from sqlrel.search.params import TreeOptions
from sqlrel.search.sampling import evenly
from sqlrel.search.sizing import worth_their_paths
from sqlrel.search.steering import Steering, Wishes
from sqlrel.sql.ranking.problems import RANK, item_name, pair_problem, source_columns
from sqlrel.trees.block import Block
from sqlrel.trees.boosting import new_booster
from sqlrel.trees.growing import assemble
from sqlrel.trees.labels import Labels
from sqlrel.trees.losses import LogLoss
from sqlrel.trees.pool import Pool
from sqlrel.trees.rounding import with_short_leaves
from sqlrel.trees.thresholds import noise_of

_EXAMPLES_PER_CUTOFF = 4000
_CHOOSING = 500, 3  # the sources are chosen on at least so many examples, or else on so many cutoffs
_ENOUGH_HITS, _CUTOFFS = 10_000, (2, 6)  # between the fewest and the most cutoffs, earlier ones are added until then
_MOST_HITS, _MOST_PAIRS, _MISSES_PER_HIT = 33_000, 100_000, 30  # that the trees learn from
_MISSES_WEIGHT = 4  # of all misses together, against all hits
_ROUNDS, _HITS_PER_ROUND, _RATE = (30, 200), 5, 0.05
_QUICK_TREES, _QUICK_PAIRS = 30, 30_000  # that choose the features
_GATHERING_TIME = 0.5  # the share of a time limit


def fit_ranker(
    examples: Examples,
    lists: ListedItems,
    top: int,
    trees: TreeOptions,
    most: int | None,
    wishes: Wishes,
    random: np.random.Generator,
) -> tuple[Ranking, Ensemble]:
    problem, effort = examples.problem, wishes.effort
    most, trees = most or effort.features, replace(trees, step=effort.step)
    # As in the metric, an example counts the same however long its list is.
    worth = lists.weights / np.clip(lists.sizes, 1, top)
    ranking, pairs, is_hit = _gather(examples, lists, worth, top, effort.examples)
    chosen, labels, offset = _sample(pairs.examples, is_hit, worth[pairs.examples])
    of_pairs = pair_problem(problem, ranking.sources)
    steering = Steering(of_pairs, wishes)
    features = [*steering.own, *filter(steering.allows, pair_features(problem, of_pairs, ranking.sources))]
    steering.warn_of_unmet_names()
    progress.report("Computing features")
    values = pair_values(examples.session, of_pairs, pairs.take(chosen), features)
    whole = np.array([is_whole(of_pairs, of_pairs.table, each) for each in features])
    noise = np.array([0.0 if is_exact(each) else noise_of(1.0) for each in features])
    block = Block(values, features.__getitem__, whole, noise)
    trees = replace(trees, directions=steering.directions(block))
    ensemble = _boost(block, labels, trees, most, steering.kept(features), random)
    return ranking, replace(ensemble, base=(ensemble.base[0] + offset,))


def _gather(
    examples: Examples, lists: ListedItems, worth: np.ndarray, top: int, scale: float
) -> tuple[Ranking, Pairs, np.ndarray]:
    """The latest cutoffs try every source. Earlier ones get only those that were chosen."""
    problem, parts, hits = examples.problem, list[Pairs](), list[np.ndarray]()
    cutoffs = by_cutoff(examples)[-_CUTOFFS[1] :]
    waiting = [each[evenly(len(each), int(scale * _EXAMPLES_PER_CUTOFF))] for each in cutoffs]

    def add_a_cutoff(sources: Sequence[CandidateSource]) -> np.ndarray:
        progress.report("Finding candidates", len(parts), _CUTOFFS[1])
        with finding(examples.session, problem) as finder:
            parts.append(finder.candidates(examples.rows, positions := waiting.pop(), sources, 1))
        hits.append(lists.hold(parts[-1].examples, parts[-1].rows[item_name(problem)]))
        return positions

    offered = offered_sources(problem)
    tried = add_a_cutoff(offered)
    while waiting and len(tried) < _CHOOSING[0] and len(parts) < _CHOOSING[1]:
        tried = np.append(tried, add_a_cutoff(offered))
    pairs, is_hit = Pairs.joined(parts), np.concatenate(hits)
    ranks = np.array([pairs.numbers(each[RANK]) for each in source_columns(problem, offered)])
    room = len(tried) * candidates_wanted(max(map(len, cutoffs)), top)
    sources = choose_sources(offered, ranks, is_hit * worth[pairs.examples], room)
    pairs, is_offered = _narrowed(problem, pairs, offered, sources)
    n_true, is_taken = lists.sizes[tried].sum(), is_offered.any(axis=0)
    recalls = [round(float(is_hit[each].sum() / n_true), 4) for each in (*is_offered, is_taken)]
    sources = [replace(each, recall=recall) for each, recall in zip(sources, recalls, strict=False)]
    ranking = Ranking(tuple(sources), top, recalls[-1], round(float(is_taken.sum() / len(tried)), 1))

    n_tried = len(parts)
    parts[:], hits[:] = [pairs.take(np.flatnonzero(is_taken))], [is_hit[is_taken]]
    while waiting and not budget.must_stop(_GATHERING_TIME):
        if n_tried + len(parts) > _CUTOFFS[0] and sum(map(np.sum, hits)) >= scale * _ENOUGH_HITS:
            break
        add_a_cutoff(sources)
    return ranking, Pairs.joined(parts), np.concatenate(hits)


def _narrowed(
    problem: Problem, pairs: Pairs, offered: Sequence[CandidateSource], sources: Sequence[CandidateSource]
) -> tuple[Pairs, np.ndarray]:
    """With the columns that the chosen sources alone would give; and source by pair, whether it offers that one."""
    before = dict(zip((replace(each, size=1) for each in offered), source_columns(problem, offered), strict=True))
    columns = {name: pairs.rows[name] for name in (*problem.examples.key, item_name(problem))}
    is_offered = []
    for source, names in zip(sources, source_columns(problem, sources), strict=True):
        columns |= {name: pairs.rows[before[replace(source, size=1)][part]] for part, name in names.items()}
        is_offered.append(columns[names[RANK]].to_numpy() <= source.size)
        columns[names[RANK]] = pc.if_else(is_offered[-1], columns[names[RANK]], None)
    return Pairs(pa.table(columns), pairs.examples), np.array(is_offered)


def _sample(examples: np.ndarray, is_hit: np.ndarray, worth: np.ndarray) -> tuple[np.ndarray, Labels, float]:
    """Some pairs of the examples that have a hit, their labels, and the log-odds that undo the sampling."""
    can_teach = np.bincount(examples, is_hit)[examples] > 0
    hits, misses = np.flatnonzero(is_hit), np.flatnonzero(can_teach & ~is_hit)
    if not len(hits) or not len(misses):
        found = "every candidate is" if len(hits) else "no candidate is"
        raise SqlrelError(
            f"There is nothing to learn a ranking from: at the latest cutoffs, {found} in its example's list. "
            "Check the target and any filter on the items, or try another horizon."
        )
    random = np.random.default_rng(0)
    some_hits = random.permutation(hits)[:_MOST_HITS]
    some_misses = random.permutation(misses)[: min(_MOST_PAIRS - len(some_hits), _MISSES_PER_HIT * len(some_hits))]
    chosen = np.sort(np.concatenate([some_hits, some_misses]))
    weights = worth[chosen] * np.where(
        is_hit[chosen], 1 / worth[some_hits].sum(), _MISSES_WEIGHT / worth[some_misses].sum()
    )
    odds = _MISSES_WEIGHT * worth[hits].sum() / worth[~is_hit].sum()
    return chosen, Labels(is_hit[chosen, None].astype(float), weights / weights.mean()), float(np.log(odds))


def _boost(
    block: Block, labels: Labels, trees: TreeOptions, most: int, asked: Sequence[Value], random: np.random.Generator
) -> Ensemble:
    """With no linear start: trees give equal candidates exactly equal scores, on every engine."""
    loss, some = LogLoss(1), evenly(len(labels), _QUICK_PAIRS)
    progress.report("Choosing the features")
    pool = Pool(len(some))
    pool.add(replace(block, values=block.values[:, some]))
    quick = new_booster(pool, labels.take(some), loss, trees.quick(labels.take(some), loss))
    quick.add_trees(trees.n_trees(_QUICK_TREES), np.random.default_rng(0))
    kept = {*asked, *map(pool.feature, worth_their_paths(pool, quick.gains(), max(most - len(asked), 1)))}
    pool = Pool(len(labels))
    pool.add(block.take(np.flatnonzero([block.feature(i) in kept for i in range(len(block))])))
    params = replace(trees, learning_rate=trees.learning_rate or trees.step * _RATE).final(labels, loss)
    booster = new_booster(pool, labels, loss, params)
    n_rounds = trees.n_rounds or trees.n_trees(int(np.clip(labels.targets.sum() / _HITS_PER_ROUND, *_ROUNDS)))
    booster.add_trees(n_rounds, random, until=1, stage="Boosting")
    ensemble = assemble(pool, list(map(with_short_leaves, booster.trees)), booster.base, loss.output).without_unused()
    order = np.argsort(-np.array(ensemble.importances), kind="stable")
    return ensemble.with_features(list(dict.fromkeys([*(ensemble.features[i] for i in order), *asked])))
