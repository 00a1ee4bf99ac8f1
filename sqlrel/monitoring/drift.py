"""Which features are spread otherwise now than in training, by more than chance, seasons and time would explain."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sqlrel.compute.examples import Examples
from sqlrel.compute.values import compute, path_of
from sqlrel.findings import Finding, Severity
from sqlrel.language.terms import Earlier, Holds, Path, Value, aggregates_in, walk
from sqlrel.models.model import Model
from sqlrel.models.training import Distribution
from sqlrel.monitoring.dependencies import accumulates, matched_by, places_read, summarised_column
from sqlrel.monitoring.distributions import MAX_EXAMPLES, columns_for, memberships
from sqlrel.monitoring.faults import LEAST_UNIT_FACTOR, changed_unit, missing_values, new_category
from sqlrel.search.categories import entities_of
from sqlrel.sql.compile.histories import OWNER
from sqlrel.wording.quantities import describe_category, describe_number

_TOLERATED = 0.15  # a share may always move by so much
_CHANCE = 1.63  # Kolmogorov and Smirnov's bound, which chance passes once in a hundred
_ALARMING_IMPORTANCE = 0.1
_NEW_SHARE, _FEWEST_WITH_CATEGORY = 0.05, 10


@dataclass(frozen=True)
class Drift:
    feature: str
    importance: float
    group: str  # the values whose share moved most, such as "at most 3"
    before: float  # their share of the examples in training
    now: float
    columns: tuple[str, ...]  # that the feature reads, each as "table.column"
    causes: tuple[str, ...] = ()  # the kinds of the findings on those columns


@dataclass(frozen=True)
class Reference:
    distributions: Sequence[Distribution]
    n_entities: int
    elapsed: float  # the time since its last cutoff, as a multiple of the time from its first to its last


def compare(model: Model, reference: Reference, examples: Examples) -> tuple[list[Drift], list[Finding]]:
    """The drifted features, and what the columns behind them suggest."""
    problem, drifts, findings = model.problem, [], list[Finding]()
    importances = dict(zip(model.ensemble.features, model.ensemble.importances, strict=True))
    known = [
        each for each in reference.distributions if each.value in importances or summarised_column(problem, each.value)
    ]
    entities = entities_of(examples)
    for before, column in zip(
        known, columns_for(examples, model.long_histories, [d.value for d in known]), strict=True
    ):
        n = min(int(entities.max()) + 1, _n_independent(examples, before.value, column))
        chance = _CHANCE * math.sqrt(1 / n + 1 / min(reference.n_entities, MAX_EXAMPLES))
        allowed = _TOLERATED + chance + _with_time(model, before, reference.elapsed)
        shares = memberships(column, before.points).mean(axis=1)
        excess = _excess(before, shares)
        if excess.max() > allowed and before.value in importances:
            at = int(excess.argmax())
            columns = tuple(sorted(".".join(each) for each in places_read(problem, before.value)))
            moved = _group(before, at), before.shares[at], float(shares[at])
            drifts.append(Drift(str(before.value), importances[before.value], *moved, columns))
        if place := summarised_column(problem, before.value):
            findings += _causes(".".join(place), before, column, entities, excess > allowed, chance)
    return drifts, findings


def _n_independent(examples: Examples, value: Value, column: np.ndarray) -> int:
    """Examples that see the same rows, as those of one airport do, move together."""
    if any(isinstance(term, Earlier) and term.via for term in walk(value)):
        return len(pd.unique(column))
    paths = {path_of(examples.problem, each) for each in aggregates_in(value)}
    return min((_n_groups(examples, path) for path in paths if path), default=len(column))


def _n_groups(examples: Examples, path: Path) -> int:
    if not path[0].is_match:
        return len(examples.owners(path)[OWNER].unique())
    shared = compute(examples, (), matched_by(path[0]))
    return len(set(zip(*(column.to_pylist() for column in shared), strict=True))) or 1


def _with_time(model: Model, before: Distribution, elapsed: float) -> float:
    """A trend within the training may go on: for as long again or, where history piles up, without end."""
    if not elapsed:
        return 0.0
    if summarised_column(model.problem, before.value) or not accumulates(model.problem, before.value):
        return before.trend * min(elapsed, 1)
    return before.trend * elapsed if before.lowest and math.isfinite(elapsed) else math.inf


def _excess(before: Distribution, shares: np.ndarray) -> np.ndarray:
    """How far each share lies outside the range that it had in training."""
    return np.maximum(shares - (before.highest or before.shares), (before.lowest or before.shares) - shares)


def _group(before: Distribution, at: int) -> str:
    if not at:
        return "missing"
    if before.is_category:
        return describe_category(before.points[at - 1]) if at <= len(before.points) else "another category"
    point, includes_it = float(before.points[(at - 1) // 2]), not at % 2
    if isinstance(before.value, Holds):
        return "false"
    return f"{'at most' if includes_it else 'under'} {describe_number(point)}"


def _causes(
    name: str, before: Distribution, column: np.ndarray, entities: np.ndarray, moved: np.ndarray, chance: float
) -> Iterator[Finding]:
    """These show even where the column's whole history was rewritten, or it has no time."""
    is_missing = pd.isna(column)
    if moved[0] and is_missing.mean() > before.shares[0]:
        if not any(aggregates_in(before.value)):  # an average is also missing where there are no rows
            evidence = (
                f"{name} is missing for {is_missing.mean():.0%} of the examples, and was for {before.shares[0]:.0%}."
            )
            yield missing_values(name, evidence)
    elif before.is_category:
        is_other = memberships(column, before.points)[-1]
        sharing = pd.Series(entities[is_other]).groupby(column[is_other]).nunique()
        # A category that is not stored was at most as common as all such together.
        least = 2 * (before.highest or before.shares)[-1] + _NEW_SHARE
        if len(new := sharing[sharing >= max(least * (entities.max() + 1), _FEWEST_WITH_CATEGORY)]):
            yield new_category(name, new, f"{pd.Series(column).isin(new.index).mean():.0%} of the examples")
    elif moved.any() and (factor := _rescaling(before, column[~is_missing])):
        rescaled = memberships(column / factor, before.points).mean(axis=1)
        under, at_most = np.array(before.shares[1:]).reshape(-1, 2).T
        if np.maximum(rescaled[1::2] - at_most, under - rescaled[2::2]).max() <= _TOLERATED + chance:
            yield changed_unit(name, factor, "now")


def _rescaling(before: Distribution, known: np.ndarray) -> float | None:
    """The factor between the same quantiles now and in training, if it is large and they agree on its sign."""
    if not len(known) or not before.points or before.shares[0] >= 1:
        return None
    levels = np.array(before.shares[1:]).reshape(-1, 2).mean(axis=1) / (1 - before.shares[0])
    points = np.array(before.points, dtype=float)
    ratios = np.quantile(known, levels.clip(0, 1))[points != 0] / points[points != 0]
    factor = float(np.median(ratios)) if len(ratios) > 2 else 1.0
    return factor if factor > 0 and max(factor, 1 / factor) >= LEAST_UNIT_FACTOR else None


def with_causes(drift: Drift, faults: Sequence[Finding]) -> Drift:
    kinds = (each.kind for each in faults if not set(each.columns).isdisjoint(drift.columns))
    return replace(drift, causes=tuple(dict.fromkeys(kinds)))


def drift_finding(drifts: Sequence[Drift]) -> Finding:
    importance = sum(each.importance for each in drifts)
    evidence = (
        f"{len(drifts)} of the leading features {'have' if drifts[1:] else 'has'} drifted, with {importance:.0%} of "
        f"the model's importance. The first is: {drifts[0].feature}."
    )
    columns = tuple(sorted({name for each in drifts for name in each.columns}))
    is_explained = any(each.causes for each in drifts)
    advice = "" if is_explained else "No fault in the tables explains it. If the change is real, retrain."
    return Finding(
        "drift", Severity.ALARM if importance >= _ALARMING_IMPORTANCE else Severity.WARNING, evidence, columns, advice
    )
