"""Rows that are known in advance, on every engine, against the nested-loop twin."""

from datetime import datetime, time

import numpy as np
import pyarrow as pa
import pytest

import sqlrel
from sqlrel.language.terms import Age, Attribute, Condition, Field, Step, Test, matching, over
from sqlrel.search.coming import ahead
from tests.deployment.agreement import assert_close, by_key
from tests.deployment.test_matches import query_of
from tests.planned import SCHEMA, dates, stores
from tests.twin import Twin

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

VISIT = '[tables.visit]\nkey = "id"\ntime = false\nlinks = [{ columns = "store_id", to = "store" }]'


def features_of(problem):
    links = {link.table: link for link in problem.schema.links}
    store, day = Step(links["visit"], True), Attribute(0, Age("day"))
    shared = [(), [(Field("country"), Field("country", (store,)))]]
    holidays, local = (ahead(problem, (matching("visit", "holiday", each, problem.naming),), "day") for each in shared)
    offers = ahead(problem, (store, Step(links["offer"], False)), "day")
    return (
        over(holidays),
        over(holidays, "until", day),
        over(local).where(Condition(0, Test(Field("kind"), "=", "public"))),
        over(offers, "avg", Attribute(1, Field("price"))),
        over(offers).where(Condition(1, Test(day.value, ">", -3))),
        over(ahead(problem, (store, Step(links["booking"], False)), "arrival")),
    )


@pytest.mark.parametrize(("horizon", "inclusive", "has_hours"), [("14 days", False, False), ("1 month", True, True)])
def test_coming_rows_equal_the_twin(engine, tmp_path, horizon, inclusive, has_hours):
    tables, asked = stores("local holiday", n_stores=3, n_days=60), dates(range(20, 60)).to_pylist()
    if has_hours:
        asked = [datetime.combine(each, time(i % 3 * 6)) for i, each in enumerate(asked)]
        arrivals = [datetime.combine(each, time(6)) for each in tables["booking"]["arrival"].to_pylist()]
        tables["booking"] = pa.table(tables["booking"].to_pydict() | {"arrival": arrivals})
    tables["visit"] = pa.table({"id": range(40), "store_id": np.arange(40) % 3, "asked": asked})
    engine.load(tables)
    (tmp_path / "stores.toml").write_text(SCHEMA.replace("[tables.offer]", '[tables.offer]\ntime = "day"') + VISIT)
    db = sqlrel.connect(tables, tmp_path / "stores.toml")
    problem = sqlrel.Task(db, "visit", None, "asked", inclusive, horizon=horizon).problem
    features, rows = features_of(problem), {name: table.to_pylist() for name, table in tables.items()}
    expected = np.array([[Twin(problem, rows, row).feature(each) for row in rows["visit"]] for each in features], float)
    assert (np.nanstd(expected, axis=1) > 0).all()
    assert_close(*by_key(engine.query(query_of(problem, features, engine.dialect, False).text)), expected)
