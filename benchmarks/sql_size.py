"""The size of each public task's default model as SQL for BigQuery: `python -m benchmarks.sql_size`."""

import argparse
from statistics import median

from benchmarks.contestant import make_model
from benchmarks.markdown import header, row
from benchmarks.tasks import TASKS, PublicTask, open_task
from sqlrel.export.dialects import DIALECTS
from sqlrel.export.script import script
from sqlrel.export.trees import n_splits


def default_model(public: PublicTask):
    training, _ = public.splits[0]
    return make_model("boosting", public.task, public.metric == "MAE").fit(public.X[training], public.y[training])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    header("Task", "Features", "Splits", "Predictions, kB", "Views for them", "Longest statement, kB")
    sizes, longest = [], []
    for name in parser.parse_args(arguments).tasks:
        model = default_model(open_task(name))
        views = model.views(DIALECTS["bigquery"], "sqlrel_", "scores", None, None)
        sizes.append(sum(len(statement.encode()) for statement in views[-1].statements()) / 1000)
        longest.append(max(len(statement.encode()) for statement in script(views).split(";\n\n")) / 1000)
        counts = len(model.features_), n_splits(model.fitted_model().ensemble)
        row(name, *map(str, counts), f"{sizes[-1]:.0f}", str(len(views[-1].layers)), f"{longest[-1]:.0f}")
    print(f"\nThe median model is {median(sizes):.0f} kB, and the longest statement {max(longest):.0f} kB.")


if __name__ == "__main__":
    main()
