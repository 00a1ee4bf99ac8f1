"""Whole reports on questions about a synthetic shop whose data ended long ago."""

import re
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pytest

import sqlrel
from sqlrel.cli.main import main
from sqlrel.language.terms import Attribute, Earlier, Field, Step, UserFeature, over
from sqlrel.models.column_names import feature_names
from sqlrel.models.migrations import migrated
from sqlrel.report import charts
from sqlrel.report.effects import _direction, _told_apart
from sqlrel.report.evidence import cell
from sqlrel.report.gains import measure_gains, total_of_top
from sqlrel.report.performance import on_held_out, refit_on_splits
from sqlrel.report.schema_map import map_schema
from sqlrel.report.scored_sample import score_sample
from tests.estimators.support import fitted, given, run_sql
from tests.report.test_browser import FIRST_SCREENS, assert_sound

pytestmark = [pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning"), pytest.mark.xdist_group("browser")]

ASKED = {"table": "customer", "horizon": "60 days", "where": "count(sale.*) > 0", "lookback": "120 days"}
SPEND, CHURN = "sum(item.price)", "count(sale.*) = 0"
SIZES = "CASE WHEN count(sale.*) = 0 THEN 'lapsed' WHEN sum(item.price) < 150 THEN 'small' ELSE 'large' END"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Each customer buys at a steady rate of their own, so a simple rule is hard to beat."""
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("steady") / "shop.duckdb"
    buyers = np.repeat(np.arange(200), random.poisson(np.geomspace(2, 80, 200)))
    days = pd.Timestamp("2011-01-01") + pd.to_timedelta(random.integers(480, size=len(buyers)), "D")
    with duckdb.connect(path) as connection:
        connection.register("sold", pd.DataFrame({"id": range(len(buyers)), "buyer": buyers, "day": days}))
        connection.execute("""
            CREATE TABLE customer (id INT PRIMARY KEY); INSERT INTO customer FROM range(200);
            CREATE TABLE sale (id INT PRIMARY KEY, customer_id INT REFERENCES customer, sold_on DATE);
            INSERT INTO sale FROM sold;
            CREATE TABLE item (sale_id INT REFERENCES sale, price DOUBLE);
            INSERT INTO item SELECT id, 15 + hash(id, i) % 10 FROM sale, range(2) t(i)""")
    return path


def task_of(shop, target, **more):
    return sqlrel.Task(sqlrel.connect(shop), target=target, **ASKED, **more)


@pytest.fixture(scope="module")
def sizes(shop):
    """A model of three classes, and its report with evidence."""
    model = fitted(task_of(shop, SIZES), "BoostedTreesClassifier", max_depth=2, n_estimators=20)
    sqlrel.write_report(model, page := shop.with_name("sizes.html"), evidence=True)
    return model, page


def test_a_model_that_loses_to_a_simple_rule_is_said_to_everywhere(shop, tmp_path, capsys, visit):
    asked = [f"--{name}={value}" for name, value in ASKED.items()]
    stump = ["--learner", "forest", "--set", "n_estimators=1", "--set", "max_tree_depth=2", "--set", "max_depth=1"]
    for command in (["evaluate"], ["learn", "--report", str(tmp_path / "page.html")]):
        with pytest.raises(SystemExit):
            main([*command, str(shop), "--target", SPEND, *asked, *stump])
        said = " ".join(capsys.readouterr().out.split())
        [rule] = re.findall(r"The model is worse than the best simple rule: ([a-z ]+)\.", said)
        own, guess, _, average, single = map(float, re.search(r" mae((?: [\d.]+){5})", said)[1].split())
        assert min(average, single) < own < guess and rule == (
            "own past average" if average < single else "best single feature"
        )

    assert_sound(seen := visit(tmp_path / "page.html"))
    named = "each customer's own past average" if average < single else "the best single feature"
    assert seen.text(".result b") == "It is worse than the best simple rule:" and named in seen.text(".result")
    assert "Use the simple rule instead" in seen.text(".trust.unfit") and named in seen.text(".trust")
    assert f"It was worse than {named if average < single else 'going only by “'}" in seen.text("#weaknesses")
    assert f"{own:.3g}Worse: against {min(average, single):.3g} for the best simple rule" in seen.text(".tile")
    assert rule in seen.text("#rivals tr:has(.unfit)").lower()
    assert "--evidence" in seen.text("#how-to-get-rows") and "sqlrel explain" in seen.text("#how-to-get-rows")


def test_the_classes_and_their_meaning_come_before_the_result(sizes, visit):
    assert_sound(seen := visit(sizes[1]))
    assert seen.text("h1") == "Will each customer be “lapsed”, “small” or “large” in the next 60 days?"
    assert seen.text(".classes div") == (
        "lapsed if there are no sales small otherwise, if the total price of items is under 150 large otherwise"
    )
    for screen in FIRST_SCREENS:
        seen.page.set_viewport_size(screen)
        assert seen.page.locator(".classes").bounding_box()["y"] < seen.page.locator(".result").bounding_box()["y"]


def test_the_gains_table_counts_customers_at_one_cutoff(shop, tmp_path, visit):
    model = fitted(task := task_of(shop, CHURN, every="30 days"), "BoostedTreesClassifier")
    X, y = task.examples()
    sample, refits = score_sample(model, X, y), refit_on_splits(model, X, y, None, None)
    [trial], earlier, last = refits.trials, X.iloc[refits.held_out], (X[task.cutoff] == X[task.cutoff].max()).to_numpy()
    tested = on_held_out(sample, refits)
    standings = {"same as the last horizon": tested.standing}
    gains = measure_gains(sample, replace(tested, assessment=replace(tested.assessment, standings=standings)), refits)

    now, [reach] = X[task.cutoff].max(), gains.reaches
    bought = run_sql(shop, f"FROM sale WHERE sold_on < '{now}' AND sold_on >= DATE '{now.date()}' - 60").customer_id
    was_idle, churned = ~X[last].iloc[:, 0].isin(bought).to_numpy(), y[last].to_numpy()
    assert earlier[task.cutoff].nunique() > 1 and (gains.n_tested, reach.total) == (last.sum(), churned.sum())
    chances = trial.model.predict_proba(X[last])[:, 1]
    for share, pick in zip((0.1, 0.2, 0.5), reach.picks, strict=True):
        assert pick.size == round(share * last.sum()) and pick.at_random == pytest.approx(pick.size * churned.mean())
        assert pick.by_model == pytest.approx(total_of_top(pick.size, churned, chances))
        assert pick.by_rule == pytest.approx(total_of_top(pick.size, churned, was_idle * 1.0))

    sqlrel.write_report(model, tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    when = f"{now.day} {now.month_name()} {now.year}"
    assert f"Of the {last.sum()} customers tested as of {when}, {churned.sum()} turned out" in page.text("#gains")
    assert page.text("#gains td b").split()[::3] == [f"{pick.by_model:.0f}" for pick in reach.picks]


def test_ties_at_the_end_of_the_top_count_by_their_average():
    outcomes, scores = np.array([1, 0, 1, 0, 0, 1]), np.array([9, 5, 5, 5, 5, 1])
    assert [total_of_top(n, outcomes, scores) for n in (1, 3, 5, 6)] == [1, 1.5, 2, 3]


@pytest.mark.parametrize("feature", [Earlier(3, "60 days"), UserFeature("dearest")], ids=str)
def test_earlier_outcomes_and_the_users_features_are_credited_to_the_tables_that_they_read(shop, feature):
    model = given(task_of(shop, SPEND, features={"dearest": "max(item.price)"}), feature)._model
    drawn = map_schema(replace(model, ensemble=replace(model.ensemble, importances=(1.0,))))
    assert drawn.paths == [(("customer", "sale", "item"), 1)]
    assert {box.name: box.share for box in drawn.boxes if box.level} == {"sale": 1, "item": 1}
    assert [line.share for line in drawn.lines] == [1, 1]


def test_a_score_among_several_classes_is_given_beside_the_next(sizes, visit):
    finals = visit(sizes[1]).page.locator(".example .reason:last-child").all_text_contents()
    assert len(finals) == 3
    for text in finals:
        mine, other, next_score, score = re.search(
            r"for “(\w+)” \(its lead .* “(\w+)”, with (\S+)\)\s+(\S+)", text
        ).groups()
        assert mine != other and float(score) >= float(next_score)


def test_a_card_charts_the_class_that_its_feature_tells_apart():
    # The rare class is found in one group alone, though the commonest differs by more points.
    truth = np.eye(3)[np.repeat([0, 1, 0, 1, 2], [300, 200, 225, 225, 50])]
    assert _told_apart(truth, [np.arange(1000) < 500, np.arange(1000) >= 500]) == 2


def test_copied_sql_gives_the_values_at_the_end_of_the_data(shop, sizes, visit):
    model, seen = sizes[0], visit(sizes[1])
    end = run_sql(shop, "SELECT max(sold_on) + 1 AS day FROM sale").day[0]
    active = run_sql(shop, f"SELECT DISTINCT customer_id FROM sale WHERE sold_on >= DATE '{end.date()}' - 120")
    assert f"as of {end.date()}, when the data ends" in seen.text(".feature .forms")
    for card in seen.page.locator(".feature").all():
        rows = run_sql(shop, card.locator(".sql").text_content())
        assert sorted(rows.iloc[:, 0]) == sorted(active.customer_id)
        X = rows.iloc[:, :1].assign(**{model.task.cutoff: end})
        index = list(map(str, model.features_)).index(card.locator(".leading b").text_content())
        np.testing.assert_allclose(rows.iloc[:, -1].astype(float), model.feature_values(X)[index], rtol=1e-6)
    assert any(len(run_sql(shop, sql)) for sql in seen.page.locator(".rule .sql").all_text_contents())


def test_the_rows_of_evidence_are_those_that_their_query_returns(shop, sizes, visit):
    tables = visit(sizes[1]).page.locator(".evidence:has(tbody tr)").all()
    assert len(tables) >= 3
    for table in tables:
        rows = run_sql(shop, table.locator(".sql").text_content())
        assert table.locator("summary").first.text_content().startswith(f"{len(rows):,} row")
        columns = table.locator("thead th").all_text_contents()
        names = [next(name for name in rows if name.startswith(shown.removesuffix("..."))) for shown in columns]
        shown = table.locator("tbody td").all_text_contents()
        assert shown == [cell(each) for row in rows[names].itertuples(index=False) for each in row][: len(shown)]


def test_the_ideas_and_their_cards_have_one_order_with_directions_and_links(sizes, visit):
    seen = visit(sizes[1])
    links, cards = seen.page.locator(".ideas a").all(), seen.page.locator(".feature").all()
    assert len(links) == len(cards) >= 3
    for number, (link, card) in enumerate(zip(links, cards, strict=True), start=1):
        assert link.get_attribute("href") == f"#{card.get_attribute('id')}"
        assert card.locator("h3").text_content() == f"{number}{link.text_content()}"
        has_missing = "missing" in card.locator(".chart").text_content()
        assert has_missing == ("The value is missing where" in card.text_content())
    assert "The value is missing where" in seen.text("#features")
    shares = [
        float(each.strip().rstrip("%").lstrip("<"))
        for each in seen.page.locator(".ideas tr:has(a) .n").all_text_contents()
    ]
    assert shares == sorted(shares, reverse=True)
    assert re.match("▲ Where this is higher, “large” is more common", seen.text(".direction"))
    assert [_direction(each) for each in ([1, 2, 5], [9, 4, 4.2, 1], [1, 5, 2], [3])] == [1, -1, 0, 0]


def test_a_total_of_totals_is_worded_plainly_and_an_older_file_keeps_its_column_name(shop):
    task = task_of(shop, SPEND)
    links = {link.table: link for link in task.problem.schema.links}
    of_a_sale = over((Step(links["item"], False),), "sum", Attribute(0, Field("price")))
    feature = over((Step(task.problem.entity_link, True), Step(links["sale"], False)), "sum", Attribute(1, of_a_sale))
    assert str(feature) == "total price of items, added up across the customer's sales"
    released = migrated(given(task, feature).fitted_model(), edition=2)
    assert feature_names(released) == ["total_total_price_of_items_across_the_customer_sales"]


def test_skewed_amounts_are_charted_in_even_groups():
    predicted = np.random.default_rng(0).lognormal(0, 3, 1000)
    groups = charts.by_prediction(predicted)
    assert list(map(len, groups)) == [100] * 10 and (np.diff(predicted[np.concatenate(groups)]) >= 0).all()
    assert list(map(len, charts.by_prediction(predicted[:12]))) == [6, 6]
