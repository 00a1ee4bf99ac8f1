"""Codes that are written in digits are no quantities, whatever their column is called and however it is stored."""

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import sqlrel
from sqlrel.language.terms import Field, walk
from sqlrel.schema.digit_codes import are_codes
from sqlrel.schema.tables import Kind
from sqlrel.search.texts import use_of
from tests.datasets import files_of
from tests.discovery.support import discovered, settings_from

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def behind(prefixes, digits, shares=None):
    return lambda random, n: random.choice(prefixes, n, p=shares) * 10**digits + random.integers(10**digits, size=n)


def days(random, n):
    return pd.Timestamp("2015-01-01") + pd.to_timedelta(random.uniform(0, 3000, n), "D")


CODES = {
    "any ten digits": lambda random, n: random.integers(2 * 10**9, 10**10, n),
    "one area": behind([415555], 4),
    "three areas": behind([212, 415, 646], 7),
    "mostly one area": behind([212, 415, 917], 7, [0.06, 0.88, 0.06]),
    "mobiles of nine digits": behind([6, 7], 8),
    "several countries and lengths": behind([336, 4477, 49151], 8),
    "eight digits": lambda random, n: random.integers(2 * 10**7, 10**8, n),
    "cards": behind([411111, 550000, 601100], 10),
    "serial numbers": lambda random, n: 700_000_000 + random.permutation(3 * n)[:n],
}
QUANTITIES = {
    "salaries": lambda random, n: random.integers(30_000, 99_000, n),
    "salaries in yen": lambda random, n: random.integers(3_000_000, 9_000_000, n),
    "populations": lambda random, n: random.lognormal(16, 1.5, n),
    "large amounts": lambda random, n: random.lognormal(24, 2, n),
    "large amounts of one length": lambda random, n: random.normal(5e9, 7e8, n),
    "large amounts with a floor": lambda random, n: 1e8 + random.exponential(1e8, n),
    "round budgets": lambda random, n: random.integers(10**5, 10**6, n) * 1000,
    "balances": lambda random, n: random.integers(-(10**9), 10**9, n),
    "unix seconds": lambda random, n: random.integers(1.4e9, 1.8e9, n),
    "unix milliseconds": lambda random, n: random.integers(1.70e12, 1.71e12, n),
    "dates": lambda random, n: days(random, n).strftime("%Y%m%d").astype(int),
    "dates with times": lambda random, n: days(random, n).strftime("%Y%m%d%H%M%S").astype(int),
}


def drawn(name, n=600, seed=0):
    return np.asarray((CODES | QUANTITIES)[name](np.random.default_rng(seed), n)).astype(np.int64)


def kind_of(values, name="x", settings=None):
    with duckdb.connect() as connection:
        connection.from_df(pd.DataFrame({"id": range(len(values)), name: values})).create("person")
        return discovered(connection, settings).schema.table("person").column(name).kind


def has_numbers(values):
    return use_of(pa.array(sorted({*map(str, values), "unknown"}))).has_numbers


@pytest.mark.parametrize("n", [200, 1000])
@pytest.mark.parametrize("name", CODES | QUANTITIES)
def test_codes_are_told_from_quantities_on_every_draw(name, n):
    assert {are_codes(np.unique(drawn(name, n, seed)).astype(float)) for seed in range(20)} == {name in CODES}


@pytest.mark.parametrize("name", CODES | QUANTITIES)
def test_a_column_is_judged_alike_as_whole_numbers_as_reals_and_as_text(name):
    values, expected = drawn(name), Kind.NONE if name in CODES else None
    assert kind_of(values) is expected
    assert kind_of(np.where(np.arange(len(values)) % 9, values, np.nan)) is expected
    assert has_numbers(values) == (name in QUANTITIES)


@pytest.mark.parametrize("column", ["telefon", "电话", "total"])
def test_the_name_decides_nothing(column):
    assert (kind_of(drawn("three areas"), column), kind_of(drawn("large amounts"), column)) == (Kind.NONE, None)


def test_codes_that_repeat_are_categories():
    assert kind_of(np.tile(drawn("three areas", 100), 6)) is Kind.CATEGORY


def test_amounts_with_cents_and_a_handful_of_values_stay_numbers():
    assert kind_of(drawn("any ten digits") / 100) is None
    assert kind_of(drawn("any ten digits", 10)) is None


def test_the_schema_file_has_the_last_word(tmp_path):
    settings = settings_from(tmp_path, '[tables.person]\nnumeric = ["x"]')
    assert kind_of(drawn("any ten digits"), settings=settings) is Kind.NUMBER


@pytest.mark.parametrize(
    ("spelling", "is_quantity"),
    [("{:05}", False), ("+4420{:07}", False), (" 0{} ", False), ("+{}", True), ("{}", True)],
)
def test_text_that_starts_as_no_quantity_does_is_not_read_as_a_number(spelling, is_quantity):
    assert has_numbers(map(spelling.format, range(1000, 90_000, 137))) == is_quantity


@pytest.mark.parametrize("storage", ["whole numbers", "text", "csv"])
def test_a_model_does_not_read_a_phone_number_that_follows_the_target(storage, tmp_path):
    phone, revenue = drawn("any ten digits"), drawn("large amounts", seed=1)
    gone = (phone > 7e9) | (revenue > np.quantile(revenue, 0.7))
    firm = pd.DataFrame({"id": range(len(phone)), "reach": phone, "turnover": revenue, "gone": gone})
    if storage == "text":
        firm = firm.astype({"reach": str, "turnover": str})
        firm.loc[::50, ["reach", "turnover"]] = "withheld"
    firm.to_csv(tmp_path / "firm.csv", index=False)
    task = sqlrel.Task(sqlrel.connect(tmp_path if storage == "csv" else {"firm": firm}), "firm", "gone")
    model = sqlrel.BoostedTreesClassifier(task, random_state=0).fit(*task.examples())
    assert {term.column for each in model.features_ for term in walk(each) if isinstance(term, Field)} == {"turnover"}


@pytest.mark.parametrize("name", ["f1", "financial", "housing", "lahman"])  # those with large quantities
@pytest.mark.external
def test_no_public_column_is_taken_for_codes(name):
    with duckdb.connect() as connection:
        for file in files_of(name):
            connection.read_parquet(str(file)).create(f'"{file.stem}"')
        decisions = discovered(connection).decisions
    assert decisions and [each for each in decisions if "spread as codes" in each.evidence] == []
