"""How much of a model's held-out gain in AUC over chance its ten rules keep.

Run it from the repository's root: python -m benchmarks.summary.
"""

import argparse

import pandas as pd

import sqlrel
from benchmarks.tasks import open_task

LEARNERS = {
    "boosting": sqlrel.BoostedTreesClassifier,
    "forest": sqlrel.ForestClassifier,
    "rules": sqlrel.RuleBoostClassifier,
}


def measure(name: str, learner: str, threads: int | None) -> pd.Series:
    """Means over the given folds, in each of which neither the model nor its summary has seen the test rows."""
    public, folds = open_task(name, threads), []
    for training, test in public.splits:
        X, y = public.X[training], public.y[training]
        model = LEARNERS[learner](public.task, random_state=0).fit(X, y)
        summary = model.summarize(X, y, held_out=(public.X[test], public.y[test]))
        folds.append(
            {
                "full": summary.full_model_score_,
                "summary": summary.held_out_score_,
                "agreement": summary.agreement_,
                "rules": len(summary.rules_),
                "conditions": sum(len(rule.conditions) for rule in summary.rules_),
            }
        )
    return pd.DataFrame(folds).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=["financial", "mutagenesis"])
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=["boosting"])
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    print("| Task | Learner | Full AUC | Summary AUC | Gain kept | Agreement | Rules | Conditions |")
    print("|---" * 8 + "|")
    for name in options.tasks:
        for learner in options.learners:
            mean = measure(name, learner, options.threads)
            kept = (mean.summary - 0.5) / (mean.full - 0.5)
            print(
                f"| {name} | {learner} | {mean.full:.3f} | {mean.summary:.3f} | {kept:.0%} | {mean.agreement:.1%} "
                f"| {mean.rules:.1f} | {mean.conditions:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
