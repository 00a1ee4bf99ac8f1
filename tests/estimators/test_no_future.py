"""Each example's features depend on nothing at or after its own cutoff, construct by construct."""

import numpy as np
import pytest

from sqlrel.language.terms import Age, Attribute, Condition, Field, Step, Test, over
from tests.estimators.support import SHOP_SCHEMA, assert_sql_agrees, given, open_task, write_small_shop


def features_by_construct(task):
    link = {each.table: each for each in task.db.schema.links}
    customer = (Step(link["checkup"], True),)
    purchases, tickets = (*customer, Step(link["purchase"], False)), (*customer, Step(link["ticket"], False))
    checkups = (*customer, Step(link["checkup"], False))
    neighbours = (*customer, Step(link["customer"], True), Step(link["customer"], False))
    amount, recent = Attribute(1, Field("amount")), Condition(1, Test(Age("bought_on"), "within", 30))
    features = {
        "window": over(purchases, "sum", amount).where(recent),
        "latest value": over(purchases, "latest", amount),
        "late column": over(tickets).where(Condition(1, Test(Field("resolution"), "=", "solved"))),
        "another date": over(tickets, "min", Attribute(1, Age("closed_on"))),
        "own other examples": over(checkups),
        "shared history": over(neighbours),
        "beyond a shared history": over((*neighbours, Step(link["purchase"], False))),
    }
    return features, (purchases, tickets, checkups, neighbours)


def model_of(task, as_long_histories):
    features, paths = features_by_construct(task)
    return given(task, *features.values(), long_histories=paths if as_long_histories else ()), list(features)


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    """A shop, the same shop as it stood on one day, and that day's examples."""
    newcomers = "UPDATE customer SET joined_on = DATE '2024-01-05' + customer_id::INT WHERE customer_id < 20"
    whole = write_small_shop(tmp_path_factory.mktemp("whole"), newcomers)
    X, _ = open_task(*whole).examples()
    moment = X.as_of[X.as_of < "2024-01-20"].mode().max()
    day = f"DATE '{moment:%Y-%m-%d}'"
    past = write_small_shop(
        tmp_path_factory.mktemp("past"),
        newcomers,
        f"DELETE FROM purchase WHERE bought_on >= {day}",
        f"DELETE FROM customer WHERE joined_on >= {day}",
        f"DELETE FROM checkup WHERE as_of >= {day}",
        f"DELETE FROM ticket WHERE opened_on >= {day}",
        f"UPDATE ticket SET resolution = NULL, closed_on = NULL WHERE closed_on >= {day}",
    )
    return whole[0], past[0], X.assign(as_of=moment)


def changed_constructs(shops, schema, as_long_histories):
    *databases, X = shops
    (whole, names), (past, _) = (model_of(open_task(database, schema), as_long_histories) for database in databases)
    values = whole.transform(X).to_numpy()
    assert (np.nanstd(values, axis=0) > 0).all()
    same = np.isclose(values, past.transform(X).to_numpy(), equal_nan=True).all(axis=0)
    return {name for name, is_same in zip(names, same, strict=True) if not is_same}


pytestmark = [
    pytest.mark.filterwarnings("ignore:The link .* points at no row"),
    pytest.mark.parametrize("as_long_histories", [False, True]),
]


def test_features_are_those_of_the_database_as_it_stood(shops, small_shop, as_long_histories):
    assert changed_constructs(shops, small_shop[1], as_long_histories) == set()


@pytest.mark.parametrize(
    ("line", "leak", "leaking"),
    [
        ('late = { resolution = "closed_on" }', "", {"late column"}),
        ('late = { resolution = "closed_on" }', 'planned = ["closed_on"]', {"late column", "another date"}),
        ('time = "joined_on"', "time = false", {"shared history", "beyond a shared history"}),
        ('cutoff = "as_of"', 'cutoff = "as_of"\ninclusive = true', {"window", "latest value", "own other examples"}),
    ],
)
@pytest.mark.sampled
def test_a_planted_leak_is_noticed(shops, tmp_path, as_long_histories, line, leak, leaking):
    (tmp_path / "leaky.toml").write_text(SHOP_SCHEMA.replace(line, leak))
    assert changed_constructs(shops, tmp_path / "leaky.toml", as_long_histories) >= leaking


def test_exported_sql_hides_the_same(shops, small_shop, as_long_histories):
    task = open_task(shops[0], small_shop[1])
    assert_sql_agrees(model_of(task, as_long_histories)[0], shops[0], task.examples()[0], ["customer_id", "as_of"])
