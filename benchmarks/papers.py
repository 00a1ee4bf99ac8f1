"""Repeats both papers' experiments on the fixed ten folds: `python -m benchmarks.papers`."""

import argparse
from dataclasses import replace

import numpy as np

import sqlrel
from benchmarks.tasks import PublicTask, open_task

# Jiang and Colton's Table 1: base and boosted with the truth conversion, then with the count conversion.
JIANG_AND_COLTON = {
    "mutagenesis": (0.6646, 0.7655, 0.8406, 0.9041),
    "dsstox": (0.6301, 0.6614, 0.6787, 0.7309),
    "carcinogenesis": (0.5385, 0.5128, 0.5128, 0.4102),
}
SHARES = (1.0, 0.75, 0.5, 0.25, 0.1, "sqrt")
SIZES = (3, 11, 33)


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def boosted_rules() -> None:
    print("Accuracy of boosted rules, with the paper's in brackets\n")
    row("Data", "truth, base", "truth, boosted", "count, base", "count, boosted")
    row(*["---"] * 5)
    settings = [(conversion, n_rounds) for conversion in ("truth", "count") for n_rounds in (1, "cv")]
    for name, published in JIANG_AND_COLTON.items():
        public = open_task(name, threads=1)
        # One to-many step and its lookups are the paper's fragments: an atom, or a bond and its two atoms.
        fragments = {"language": "papers", "max_depth": 1, "learning_rate": 1, "max_features": 1, "random_state": 0}
        models = (sqlrel.RuleBoostClassifier(public.task, conversion=c, n_rounds=n, **fragments) for c, n in settings)
        row(name, *(f"{public.test_score(m):.3f} ({theirs:.3f})" for m, theirs in zip(models, published, strict=True)))


def forest_accuracies(public: PublicTask, aggregates: str, share: float | str) -> np.ndarray:
    """Per size. The smaller forests are the first trees of the largest, which saves two fits in three."""
    options = {"aggregates": aggregates, "max_features": share, "language": "papers", "random_state": 0}
    model = sqlrel.ForestClassifier(public.task, n_estimators=max(SIZES), **options)
    scores = []
    for training, test in public.splits:
        ensemble = model.fit(public.X[training], public.y[training]).fitted_model().ensemble
        values, truth = model.transform(public.X[test]).to_numpy().T, public.y[test].to_numpy()
        shares = (replace(ensemble, trees=ensemble.trees[:size]).probabilities(values) for size in SIZES)
        scores.append([np.mean(model.classes_[each.argmax(axis=1)] == truth) for each in shares])
    return np.mean(scores, axis=0)


def forests(name: str) -> None:
    print(f"\nAccuracy of forests on {name}, by the share of tests tried at a node\n")
    row("Aggregates", "Trees", *(share if isinstance(share, str) else f"{share:.0%}" for share in SHARES))
    row(*["---"] * (2 + len(SHARES)))
    public = open_task(name, threads=1)
    for aggregates in ("none", "simple", "refined"):
        by_share = np.array([forest_accuracies(public, aggregates, share) for share in SHARES])
        for size, scores in zip(SIZES, by_share.T, strict=True):
            row(aggregates, size, *(f"{score:.3f}" for score in scores))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ("rules", "mutagenesis", "financial")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts, help="the rules, or one set's forests")
    for part in parser.parse_args().only:
        boosted_rules() if part == "rules" else forests(part)


if __name__ == "__main__":
    main()
