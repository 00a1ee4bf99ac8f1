"""Ranks items on the public data, and for 1M synthetic customers: `python -m benchmarks.ranking [public] [large]`."""

import argparse
import json
import sys
import tempfile
import warnings
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pandas as pd

import sqlrel
from benchmarks.markdown import header, row
from benchmarks.meter import Cost, hand_back, timing
from benchmarks.processes import RunFailed, measure
from benchmarks.shops import positive
from benchmarks.tasks import DATA, ROOT
from sqlrel.validation.lists import MAP, POPULARITY, SAME_AGAIN, list_scores, simple_lists

TOP, N_TRAINING_CUTOFFS = 10, 8
_BOUGHT = "list(line.stock_code) FILTER (WHERE NOT invoice.cancelled)"


class Question(NamedTuple):
    dataset: str
    table: str
    target: str
    days: int
    tested: date
    new_only: bool = False


QUESTIONS = {
    "retail": Question("retail", "customer", _BOUGHT, 30, date(2011, 11, 10)),
    "retail-new": Question("retail", "customer", _BOUGHT, 30, date(2011, 11, 10), new_only=True),
    "travel-posts": Question("travel", "users", "list(comments.PostId)", 91, date(2017, 5, 28)),
}

# Half of a customer's purchases are of two favourites, a quarter from a favourite shelf, and the rest of best sellers.
_LARGE_SHOP = """
CREATE MACRO chance(a, b) AS hash(a, b) % 1000000 / 1e6;
CREATE TABLE customer AS SELECT i::INT AS id, 'region ' || hash(i) % 20 AS region FROM range({customers}) t(i);
CREATE TABLE product AS SELECT i::INT AS id, 'shelf ' || i // 50 AS shelf FROM range({products}) t(i);
CREATE TABLE purchase AS
SELECT customer::INT AS customer_id, DATE '2024-01-01' + (chance(i, 1) * 120)::INT AS bought_on, floor(CASE
    WHEN chance(i, 2) < 0.5 THEN {products} * chance(customer, 10 + i % 2)
    WHEN chance(i, 2) < 0.75 THEN floor({products} * chance(customer, 10) / 50) * 50 + 50 * chance(i, 3) ** 3
    ELSE {products} * chance(i, 3) ** 8 END)::INT % {products} AS product_id
FROM (SELECT i, hash(i, 0) % {customers} AS customer FROM range({customers} * 6) t(i));
"""
_LARGE_SCHEMA = """
[tables.customer]
key = "id"
time = false
[tables.product]
key = "id"
time = false
categorical = ["shelf"]
[tables.purchase]
time = "bought_on"
links = [{ columns = "customer_id", to = "customer" }, { columns = "product_id", to = "product" }]
"""


def connect(dataset: str) -> Any:
    """To the raw tables alone."""
    folder, text = DATA / dataset / "tables", (ROOT / "schemas" / f"{dataset}.toml").read_text()
    tables = text.split("\n[tables.")[1:]
    raw = [each for each in tables if (folder / f"{each.partition(']')[0]}.parquet").exists()]
    with tempfile.TemporaryDirectory() as scratch:
        (schema := Path(scratch, "raw.toml")).write_text("".join(f"\n[tables.{each}" for each in raw))
        return sqlrel.connect(folder, schema, threads=1)


def learn_and_rank(db: Any, question: Question) -> tuple[sqlrel.Task, pd.DataFrame, pd.Series, list[list[Any]], Cost]:
    """The tested examples, their lists, and the cost of all but connecting."""
    cutoffs = [question.tested - timedelta(question.days * n) for n in range(N_TRAINING_CUTOFFS + 1)]
    with timing() as cost, warnings.catch_warnings(action="ignore", category=sqlrel.SqlrelWarning):
        asked = {"horizon": f"{question.days} days", "cutoffs": cutoffs, "new_only": question.new_only}
        task = sqlrel.Task(db, question.table, question.target, **asked)
        X, y = task.examples()
        is_tested = X.cutoff == X.cutoff.max()
        listed = (
            sqlrel.BoostedTreesRanker(task, TOP, random_state=0).fit(X[~is_tested], y[~is_tested]).predict(X[is_tested])
        )
    return task, X[is_tested], y[is_tested], listed, cost


def _figures(task: sqlrel.Task, X: pd.DataFrame, y: pd.Series, listed: Any) -> list[str]:
    simple = simple_lists(task, X, TOP)
    methods = (listed, simple[POPULARITY], simple.get(SAME_AGAIN))
    return ["" if each is None else f"{list_scores(y, each, TOP)[:, MAP].mean():.3f}" for each in methods]


def public() -> None:
    header("Question", "Entities", f"MAP@{TOP}", "Popularity", "The same again", "CPU seconds")
    for name, question in QUESTIONS.items():
        task, X, y, listed, cost = learn_and_rank(connect(question.dataset), question)
        row(name, f"{len(X):,}", *_figures(task, X, y, listed), f"{cost.cpu:.1f}")


def rank_everyone(folder: str, threads: int, memory_limit: str) -> None:
    db = sqlrel.connect(
        Path(folder, "shop.duckdb"), Path(folder, "shop.toml"), threads=threads, memory_limit=memory_limit
    )
    with timing() as cost:
        with timing() as learning:
            task = sqlrel.Task(db, "customer", "list(purchase.product_id)", horizon="30 days")
            X, y = task.examples()
            is_tested = X.cutoff == X.cutoff.max()
            model = sqlrel.BoostedTreesRanker(task, TOP, random_state=0).fit(X[~is_tested], y[~is_tested])
        n_rows = model.write_predictions(Path(folder, "lists.parquet"))
    X, y = X[is_tested].sample(min(5000, is_tested.sum()), random_state=0), y[is_tested]
    figures = _figures(task, X, y[X.index], model.predict(X))
    hand_back(float(figures[0]), cost, figures=figures, n_rows=n_rows, learning=learning.wall)


def large(customers: int, products: int, threads: int, memory_limit: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with duckdb.connect(Path(folder, "shop.duckdb")) as connection:
            connection.execute(_LARGE_SHOP.format(customers=customers, products=products))
        Path(folder, "shop.toml").write_text(_LARGE_SCHEMA)
        job = {"folder": folder, "threads": threads, "memory_limit": memory_limit}
        result = measure(sys.executable, "benchmarks.ranking", "--job", json.dumps(job), threads=threads)
    print(f"\n{customers:,} synthetic customers and {products:,} products, {threads} threads and {memory_limit=}.")
    header("Measure", "Result")
    row("Rows listed", f"{result['n_rows']:,}")
    row(f"MAP@{TOP}, and of popularity and the same again", ", ".join(result["figures"]))
    row("Wall seconds to learn, and to rank", f"{result['learning']:.0f}, {result['wall'] - result['learning']:.0f}")
    row("CPU seconds", f"{result['cpu']:.0f}")
    row("Peak resident GB", f"{result['peak'] / 1e9:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="public, large or, by default, both")
    parser.add_argument("--customers", type=positive, default=1_000_000)
    parser.add_argument("--products", type=positive, default=100_000)
    parser.add_argument("--threads", type=positive, default=2, help="of the large run")
    parser.add_argument("--memory-limit", default="4GB")
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)  # marks the measured process
    options = parser.parse_args()
    if unknown := set(options.parts) - {"public", "large"}:
        parser.error(f"there is no part {min(unknown)!r}")
    if options.job:
        rank_everyone(**options.job)
        return
    if "public" in options.parts or not options.parts:
        public()
    if "large" in options.parts or not options.parts:
        try:
            large(options.customers, options.products, options.threads, options.memory_limit)
        except RunFailed as error:
            sys.exit(f"{error}.")


if __name__ == "__main__":
    main()
