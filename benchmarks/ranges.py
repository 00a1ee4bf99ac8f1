"""One model of a range beside a model for each quantile: `python -m benchmarks.ranges`."""

import argparse

import numpy as np

import sqlrel
from benchmarks.markdown import header, row
from benchmarks.meter import timing
from benchmarks.tasks import TASKS, open_task
from sqlrel.validation.yardsticks import Forecast, Ranges

SHARES = [0.1, 0.5, 0.9]


def show(name: str, is_inner: bool) -> None:
    public = open_task(name, threads=1)
    [(training, test)], X, y = public.splits, public.X, public.y
    if is_inner:
        X, y = X[training], y[training]
        [split] = public.task.splitter(1).split(X, y)
        training, test = (np.isin(np.arange(len(X)), positions) for positions in split)
    for method, aims in (("One model", [SHARES]), ("Three models", SHARES)):
        with timing() as cost:
            models = (
                sqlrel.BoostedTreesRegressor(public.task, loss="quantile", quantile=q, random_state=0) for q in aims
            )
            found = np.column_stack([model.fit(X[training], y[training]).predict(X[test]) for model in models])
        scores = Ranges(SHARES).scores(y[test].to_numpy(float), Forecast(found[:, 1], curves=found))
        crossed = (np.diff(found, axis=1) < 0).any(axis=1).mean()
        row(name, method, f"{scores['coverage']:.1%}", f"{scores['pinball']:.4g}", f"{crossed:.1%}", f"{cost.cpu:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    numeric = [name for name, source in TASKS.items() if source.metric == "MAE"]
    parser.add_argument("--tasks", nargs="+", choices=numeric, default=numeric)
    parser.add_argument("--inner", action="store_true", help="score the latest training rows, and not the test rows")
    options = parser.parse_args()
    header("Task", "Method", "Within the 80% range", "Pinball loss", "Crossed", "CPU s")
    for name in options.tasks:
        show(name, options.inner)


if __name__ == "__main__":
    main()
