"""What must hold for every learner: SQL equals Python, the future is unseen, and fits are repeatable."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import sqlrel
from tests.estimators.support import (
    LEARNERS,
    SHOP_SCHEMA,
    assert_sql_agrees,
    fitted,
    open_task,
    outputs,
    run_sql,
    saved,
    write_small_shop,
)
from tests.extent import IS_FULL

every_learner = pytest.mark.parametrize(("name", "target"), LEARNERS)
most_learners = pytest.mark.parametrize(("name", "target"), LEARNERS if IS_FULL else LEARNERS[1::2])  # each refits
KEYS = ["customer_id", "as_of"]
LAST_CUTOFF = "(SELECT max(as_of) FROM checkup)"
ANOTHER_FUTURE = (
    f"DELETE FROM purchase WHERE bought_on >= {LAST_CUTOFF} AND purchase_id % 2 = 0",
    f"UPDATE purchase SET amount = 1e6, channel = 'drone', delivery = 'late' WHERE bought_on >= {LAST_CUTOFF}",
    f"INSERT INTO purchase SELECT 9000 + customer_id, customer_id, {LAST_CUTOFF}, 7, 'web', 'late' FROM customer",
    f"INSERT INTO customer SELECT 9000 + customer_id, store_id, {LAST_CUTOFF}, 'gold' FROM customer",
    f"DELETE FROM ticket WHERE opened_on >= {LAST_CUTOFF}",
    f"UPDATE ticket SET resolution = 'escalated', closed_on = closed_on + 400 WHERE closed_on >= {LAST_CUTOFF}",
)
SHUFFLED = tuple(
    f"CREATE TABLE mixed AS FROM {table} t ORDER BY hash(t); DROP TABLE {table}; ALTER TABLE mixed RENAME TO {table}"
    for table in ("checkup", "ticket", "purchase", "customer", "store")
)


@pytest.fixture(scope="module")
def learned(small_shop):
    return cache(lambda name, target: fitted(open_task(*small_shop, target, threads=1), name))


@pytest.fixture(scope="module")
def shop_with_another_future(tmp_path_factory):
    return write_small_shop(tmp_path_factory.mktemp("future"), *ANOTHER_FUTURE)


@pytest.fixture(scope="module")
def shuffled_shop(tmp_path_factory):
    database, schema = write_small_shop(tmp_path_factory.mktemp("shuffled"), *SHUFFLED)
    schema.write_text("\n\n".join(reversed(SHOP_SCHEMA.strip().split("\n\n"))))
    return database, schema


@every_learner
@pytest.mark.sampled
def test_exported_sql_gives_what_python_gives(learned, small_shop, name, target):
    model = learned(name, target)
    assert model.features_
    assert_sql_agrees(model, small_shop[0], model.task.examples()[0], KEYS)


@every_learner
@pytest.mark.sampled
def test_a_saved_model_predicts_reads_and_exports_the_same(learned, tmp_path, name, target):
    model = learned(name, target)
    X, _ = model.task.examples()
    text = saved(model, tmp_path)
    loaded = sqlrel.load(tmp_path / "saved.json", model.task.db)
    assert type(loaded) is type(model) and {**loaded.get_params(), "task": model.task} == model.get_params()
    np.testing.assert_allclose(outputs(loaded, X), outputs(model, X), rtol=1e-12)
    unbound = sqlrel.load(tmp_path / "saved.json")
    assert (unbound.to_sql(), unbound.to_text(), saved(unbound, tmp_path)) == (model.to_sql(), model.to_text(), text)


@most_learners
@pytest.mark.sampled
def test_another_future_gives_the_same_model(learned, shop_with_another_future, tmp_path, name, target):
    model, other = learned(name, target), fitted(open_task(*shop_with_another_future, target, threads=1), name)
    assert saved(other, tmp_path) == saved(model, tmp_path)
    X, _ = model.task.examples()
    np.testing.assert_allclose(outputs(other, X), outputs(model, X), rtol=1e-9)


@pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")
def test_another_future_shows_once_a_leak_is_planted(small_shop, shop_with_another_future, tmp_path):
    leaky = tmp_path / "leaky.toml"
    leaky.write_text(SHOP_SCHEMA.replace('time = "bought_on"', "time = false"))
    models = [fitted(open_task(database, leaky)) for database, _ in (small_shop, shop_with_another_future)]
    assert saved(models[0], tmp_path) != saved(models[1], tmp_path)


@most_learners
@pytest.mark.sampled
def test_row_order_table_order_and_threads_leave_the_model_the_same(learned, shuffled_shop, tmp_path, name, target):
    other = fitted(open_task(*shuffled_shop, target, threads=3), name)
    assert saved(other, tmp_path) == saved(learned(name, target), tmp_path)


def test_the_hash_seed_leaves_the_model_the_same(learned, small_shop, tmp_path):
    chosen = [LEARNERS[1], LEARNERS[5], LEARNERS[6]]
    script = f"""
import sys, pathlib
from tests.estimators.support import fitted, open_task, saved
for name, target in {chosen}:
    print(saved(fitted(open_task(*sys.argv[1:3], target), name), pathlib.Path(sys.argv[3])), end="")
"""
    other_seed = "2" if os.environ.get("PYTHONHASHSEED") == "1" else "1"
    printed = subprocess.check_output(
        [sys.executable, "-c", script, *small_shop, tmp_path],
        env={**os.environ, "PYTHONHASHSEED": other_seed},
        cwd=Path(__file__).parents[2],
        text=True,
    )
    assert printed.splitlines(keepends=True) == [saved(learned(*each), tmp_path) for each in chosen]


@every_learner
@pytest.mark.sampled
def test_a_row_scores_the_same_alone_repeated_and_in_any_order(learned, name, target):
    model = learned(name, target)
    X, _ = model.task.examples()
    batch = outputs(model, X)
    for positions in ([77], [5, 119, 5, 4]):
        np.testing.assert_allclose(outputs(model, X.iloc[positions]), batch[positions], rtol=1e-9)


AWKWARD = {
    "checkup": "select",
    "customer": 'Client\'s "data"',
    "purchase": "order",
    "customer_id": "n° ${x}",
    "as_of": "as of; --",
    "amount": "<script>%s {0}",
    "delivery": "group",
    "bought_on": "Größe\\" + "x" * 70,
    "mood": "from",
    "churned": "est parti?",
    "spend": "a.b",
}


@pytest.fixture(scope="module")
def awkward_shop(tmp_path_factory):
    def quoted(name):
        return '"' + name.replace('"', '""') + '"'

    database, schema = write_small_shop(
        tmp_path_factory.mktemp("awkward"),
        "UPDATE purchase SET delivery = if(delivery = 'late', 'it''s \"läte\" \\ ${x}; --', '<script>%'), channel = ''",
        "UPDATE checkup SET mood = CASE mood WHEN 'gone' THEN 'it''s \"o\"' WHEN 'keen' THEN 'Calm' ELSE mood END",
    )
    columns = run_sql(database, "SELECT table_name, column_name FROM information_schema.columns").to_numpy()
    run_sql(
        database,
        *(f"ALTER TABLE {table} RENAME {old} TO {quoted(AWKWARD[old])}" for table, old in columns if old in AWKWARD),
        *(f"ALTER TABLE {old} RENAME TO {quoted(AWKWARD[old])}" for old in ("checkup", "customer", "purchase")),
    )
    text = SHOP_SCHEMA
    for old, new in AWKWARD.items():
        in_toml = '"' + new.replace("\\", "\\\\").replace('"', '\\"') + '"'
        text = text.replace(f'"{old}"', in_toml).replace(f".{old}]", f".{in_toml}]")
    schema.write_text(text, encoding="utf-8")
    return database, schema


@pytest.mark.parametrize(("name", "target"), [LEARNERS[i] for i in (1, 5, 6)])
@pytest.mark.sampled
def test_awkward_names_and_categories_work_everywhere(awkward_shop, tmp_path, name, target):
    task = open_task(*awkward_shop, AWKWARD[target])
    fitted(task, name).save(tmp_path / "model.json")
    model = sqlrel.load(tmp_path / "model.json", task.db)
    assert "order" in model.to_text()
    assert_sql_agrees(model, awkward_shop[0], task.examples()[0], [AWKWARD[key] for key in KEYS])
