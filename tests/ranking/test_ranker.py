"""What a ranker finds, and what it gives."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

import sqlrel
from sqlrel import SqlrelError
from sqlrel.validation.lists import POPULARITY, SAME_AGAIN, list_metrics, simple_lists
from tests.questions.market import moment
from tests.ranking.store import TARGET, connect, fitted, make_store, small_ranker, task_of, with_every_source
from tests.ranking.twin import ListTwin, best

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

CUTOFF = moment("date", 100)


def lists_by_entity(frame):
    return frame.groupby(frame.columns[0])[frame.columns[2]].agg(list).to_dict()


def test_the_metrics_are_those_worked_out_by_hand():
    found = list_metrics([["a", "c"], list("abcde"), [], ["z"]], [list("axcy"), list("xab"), ["a"], []], 3)
    np.testing.assert_allclose(found["map"], [(1 + 2 / 3) / 2, (1 / 2 + 2 / 3) / 3, np.nan, 0])
    np.testing.assert_allclose(found["recall"], [1, 2 / 5, np.nan, 0])
    np.testing.assert_allclose(found["precision"], [2 / 3, 2 / 3, np.nan, 0])


def test_the_simple_lists_are_the_twins():
    store, model = fitted()
    twin = ListTwin(store, CUTOFF, TARGET)
    X, popular = pd.DataFrame({"id": list(twin.customers), "cutoff": CUTOFF}), twin.popularity(twin.customers)
    assert list(simple_lists(model.task, X, 20, POPULARITY)) == [best(popular, 20)] * len(X)
    for customer, listed in zip(X.id, simple_lists(model.task, X, 20, SAME_AGAIN), strict=True):
        own = twin.own(customer, "target")
        assert listed == sorted(best(popular), key=lambda code: -own.get(code, 0))[:20] or len(own) > 20


@pytest.mark.parametrize(("new_only", "planted"), [(False, {"own items", "own looks"}), (True, {"own looks"})])
def test_it_finds_the_planted_sources_and_beats_the_simple_lists(new_only, planted):
    task = task_of(make_store(2, n_customers=300, n_products=150), new_only=new_only)
    X, y = task.examples()
    new = X.cutoff == X.cutoff.max()
    model = small_ranker(task, n_estimators=40).fit(X[~new], y[~new])
    assert planted <= set(model.sources_) and max(model.sources_.values()) <= model.recall_ <= 1
    simple = [list_metrics(y[new], simple_lists(task, X[new], 5, name), 5)["map"] for name in (POPULARITY, SAME_AGAIN)]
    assert model.score(X[new], y[new]) > 1.2 * max(each.mean() for each in simple)


def test_every_entity_gets_a_list_also_with_no_history():
    store, model = fitted()
    frame = model.list_predictions(cutoff=CUTOFF)
    customers = list(ListTwin(store, CUTOFF, TARGET).customers)
    assert list(frame) == ["id", "rank", "code", "score"]
    assert list(zip(frame.id, frame["rank"], strict=True)) == [(key, n) for key in customers for n in range(1, 6)]
    assert (frame.groupby("id").score.diff().dropna() <= 0).all() and not frame.duplicated(["id", "code"]).any()
    X = pd.DataFrame({"id": [customers[3], 999, customers[0], customers[3]], "cutoff": CUTOFF})
    first, stranger, second, again = model.predict(X)
    assert [first, second, again] == [lists_by_entity(frame)[X.id[i]] for i in (0, 2, 3)] and len(stranger) == 5
    assert model.predict(X[:0]) == []


def test_top_is_per_entity_and_a_longer_list_is_filled_up():
    _, model = fitted()
    usual, short, long = (lists_by_entity(model.list_predictions(cutoff=CUTOFF, top=n)) for n in (None, 2, 38))
    assert short == {key: items[:2] for key, items in usual.items()}
    assert {len(items) for items in long.values()} == {38}


def test_batches_and_other_cutoffs_change_no_list(monkeypatch):
    _, model = fitted()
    X = model.task.examples()[0].sample(40, random_state=0)
    expected = [model.predict(X[X.cutoff == cutoff]) for cutoff in X.cutoff.unique()]
    monkeypatch.setattr("sqlrel.ranking.listing._FIRST_BATCH", 3)
    together = pd.Series(model.predict(X), X.index)
    assert [together[X.cutoff == cutoff].tolist() for cutoff in X.cutoff.unique()] == expected


def test_new_only_and_the_filter_on_items_apply_before_the_top_is_taken():
    store, model = fitted(new_only=True, items="price > 3")
    twin = ListTwin(store, CUTOFF, TARGET)
    for customer, items in lists_by_entity(model.list_predictions(cutoff=CUTOFF)).items():
        assert len(items) == 5 and all(twin.products[code]["price"] > 3 for code in items)
        assert set(items).isdisjoint(twin.had[customer])


def test_every_item_has_a_reason_and_the_reasons_are_true():
    model = with_every_source(task_of(store := make_store(0)), size=5)
    twin, frame = ListTwin(store, CUTOFF, TARGET), model.list_predictions(cutoff=CUTOFF, top=12, reasons=3)
    assert frame.reason_1.notna().all()
    said = frame.melt(["id", "code"], ["reason_1", "reason_2", "reason_3"]).dropna()
    checked = {"had": 0, "goes": 0, "popular": 0}
    for customer, code, _, text in said.itertuples(index=False):
        if found := re.fullmatch(r"had it (?:once|(\d+) times), (?:last )?(\d+) days? ago", text):
            ages = twin.had[customer][code]
            assert (int(found[1] or 1), int(found[2])) == (len(ages), min(ages))
            checked["had"] += 1
        elif found := re.fullmatch(r"often goes with (\w+)", text):
            assert found[1] in twin.had[customer] and found[1] != code
            checked["goes"] += 1
        elif found := re.fullmatch(r"(\d+) customers had it in the last 20 days", text):
            assert int(found[1]) == sum(min(had.get(code, [99])) <= 20 for had in twin.had.values())
            checked["popular"] += 1
    assert min(checked.values()) > 5


def test_an_explanation_adds_up_to_each_listed_items_score():
    _, model = fitted()
    frame = model.list_predictions(cutoff=CUTOFF)[:10]
    explained = model.explain(pd.DataFrame({"id": frame.id.unique(), "cutoff": CUTOFF}))
    assert list(explained.values.index.get_level_values("code")) == list(frame.code)
    totals = [each.base + sum(reason.contribution for reason in each.reasons) for each in explained]
    np.testing.assert_allclose(1 / (1 + np.exp(-np.array(totals))), frame.score)


def test_it_works_with_scikit_learn_and_with_lists_of_any_form():
    _, model = fitted()
    X, y = model.task.examples()
    assert all(type(each) is list for each in y)
    assert cross_val_score(small_ranker(model.task), X, y, cv=model.task.splitter(1), error_score="raise")[0] > 0.2
    with_empty = pd.concat([X, X[:3]]), [*map(np.array, y), [], set(), ()]
    again = small_ranker(model.task).fit(*with_empty)
    assert again.to_text() == model.to_text() and again.score(*with_empty) == model.score(X, y)


def ratings(n=900):
    """One log, and no other table. A viewer keeps to the films of one taste, and follows viewers of that taste."""
    rng = np.random.default_rng(0)
    viewer, day = rng.integers(60, size=n), pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=n), "D")
    return pd.DataFrame({"viewer_id": viewer, "film_id": viewer % 6 + 6 * rng.integers(10, size=n), "rated_on": day})


@pytest.mark.parametrize("as_text", [False, True])
def test_a_single_log_needs_no_table_of_entities_or_items(as_text):
    log = ratings().assign(film_id=lambda rows: "film " + rows.film_id.astype(str)) if as_text else ratings()
    task = sqlrel.Task(
        sqlrel.connect({"rating": log}), "viewer", "list(rating.film_id)", horizon="20 days", new_only=True
    )
    frame = small_ranker(task, top=2).fit(*task.examples()).list_predictions(cutoff="2024-02-15")
    assert (frame.film_id.astype(str).str.removeprefix("film ").astype(int) % 6 == frame.viewer_id % 6).mean() > 0.8


def test_the_items_can_be_of_the_entitys_own_table(tmp_path):
    follows = ratings().rename(columns={"viewer_id": "fan", "film_id": "idol"}).query("fan != idol")
    (schema := tmp_path / "schema.toml").write_text(
        '[tables.person]\nkey = "id"\ntime = false\n[tables.follow]\ntime = "rated_on"\n'
        'links = [{ columns = "fan", to = "person" }, { columns = "idol", to = "person" }]'
    )
    db = sqlrel.connect({"person": pd.DataFrame({"id": range(60)}), "follow": follows}, schema)
    task = sqlrel.Task(db, "person", 'list("follow (fan)".idol)', horizon="20 days")
    frame = small_ranker(task, top=3).fit(*task.examples()).list_predictions(reasons=1)
    assert len(frame) == 180 and (frame.idol % 6 == frame.id % 6).mean() > 0.9


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("list(line.n)", {}, "line.n, which is no foreign key or category"),
        ("list(lower(line.code))", {}, "must list one column"),
        ("list(line.*)", {}, "Name a column"),
        ("len(list(line.code))", {}, "can only be a whole target"),
        ("count(line.*) > 0", {"where": "list(line.code)"}, "can only be a whole target"),
        ("count(line.*) > 0", {"new_only": True}, 'new_only is for a target such as "list'),
        (TARGET, {"new_only": "yes"}, "new_only must be True or False"),
        (TARGET, {"items": "price"}, r"The filter on the items \(items\) must be true or false"),
        (TARGET, {"items": "prise > 1"}, r"The filter on the items \(items\) reads 'prise'"),
        ("list(sale.channel)", {"items": "price > 1"}, "'channel' is a category"),
        (TARGET, {"cutoff": "joined"}, "leave out --cutoff"),
    ],
)
def test_a_question_with_no_meaning_is_refused(target, options, message):
    with pytest.raises(SqlrelError, match=message):
        sqlrel.Task(connect(make_store(0)), "customer", target, horizon="20 days", **options)


def test_what_a_ranker_cannot_do_is_refused():
    store, model = fitted()
    X, y = model.task.examples()
    refusals = {
        "Use BoostedTreesRanker": lambda: sqlrel.BoostedTreesClassifier(model.task).fit(X, y),
        'a target such as "list': lambda: small_ranker(task_of(store, "count(line.*)")).fit(X, y),
        "top must be": lambda: small_ranker(model.task, top=0).fit(X, y),
        "needs a list of items for each row, but y holds 'a": lambda: small_ranker(model.task).fit(X, ["a00"] * len(X)),
        "for each of the": lambda: model.score(X, y[1:]),
        "no row with an item": lambda: small_ranker(model.task).fit(X, [[]] * len(X)),
        "no candidate is in": lambda: small_ranker(model.task).fit(X, [["unknown"]] * len(X)),
        "X needs the column 'cutoff'": lambda: model.predict(X[["id"]]),
        "belong to pairs": lambda: model.transform(X),
        "has no summary": lambda: model.summarize(X, y),
        "has no class": lambda: model.list_predictions(label=True),
    }
    for message, refused in refusals.items():
        with pytest.raises(SqlrelError, match=message):
            refused()
