"""How closely a fit keeps to `time_limit`, and what the limit costs: `python -m benchmarks.time_limits`.

Each task's first split is fitted with no limit, and then with shares of the time that this took. A cell has the limit
in seconds, the time taken as a multiple of it, and the test score.
"""

import argparse

from benchmarks.contestant import make_model, warm_up
from benchmarks.markdown import header, row
from benchmarks.tasks import TASKS, PublicTask, open_task
from sqlrel import budget

SHARES = (0.5, 0.25)


def fit(public: PublicTask, limit: float | None) -> tuple[float, float]:
    """The seconds that a limit counts, and the score."""
    training, test = public.splits[0]
    model = make_model("boosting", public.task, public.metric == "MAE", time_limit=limit)
    started = budget.clock()
    model.fit(public.X[training], public.y[training])
    return budget.clock() - started, public.score(model, test)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    options = parser.parse_args(arguments)
    warm_up("boosting", threads=1)
    header("Task", "Seconds with no limit", "Score", *(f"At {share:.0%}" for share in SHARES))
    for name in options.tasks:
        public = open_task(name, threads=1)
        whole, score = fit(public, None)
        limited = {share * whole: fit(public, share * whole) for share in SHARES}
        cells = (f"{limit:.1f} s, {taken / limit:.2f}, {each:.3f}" for limit, (taken, each) in limited.items())
        row(name, f"{whole:.1f}", f"{score:.3f}", *cells)


if __name__ == "__main__":
    main()
