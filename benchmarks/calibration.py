"""Whether the classifiers' probabilities hold, on validation rows or on folds. No test split is read."""

import argparse

import numpy as np
from sklearn.model_selection import StratifiedKFold

import sqlrel
from benchmarks.tasks import PublicTask, open_task

TASKS = ("mutagenesis", "financial", "driver-dnf", "driver-top3", "retail-churn", "citeseer")
LEARNERS = {
    "boosting": sqlrel.BoostedTreesClassifier,
    "forest": sqlrel.ForestClassifier,
    "rules": sqlrel.RuleBoostClassifier,
}


def splits_of(public: PublicTask) -> list[tuple[np.ndarray, np.ndarray]]:
    """The positions to learn from and to judge on. Of many examples, one fold is enough."""
    X = public.X
    if "split" in X:
        return [(np.flatnonzero(X.split == "train"), np.flatnonzero(X.split == "val"))]
    return list(StratifiedKFold(4, shuffle=True, random_state=0).split(X, public.y))[: 1 if len(X) > 2000 else 4]


def calibration_error(happened: np.ndarray, chances: np.ndarray) -> float:
    """The mean gap between what was said and what happened, in groups of equal size."""
    groups = np.array_split(np.argsort(chances, kind="stable"), 10 if len(chances) > 500 else 5)
    return sum(abs((happened[each] - chances[each]).sum()) for each in groups) / len(chances)


def measures(public: PublicTask, learner: str) -> tuple[float, float, float]:
    """The log loss, the calibration error, and the error that true probabilities exceed once in twenty times."""
    X, y, found, classes = public.X, public.y, [], []
    for training, judged in splits_of(public):
        model = LEARNERS[learner](public.task, random_state=0, backend="arrays").fit(X.iloc[training], y.iloc[training])
        found.append(model.predict_proba(X.iloc[judged]))
        classes.append(np.searchsorted(model.classes_, y.iloc[judged]))
    shares, truth, random = np.concatenate(found), np.concatenate(classes), np.random.default_rng(0)
    is_binary = shares.shape[1] == 2
    chances, happened = (shares[:, 1], truth) if is_binary else (shares.max(axis=1), shares.argmax(axis=1) == truth)
    by_luck = [calibration_error(random.random(len(chances)) < chances, chances) for _ in range(1000)]
    log_loss = -np.log(shares[np.arange(len(truth)), truth].clip(1e-15)).mean()
    return log_loss, calibration_error(happened, chances), float(np.percentile(by_luck, 95))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=LEARNERS)
    asked = parser.parse_args()
    print("Log loss; calibration error (and what luck alone can give)")
    for name in asked.tasks:
        public = open_task(name, threads=1)
        cells = ("{}: {:.3f}; {:.3f} ({:.3f})".format(each, *measures(public, each)) for each in asked.learners)
        print(name, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    main()
