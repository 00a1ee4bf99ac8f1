"""Related features are shown under one idea, in `learn`, `explain` and the report."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sqlrel
from sqlrel.cli.features import features_document, show_features
from sqlrel.cli.main import main
from sqlrel.explain.format_rows import with_dates
from sqlrel.language.terms import Calendar, Day, Field, Formula, Holds, Ratio, Test, Weight, WeightTable, Words, over
from sqlrel.wording.ideas import idea_of
from sqlrel.wording.outline import outline
from tests.explanations.test_wording import (
    BALANCE,
    FEES,
    LARGE,
    LATE,
    OF_ACCOUNT,
    PAYMENT,
    PAYMENTS,
    RECENT,
    SHOP,
    where,
)
from tests.explanations.test_wording_of_derived_values import (
    AGE,
    AMOUNT,
    DECAYED,
    DECAYED_TOTAL,
    HORROR,
    OLDER,
    TABLE,
    of_payments,
)
from tests.worlds import Features, make_world, numeric

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

IDEAS = {
    "how many payments the account has": [PAYMENTS, OF_ACCOUNT, OLDER, DECAYED, Ratio(where(PAYMENTS, RECENT), OLDER)],
    "how recent the account's payments are": [of_payments("min", AGE), of_payments("overdue", AGE)],
    "how far back the account's payments go": [of_payments("max", AGE)],
    "how frequent the account's payments are": [of_payments("gap", AGE), of_payments("count_distinct", Day("day"))],
    "amount of the account's payments": [
        of_payments("avg", AMOUNT),
        DECAYED_TOTAL,
        where(PAYMENTS, LARGE, RECENT),
        Ratio(where(PAYMENTS, LARGE, LATE), where(PAYMENTS, LATE)),
    ],
    "city of the account's payments": [
        Holds(Test(of_payments("mode", Field("city")), "=", "Bath")),
        of_payments("avg", Weight(Field("city"), TABLE)),
    ],
    "variety of shop in the account's payments": [of_payments("count_distinct", Field("shop_id"))],
    "whether the account's payments are cancelled": [where(PAYMENTS, Test(Field("cancelled"), "=", "false"))],
    "how many fees the account's payments have": [over((PAYMENT, FEES)), where(PAYMENTS, Test(over((FEES,)), ">", 1))],
    "the number of shops of the account's payments": [over((PAYMENT, SHOP))],
    "the words of genres": [HORROR, Weight(Words(Field("genres")), TABLE)],
    "balance of the account's payments, against amount": [Formula(BALANCE, "/", AMOUNT)],
    "when the cutoff is": [Calendar("month"), Calendar("weekday")],
}


@pytest.mark.parametrize("idea", IDEAS)
def test_related_features_share_an_idea(idea):
    assert {idea_of(feature) for feature in IDEAS[idea]} == {idea}


def test_an_outline_of_any_features_holds_each_once_and_adds_up():
    for seed in range(20):
        problem = make_world(seed).problem
        features = [numeric(problem, each) for each in Features(problem, seed).draw(25)]
        amounts = np.random.default_rng(seed).normal(size=len(features))
        ideas = outline(features, amounts.tolist(), 3)
        assert sorted(i for idea in ideas for i in idea.members) == list(range(len(features)))
        assert {i for idea in ideas for i in idea.leading} == set(np.argsort(-abs(amounts))[:3])
        assert [idea.amount for idea in ideas] == pytest.approx([amounts[list(idea.members)].sum() for idea in ideas])
        assert len(ideas) <= 7


def test_a_day_number_is_shown_as_a_date():
    rows = pd.DataFrame({"due as a day number": pd.array([15056, None], dtype="Int64"), "n": [1, 2]})
    shown = with_dates(rows)
    assert list(shown.columns) == ["due as a date", "n"]
    assert shown.iloc[0, 0] == pd.Timestamp("2011-03-23") and pd.isna(shown.iloc[1, 0])


@pytest.fixture
def shop(tmp_path):
    random = np.random.default_rng(0)
    orders = pd.DataFrame({"customer_id": random.integers(0, 200, 900), "amount": random.integers(1, 100, 900)})
    spent = orders.groupby("customer_id").amount.sum().reindex(range(200), fill_value=0).to_numpy()
    cities = random.choice(["Bath", "<b>York\x1b", "Hull"], 200)
    stays = spent + random.normal(0, 60, 200) > 220
    (folder := tmp_path / "shop").mkdir()
    pd.DataFrame({"customer_id": range(200), "city": cities, "stays": stays}).to_parquet(folder / "customers.parquet")
    orders.to_parquet(folder / "orders.parquet")
    return folder


def test_learn_and_explain_add_features_up_by_idea(shop, tmp_path, capsys):
    def run(*words):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, words)))
        assert ended.value.code == 0
        return capsys.readouterr().out

    def check(ideas, features, key):
        assert ideas[0]["idea"] == "amount of the customer's orders"
        totals = pd.DataFrame(features).groupby("idea")[key].sum().to_dict()
        assert {each["idea"]: each[key] for each in ideas} == pytest.approx(totals)

    learn = ("learn", shop, "--table", "customers", "--target", "stays", "--no-score", "--out", tmp_path / "m.json")
    learned = json.loads(run(*learn, "--json"))
    check(learned["ideas"], learned["features"], "importance")
    assert f"{learned['ideas'][0]['importance']:.0%}  amount of the customer's orders" in run(*learn)
    explain = ("explain", tmp_path / "m.json", shop, "--example", "7")
    [why] = json.loads(run(*explain, "--json"))["examples"]
    check(why["ideas"], why["reasons"], "contribution")
    lines = run(*explain).splitlines()
    at = next(i for i, line in enumerate(lines) if "amount of the customer's orders" in line)
    assert float(lines[at].split()[0]) == pytest.approx(why["ideas"][0]["contribution"], abs=0.01)
    assert lines[at + 1].strip().startswith(why["reasons"][0]["text"])


def test_a_weight_shows_its_highest_and_lowest_values_as_text(shop, tmp_path, capsys):
    task = sqlrel.Task(sqlrel.connect(shop), "customers", "stays")
    model = sqlrel.FeatureLearner(task, random_state=0).fit(*task.examples())
    weight = Weight(Field("city"), WeightTable(("Bath", "<b>York\x1b", "Hull", "Ely"), (3, 12, -7, 0)))
    ensemble = replace(model.fitted_model().ensemble, features=(weight,), importances=(1.0,), trees=())
    model.adopt(replace(model.fitted_model(), ensemble=ensemble))
    show_features(model, 10)
    assert [line.strip() for line in capsys.readouterr().out.splitlines()[1:]] == [
        "100%  city",
        "weight of city",
        r"highest points: '<b>York\x1b' (+12), Bath (+3)",
        "lowest points: Hull (-7)",
    ]
    assert features_document(model)["features"][0]["lowest"] == [{"value": "Hull", "points": -7}]
    sqlrel.write_report(model, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "highest points: &#39;&lt;b&gt;York" in page and "<b>York" not in page and "\x1b" not in page
    assert "Idea, and its leading feature<" in page
