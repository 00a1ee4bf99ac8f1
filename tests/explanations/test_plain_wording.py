"""Wording that needs no knowledge of the model, and the column names that older models keep."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sqlrel
from sqlrel.language.paths import next_steps
from sqlrel.language.ranges import Range
from sqlrel.language.refinement import own_age
from sqlrel.language.terms import Age, Attribute, Day, Decay, Field, Holds, Ratio, Recency, Test, over
from sqlrel.models.column_names import feature_names
from sqlrel.models.file import read_model
from sqlrel.models.migrations import migrated
from sqlrel.models.model import Ensemble
from sqlrel.report.phrases import coarse_value
from sqlrel.schema.naming import Naming, naming_of
from sqlrel.schema.tables import Column, Schema, Table, Type
from sqlrel.trees.thresholds import noise_of, round_between, threshold_between
from sqlrel.wording.english import describe_value
from sqlrel.wording.notation import rule_clause
from sqlrel.wording.quantities import as_chosen
from tests.estimators.support import given
from tests.explanations.test_wording import (
    BALANCE,
    FEES,
    LARGE,
    LATE,
    OF_ACCOUNT,
    PAYMENT,
    PAYMENTS,
    SHARE,
    SHOP,
    where,
)

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

SAMPLES = Path(__file__).parents[1] / "samples"
LATEST, KEPT = Test(Recency(), "<=", 1), Test(Field("cancelled"), "=", "false")
TOTAL = over((PAYMENT,), "sum", Attribute(0, Field("amount")))
MEAN_DAY, MEAN_YEAR = (over((PAYMENT,), "avg", Attribute(0, each)) for each in (Day("due"), Field("year")))

GIFT, DATED = Field("is_gift"), replace(PAYMENT, has_other_dates=True)
GIFTS = over((PAYMENT,), "avg", Attribute(0, GIFT))

ENGLISH = {
    "number of payments that are marked gift": where(PAYMENTS, Test(GIFT, ">", 0)),
    "number of payments that are not marked promo": where(PAYMENTS, Test(Field("promo_flag"), "=", 0)),
    "number of payments that are not refunded": where(PAYMENTS, Test(Field("refunded"), "<=", 0)),
    "number of payments with refunded over 5": where(PAYMENTS, Test(Field("refunded"), ">", 5)),
    "number of payments with speed over 0": where(PAYMENTS, Test(Field("speed"), ">", 0)),
    "share of payments that are marked gift is over 25%": Range(GIFTS, low=0.25),
    "the shop has no terrace": Range(Field("has_terrace", (SHOP,)), high=0),
    "is_gift is true": Range(GIFT, low=0),
    "average days between payments (by day)": over((DATED,), "gap", Attribute(0, Age("day"))),
    "number of payments, each counting half as much every 30 days since day": over(
        (DATED,), "sum", Attribute(0, Decay(Age("day"), 30))
    ),
    "number of payments that are not cancelled": where(PAYMENTS, KEPT),
    "the account has exactly 1 payment that is not cancelled": Range(where(PAYMENTS, KEPT), 0, 1),
    "share of payments that are not cancelled": Ratio(where(PAYMENTS, KEPT), PAYMENTS),
    "number of payments that have no receipt and are marked gift": where(
        PAYMENTS, Test(Field("is_gift"), "=", "true"), Test(Field("has_receipt"), "=", "false")
    ),
    "number of payments whose shop is Active": where(PAYMENTS, Test(Field("isActive", (SHOP,)), "=", "true")),
    "the shop is not closed": Holds(Test(Field("closed", (SHOP,)), "=", "false")),
    "whether the latest payment is one over 5,000": where(PAYMENTS, LATEST, LARGE),
    "the account's latest payment is not a fee payment": Range(
        where(OF_ACCOUNT, LATEST, Test(Field("type"), "=", "fee")), high=0
    ),
    "lowest balance of the latest payment, if it is one with late delivery": where(BALANCE, LATEST, LATE),
    "share of payments that are the latest of all": Ratio(where(PAYMENTS, LATEST), PAYMENTS),
    "average due of payments is after 2011-03-23": Range(MEAN_DAY, low=15056),
    "average year of payments is over 2004.5": Range(MEAN_YEAR, low=2004.5),
}


@pytest.mark.parametrize("wording", ENGLISH)
def test_english(wording):
    assert str(ENGLISH[wording]) == wording


def test_dates_and_years_read_as_such():
    assert describe_value(MEAN_DAY, 15056.4) == "average due of payments is 2011-03-23"
    assert (
        rule_clause("a", (), [Range(Day("due"), low=15056)]) == "a(X) :- due(X,V), day(V,V2), V2 > day('2011-03-23')."
    )
    assert [coarse_value(Field("year"), 2009), coarse_value(MEAN_YEAR, 2009.2)] == ["2009", "about 2009"]


def test_a_threshold_on_sums_reads_as_the_round_number_that_was_chosen():
    random = np.random.default_rng(0)
    for _ in range(500):
        size = 10.0 ** random.integers(-2, 5)
        below, above = np.sort(random.normal(size=2) * size).tolist()
        noise, margin = noise_of(size * 10.0 ** random.integers(1, 4)), 0.237 * above - 0.237 * below
        threshold = threshold_between(below, above, False, noise)
        assert as_chosen(TOTAL, threshold) == round_between(below + margin, above - margin) != threshold
    threshold = threshold_between(1, 2, False, noise_of(5e4))
    assert rule_clause("a", (), [Range(TOTAL, low=threshold)]).endswith("> 1.5.")
    assert str(Range(SHARE, low=threshold_between(0.01, 0.02, False, noise_of(500)))).endswith("over 1.5%")
    for exact in (40.001, 1.1, 100001.0, 0.0001):
        assert as_chosen(Field("latitude"), exact) == exact


def naming(**tables):
    columns = {name: tuple(Column(each, Type.TEXT) for each in text.split()) for name, text in tables.items()}
    return naming_of(Schema(tuple(Table(name, each) for name, each in columns.items())))


@pytest.mark.parametrize(
    ("names", "short"),
    [
        ("x_orders_dataset x_order_items_dataset x_sellers_dataset notes", "orders order_items sellers notes"),
        ("tblOrders tblOrderLines", "Orders OrderLines"),
        ("sales.orders sales.lines", "orders lines"),
        ("orders order_items order_notes order_fees", None),
        ("user_events user_devices shops", None),
        ("log_2023 log_2024", None),
        ("raw_a raw_b raw_c a", None),
        ("order_items", None),
    ],
)
def test_what_most_table_names_share_is_dropped(names, short):
    found = naming(**dict.fromkeys(names.split(), "id"))
    assert " ".join(map(found.short, names.split())) == (short or names)


@pytest.mark.parametrize(
    ("is_english", "tables"),
    [
        (False, {"Kunden": "Kundennummer Geburtsdatum", "Bestellungen": "Bestellnummer Art Betrag"}),
        (False, {"cliente": "id nombre ciudad", "pedido": "id fecha importe estado"}),
        (False, {"client": "id nom ville", "commande": "id date montant quantité"}),
        (False, {"klant": "id naam", "bestellingen": "id datum prijs"}),
        (True, {"molecule": "id logp lumo", "atom": "id element type charge", "bond": "atom1 atom2 type"}),
        (True, {"pizza": "id name price", "photo": "id pizza_id taken_at camera"}),
        (True, {"person": "id", "child": "id sex"}),
    ],
)
def test_the_language_of_a_schema_is_told_from_its_spelling(is_english, tables):
    assert naming(**tables) == Naming(is_english=is_english)


def test_a_fit_words_its_tables_by_the_schema_and_so_does_its_file(tmp_path):
    n = np.random.default_rng(0).integers(0, 4, 200)
    ids = np.arange(1001, 1201)
    tables = {
        "shop_Kunden": pd.DataFrame({"Kundennummer": ids, "gekündigt": n >= 2}),
        "shop_Bestellungen": pd.DataFrame({"Kundennummer": np.repeat(ids, n)}),
    }
    task = sqlrel.Task(sqlrel.connect(tables), "shop_Kunden", "gekündigt")
    model = sqlrel.BoostedTreesClassifier(task, random_state=0).fit(*task.examples())
    model.save(tmp_path / "model.json")
    for each in (model, sqlrel.load(tmp_path / "model.json")):
        assert str(each.features_[0]) == "number of Bestellungen"
        assert each.get_feature_names_out()[0] == "number_of_bestellungen"
        assert "the Kunden has at least 2 Bestellungen?" in each.to_text(1)
        flagged = Ensemble((where(PAYMENTS, KEPT),), (1.0,))
        assert feature_names(replace(each.fitted_model(), ensemble=flagged)) == [
            "number_of_payments_that_are_not_cancelled"
        ]


def test_released_model_files_keep_their_column_names():
    for sample, names in json.loads((SAMPLES / "names-v1-v2.json").read_text()).items():
        assert feature_names(read_model(SAMPLES / f"{sample}.json")) == names


def test_an_older_model_keeps_the_names_that_its_wording_no_longer_gives():
    older = where(PAYMENTS, Test(Age("day"), ">", 30), Test(Age("day"), "within", 60))
    fees = over((FEES,), "avg", Attribute(0, Day("due")))
    names = {
        "number_of_payments_with_cancelled_false": where(PAYMENTS, KEPT),
        "number_of_payments_with_is_gift_over_0": where(PAYMENTS, Test(GIFT, ">", 0)),
        "average_is_gift_of_payments_is_over_0_25": Holds(Test(GIFTS, ">", 0.25)),
        "shop_closed_is_false": Holds(Test(Field("closed", (SHOP,)), "=", "false")),
        "number_of_payments_over_5000_among_the_last_1": where(PAYMENTS, LATEST, LARGE),
        "n_payments_day_more_than_30_days_ago_last_60_days": older,
        "number_of_payments_with_average_due_of_fees_over_15056": where(PAYMENTS, Test(fees, ">", 15056)),
        "total_amount_of_payments_is_over_1_5001": Holds(Test(TOTAL, ">", threshold_between(1, 2, False, 0.01))),
    }
    model = read_model(SAMPLES / "model-v1-features.json")
    model = replace(model, ensemble=Ensemble(tuple(names.values()), (0.0,) * len(names)), stored_names={})
    assert feature_names(migrated(model, 1)) == list(names)
    assert set(feature_names(model)).isdisjoint(names)


def test_a_gap_names_its_date_where_the_table_has_another_and_a_saved_model_still_does(make_db, tmp_path):
    _, db = make_db(
        """CREATE TABLE buyer (id INT PRIMARY KEY, seen DATE, gone BOOL);
        CREATE TABLE parcel (buyer INT REFERENCES buyer, sent DATE, due DATE);
        CREATE TABLE call (buyer INT REFERENCES buyer, day DATE);
        INSERT INTO buyer VALUES (1, '2024-01-01', true)""",
        '[tables.parcel]\ntime = "sent"\n[tables.call]\ntime = "day"',
    )
    task = sqlrel.Task(db, "buyer", "gone", "seen")
    paths = [(step,) for step in next_steps(task.problem, ())]
    gaps = [over(path, "gap", Attribute(0, own_age(task.problem, path))) for path in paths]
    given(task, *gaps).save(tmp_path / "model.json")
    expected = {"average days between calls", "average days between parcels (by sent)"}
    assert set(map(str, sqlrel.load(tmp_path / "model.json").features_)) == expected
