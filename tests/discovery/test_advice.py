"""Each piece of advice is pasted into a schema file as it is printed, and then does what it says."""

import re
from collections import defaultdict

import pytest

import sqlrel
from sqlrel import SqlrelError, SqlrelWarning
from sqlrel.checks.audit import audit_database
from sqlrel.discovery.draft import draft_schema_file
from tests.discovery.exports import EXPORTS
from tests.discovery.support import database, doubts, links, times

_ADVICE = re.compile(r"put (.+?) under (\[tables\..+?\]) in the schema file")
SHOPS = {"shops": (7, "i id")}


def followed(folder, source, message, **blanks):
    """`blanks` fill in the words in capitals."""
    sections = defaultdict(list)
    for lines, section in _ADVICE.findall(message):
        sections[section] += re.split(r" and (?=\w+ = )", lines)
    text = "".join(f"{section}\n" + "\n".join(lines) + "\n" for section, lines in sections.items())
    for blank, value in blanks.items():
        assert f'"{blank}"' in text
        text = text.replace(f'"{blank}"', f'"{value}"')
    (folder / "advice.toml").write_text(text, encoding="utf-8")
    return sqlrel.connect(source, folder / "advice.toml")


def question(source, about):
    [message] = [each.message for each in sqlrel.connect(source).discovery.ambiguities if about in each.message]
    return message


def audited(db):
    with db.engine.session() as session:
        return audit_database(session, db.discovery.schema, db.settings)


def sales(columns, n_rows=600):
    """It also has a link that is guessed, which no advice may cost."""
    return {**SHOPS, "sales": (n_rows, f"i id, pick(7, 9) shop_id, {columns}")}


PAIRS = "'a' || i % 10 row_code, 'b' || i // 10 seat_code"
LINK_ADVICE = {
    "equally well": (
        {"staff": (9, "i id"), "users": (9, "i id"), **sales("pick(9, 1) created_by")},
        "created_by>staff",
    ),
    "also fits": (
        {"users": (50, "i id, 51 - i user_key"), **sales("pick(50, 1) buyer_user_id")},
        "buyer_user_id>users",
    ),
    "values tried are found": ({"users": (400, "i id"), **sales("380 + pick(90, 1) user_id")}, "user_id>users"),
    "fit parts.id": ({"parts": (300, "i id"), **sales("pick(180, 1) xy_id")}, "xy_id>parts"),
    "fit aa.pp": ({"aa": (100, "i pp"), **sales("pick(100, 1) rr")}, "rr>aa"),
    "as numbers": (
        {"users": (40, "if(i = 40, '07', i::TEXT) id"), **sales("pick(30, 1) user_id")},
        "respelled_user_id>users",
    ),
    "look like xxx://xxxx/99, and the keys like 99": (
        {"users": (40, "10 + i id"), **sales("'gid://user/' || 10 + pick(40, 1) user_id")},
        "respelled_user_id>users",
    ),
    "To compare exactly": (
        {"users": (40, "'a' || i id"), **sales("if(i % 2 = 0, 'A', 'a') || pick(40, 1) user_id")},
        "exact_user_id>users",
    ),
    "several tables": (
        {"users": (40, "i id"), **sales("['U', 'T'][i % 2 + 1] owner_type, pick(30, 1) owner_id")},
        "owner_id (T)>users",
    ),
    "To choose one": (
        {
            "north": (100, PAIRS),
            "south": (110, PAIRS),
            **sales("'a' || pick(10, 1) - 1 row_code, 'b' || pick(9, 2) seat_code"),
        },
        "row_code+seat_code>north",
    ),
}


@pytest.mark.parametrize("about", LINK_ADVICE)
def test_advice_on_a_link_makes_that_link_and_keeps_the_others(tmp_path, about):
    tables, wanted = LINK_ADVICE[about]
    message = question(connection := database(tables), about)
    blanks = {"SQL": "regexp_extract(user_id, '[0-9]+$')::INT", "TABLE": "users"}
    db = followed(tmp_path, connection, message, **{k: v for k, v in blanks.items() if f'"{k}"' in message})
    assert {each for each in links(db.discovery) if each.startswith("sales")} == {
        "sales.shop_id>shops",
        f"sales.{wanted}",
    }
    assert about not in doubts(db.discovery)
    if "respelled" in wanted:
        assert not {found.kind for found in audited(db)} & {"dangling_link", "refusal"}


def test_advice_on_a_link_keeps_an_implied_entity(tmp_path):
    tables = {"parts": (300, "i id"), **sales("pick(180, 1) xy_id, 900 + pick(50, 2) guest_id")}
    connection = database({**tables, "visits": (500, "i id, 900 + pick(50, 3) guest_id")})
    before = links(sqlrel.connect(connection).discovery)
    db = followed(tmp_path, connection, question(connection, "fit parts.id"))
    assert "visits.guest_id>guest" in before
    assert links(db.discovery) == {*before, "sales.xy_id>parts"}


def test_a_link_that_the_database_does_not_declare(tmp_path):
    script = """CREATE TABLE shop (id INT PRIMARY KEY); CREATE TABLE buyer (id INT PRIMARY KEY);
        CREATE TABLE sale (id INT PRIMARY KEY, shop_id INT REFERENCES shop (id), buyer_id INT)"""
    connection = database({}, script)
    db = followed(tmp_path, connection, question(connection, "is not among the links"))
    assert (links(db.discovery), doubts(db.discovery)) == ({"sale.shop_id>shop", "sale.buyer_id>buyer"}, "")


def test_values_of_another_system_get_no_advice_to_link_them():
    connection = database({"users": (40, "100 + i id"), **sales("500 + pick(40, 1) user_id")})
    assert "links" not in question(connection, "none of its values")


@pytest.mark.parametrize(
    ("columns", "about", "time"),
    [("day(2021) d1, day(2020) d2", "could be its time", "d1"), ("if(i < 20, day(2020), NULL) d1", "no time", "d1")],
)
def test_advice_on_a_time(tmp_path, columns, about, time):
    message = question(connection := database({"log": (30, columns)}), about)
    discovery = followed(tmp_path, connection, message).discovery
    assert (times(discovery), doubts(discovery)) == ({"log": time}, "")


def test_rows_that_never_change(tmp_path):
    message = question(connection := database({"log": (30, "if(i < 20, day(2020), NULL) d1")}), "no time")
    line = re.search("set (time = false) there", message)[1]
    discovery = followed(tmp_path, connection, message.replace('time = "d1"', line)).discovery
    assert (discovery.schema.table("log").static, doubts(discovery)) == (True, "")


def test_advice_on_dates_as_text(tmp_path):
    (folder := tmp_path / "data").mkdir()
    (folder / "sales.csv").write_text("id,sale_date\n" + "".join(f"{i},day {i} of 05 in 2023\n" for i in range(1, 30)))
    discovery = followed(tmp_path, folder, question(folder, "holds text"), FORMAT="day %d of %m in %Y").discovery
    assert (times(discovery), doubts(discovery)) == ({"sales": "sale_date"}, "")


def test_advice_on_a_key_that_repeats(tmp_path):
    connection = database({"users": (42, "i % 40 id, pick(900, 1) size, i turn"), **sales("pick(40, 1) - 1 user_id")})
    message = question(connection, "its values repeat")
    as_versions = followed(tmp_path, connection, message, COLUMN="turn").discovery
    assert ("sales.user_id>users.id" in links(as_versions), doubts(as_versions)) == (True, "")
    connection.execute("DELETE FROM users WHERE turn > 40")
    assert "sales.user_id>users" in links(sqlrel.connect(connection).discovery)


@pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")
def test_advice_on_a_single_log_of_several_shops(tmp_path):
    columns = "i % 300 order_id, 's' || i // 300 shop, pick(30, 1) customer_id, day(2023) ordered_on"
    connection = database({"orders": (899, columns)})
    asked = {"target": "count(orders.*)", "horizon": "30 days", "cutoffs": ["2024-10-01"]}
    with pytest.warns(SqlrelWarning, match="Then ask about member") as warned:
        sqlrel.Task(sqlrel.connect(connection), "customer", **asked)
    db = followed(tmp_path, connection, str(warned[0].message))
    assert len(sqlrel.Task(db, "member", **asked).examples()[1]) == 90


def test_advice_on_a_table_that_no_link_reaches(tmp_path):
    connection = database({"aa": (400, "i id, i % 2 gone"), "bb": (900, "i id, pick(50, 1) rr")})
    with pytest.warns(SqlrelWarning, match="No link leads") as warned:
        sqlrel.Task(sqlrel.connect(connection), "aa", "gone")
    task = sqlrel.Task(followed(tmp_path, connection, str(warned[0].message), COLUMN="rr"), "aa", "gone")
    assert set(task.unused_columns()["column"]) == {"gone"}


def test_advice_on_a_table_that_cannot_be_read(tmp_path):
    connection = database(SHOPS, "CREATE VIEW broken AS SELECT ('x' || i)::INT id FROM range(50) t(i)")
    with pytest.raises(SqlrelError, match="Cannot examine") as error:
        sqlrel.connect(connection)
    assert followed(tmp_path, connection, str(error.value)).schema.table_names == ["shops"]


@pytest.mark.parametrize("name", EXPORTS)
def test_the_draft_of_an_export_reads_back_as_the_same_schema(tmp_path, name):
    db = sqlrel.connect(connection := EXPORTS[name].connect())
    (tmp_path / "draft.toml").write_text(draft_schema_file(db.discovery, db.settings), encoding="utf-8")
    again = sqlrel.connect(connection, tmp_path / "draft.toml").discovery
    assert (links(again), times(again)) == (links(db.discovery), times(db.discovery))
