"""The data ends where its volume ends, and a stretch with no rows gives no labels unless it is an honest one."""

import numpy as np
import pandas as pd
import pytest

import sqlrel
from sqlrel.findings import collecting
from sqlrel.sql.dialect import MICROS_PER_DAY
from sqlrel.task.coverage import present
from sqlrel.task.schedule import end_of_data
from sqlrel.task.volume import Volume
from tests.estimators.support import small

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

START, CHURN = pd.Timestamp("2022-01-01"), "count(sale.*) = 0"
BOTH = "count(sale.*) + count(visit.*) = 0"


def days(rate, first=0, end=360, seed=0):
    return np.repeat(np.arange(first, end), np.random.default_rng(seed).poisson(rate, end - first))


def ask(target=CHURN, horizon="30 days", cutoffs=None, hours=False, start=START, schema=None, **tables):
    frames = {"customer": pd.DataFrame({"customer_id": range(50)})}
    for name, when in tables.items():
        n = np.arange(len(when))
        times = start + pd.to_timedelta(when, "D") + pd.to_timedelta(n % 24 * hours, "h")
        frames[name] = pd.DataFrame({f"{name}_id": n, "customer_id": n * 7 % 50, "made_at": times})
    return sqlrel.Task(sqlrel.connect(frames, schema, threads=1), "customer", target, horizon=horizon, cutoffs=cutoffs)


def outline(task):
    """Its cutoffs and its default cutoff for scoring, as day numbers, and the kinds of what was said."""
    with collecting() as found, task.db.engine.session() as session:
        end = end_of_data(session, task.problem)
        cutoffs = sorted(set(task.examples()[0].cutoff))
    return [(pd.Timestamp(each) - START).days for each in cutoffs], (end - START).days, {each.kind for each in found}


STRAYS = {
    "one late": [414],
    "one soon after": [368],
    "a late batch": [414] * 200,
    "bookings": days(0.8, 362, 510),
    "tapering bookings": days(3 * 0.97 ** np.arange(100), 360, 460),
    "early": days(0.04, -700, 0),
}


@pytest.mark.parametrize("name", STRAYS)
def test_stray_rows_move_neither_the_cutoffs_nor_the_end(name):
    cutoffs, end, said = outline(ask(sale=np.r_[days(20), STRAYS[name]]))
    assert (cutoffs, end) == (list(range(30, 331, 30)), 360)
    assert said == (set() if name == "early" else {"early_end"})


def test_stray_timestamps_do_not_either():
    clean = outline(ask(sale=days(300), hours=True))
    assert outline(ask(sale=np.r_[days(300), days(9, 361, 400)], hours=True))[:2] == clean[:2]


def test_rows_dated_after_today_settle_nothing():
    today = present().floor("D")
    task = ask(sale=days(np.r_[np.full(300, 20), np.linspace(20, 0, 100)], -300, 100), start=today)
    assert pd.Timestamp(task.examples()[0].cutoff.max()) <= today - pd.Timedelta(days=28)


@pytest.mark.parametrize("n_within", [0, 15])
def test_a_gap_gives_no_labels_whoever_chose_the_cutoffs(n_within):
    sale = np.r_[days(20, 0, 200), 203 + 2 * np.arange(n_within), days(20, 245)]
    assert outline(ask(sale=sale)) == ([30, 60, 90, 120, 150, 270, 300, 330], 360, {"data_gap"})
    task = ask(sale=sale, cutoffs=["2021-06-01", "2022-03-01", "2022-07-25"])
    assert outline(task)[0] == [59] and "2 cutoffs whose horizon falls into a gap" in task.describe()
    with pytest.raises(sqlrel.SqlrelError, match=r"No cutoff is left.*from 2022-07-20 until 2022-09-03"):
        ask(sale=sale, cutoffs=["2022-07-25"]).examples()


def test_the_data_ends_with_the_first_of_the_target_s_tables():
    tables = {"sale": days(20), "visit": days(10, end=270)}
    assert outline(ask(BOTH, **tables)) == (list(range(30, 241, 30)), 270, {"early_end"})
    with pytest.raises(sqlrel.SqlrelError, match="'visit' ends at 2022-09-27"):
        ask(BOTH, cutoffs=["2022-10-01"], **tables).examples()


@pytest.mark.parametrize(
    "tables", [{"sale": days(20), "visit": days(0.1, end=300)}, {"sale": days(20, 200), "visit": days(20, end=200)}]
)
def test_a_sparse_table_or_one_that_was_replaced_ends_nothing(tables):
    assert outline(ask(BOTH, **tables)) == (list(range(30, 331, 30)), 360, set())


@pytest.mark.parametrize("horizon", ["12 hours", "36 hours"])
def test_dates_cannot_settle_part_of_a_day(horizon):
    with pytest.raises(sqlrel.SqlrelError, match=r"sale\.made_at holds dates with no time of day"):
        ask(horizon=horizon, sale=days(20, end=40)).examples()
    assert outline(ask(horizon=horizon, sale=days(50, end=40), hours=True))[2] == set()


T = np.arange(1000)
HONEST = {
    "steady": np.ones(1000),
    "weekdays": 1.0 * (T % 7 < 5),
    "slow weekends": np.where(T % 7 < 5, 1, 0.15),
    "monthly": 30.0 * (T % 30 == 0),
    "one Christmas": 1.0 * ((T < 357) | (T > 367))[:500],
    "August closures": 1.0 * ((T % 365 < 212) | (T % 365 > 240))[:700],
    "off-seasons": 1.0 * (T % 365 < 200),
    "one off-season": 1.0 * (T % 365 < 200)[:560],
    "smooth seasons": (1 + np.cos(T / 58))[:500],
    "growing": np.exp((T - 1000) / 200),
    "declining": np.exp(-T / 200),
    "after the peak": np.where((T > 320) & (T < 360), 8, 1)[:390],
    "halved": np.where(T < 950, 1, 0.5),
    "clustered": 10.0 * (np.random.default_rng(0).random(1000) < 0.1),
}


def volume_of(rows):
    busy = np.flatnonzero(rows)
    ticks = (busy + (START - pd.Timestamp(0)).days) * float(MICROS_PER_DAY)
    return Volume(ticks, ticks, rows[busy], MICROS_PER_DAY, True)


@pytest.mark.parametrize("name", HONEST)
def test_honest_quiet_stretches_are_kept(name):
    for seed, size in enumerate([0.2, 2, 20, 2000] * 4):
        volume = volume_of(np.random.default_rng(seed).poisson(size * HONEST[name]))
        assert not volume.gaps() and volume.trimmed(True).counts.sum() == volume.counts.sum(), (seed, size)


@pytest.mark.parametrize("name", ["steady", "weekdays", "monthly", "growing", "August closures"])
@pytest.mark.parametrize("size", [10, 5000])
def test_a_gap_and_a_late_row_are_found_among_them(name, size):
    rows = np.random.default_rng(0).poisson(size * HONEST[name])
    late = volume_of(np.r_[rows, np.zeros(75, int), 1]).trimmed(True)
    assert late.counts.sum() == rows.sum()
    rows[-250:-180] = 0
    [(start, end)] = volume_of(rows).gaps()
    assert 70 <= (end - start) / MICROS_PER_DAY < 120


def test_the_line_in_the_warning_overrules_it_and_the_model_remembers(tmp_path):
    sale = np.r_[days(20, 0, 200), days(20, 245), 389]
    with collecting() as found:
        ask(sale=sale).examples()
    [fix] = {each.fix for each in found if each.kind in ("data_gap", "early_end")}
    (schema := tmp_path / "shop.toml").write_text(fix)
    task = ask(sale=sale, schema=schema)
    assert outline(task) == (list(range(30, 361, 30)), 390, set())
    small("ForestClassifier", task, n_estimators=1).fit(*task.examples()).save(file := tmp_path / "model.json")
    assert outline(sqlrel.retrain(sqlrel.load(file, ask(sale=sale).db)).model.task) == outline(task)


def test_a_gap_gives_no_labels_to_examples_with_their_own_cutoffs():
    when = np.r_[days(20, 0, 200), days(20, 245)]
    sale = pd.DataFrame(
        {"sale_id": range(len(when)), "customer_id": when, "made_at": START + pd.to_timedelta(when, "D")}
    )
    customer = pd.DataFrame({"customer_id": range(300), "joined_on": pd.date_range(START, periods=300)})
    task = sqlrel.Task(
        sqlrel.connect({"customer": customer, "sale": sale}), "customer", CHURN, "joined_on", horizon="30 days"
    )
    assert task.examples()[0].customer_id.tolist() == [*range(174), *range(242, 300)]
    assert "68 whose horizon falls into a gap" in task.describe()
