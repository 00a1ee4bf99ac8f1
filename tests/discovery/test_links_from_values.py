"""Alternate keys, composite and polymorphic links, and names that are not English."""

import re

import pytest

import sqlrel
from benchmarks.discovery import measure, recall_and_precision
from sqlrel.discovery.draft import draft_schema_file
from sqlrel.schema.file import SchemaFile
from tests.datasets import require
from tests.discovery.support import database, discovered, doubts, keys, links, settings_from


def links_in(**tables):
    return links(discovered(database(tables)))


@pytest.mark.parametrize(
    ("columns", "reference", "target"),
    [
        ("i ID, 'p' || i playerID", "'p' || pick(90, 1) playerID", "playerID"),
        ("i ID, i % 7 age, 'x' town, 'p' || i handle", "'p' || pick(90, 1) handle", "handle"),
        ("i id, 91 - i person_id", "pick(90, 1) person_id", "person_id"),  # both hold the same numbers
        ("i row_id, 'p' || i nick", "'p' || pick(90, 1) batter", "nick"),
    ],
)
def test_a_link_reaches_the_alternate_key_behind_a_row_number(columns, reference, target):
    first = columns.split(",")[0]
    [link] = discovered(database({"people": (90, columns), "hits": (400, f"{first}, {reference}")})).schema.links
    assert (link.table, link.to, link.to_columns) == ("hits", "people", (target,))


def test_an_alternate_key_does_not_take_the_links_of_the_key():
    users = (90, "i id, 91 - i user_no, 'n' || i login")
    orders = (400, "i id, pick(90, 1) user_id, 'n' || pick(90, 1) login")
    discovery = discovered(database({"users": users, "orders": orders}))
    assert links(discovery) == {"orders.user_id>users"}
    assert "orders.user_id is linked to users.id, but also fits users.user_no" in doubts(discovery)


@pytest.mark.parametrize("added", ["i row_id, {}", "{}, i row_id", "1000 + i row_key, {}", "i zeile, {}"])
def test_row_numbers_of_one_name_are_no_links(added):
    lines = (12, added.format("'L' || i carrier"))
    trips = (300, added.format("i * 3 trip_id, 'L' || pick(12, 1) carrier"))
    assert {link.partition(">")[0] for link in links_in(lines=lines, trips=trips)} == {"trips.carrier"}


def test_a_second_spelling_of_the_own_key_is_no_link():
    assert links_in(people=(90, "'p' || i playerID, 'p' || i archiveID")) == set()


def test_the_shortest_key_is_taken():
    tables = {
        "campaign_terms": (27, "'k' || i % 3 sort, i campaign_id, day(2020) start_date"),
        "campaigns": (900, "pick(27, 1) campaign_id, i household_id"),
    }
    discovery = discovered(database(tables))
    assert (keys(discovery)["campaign_terms"], links(discovery)) == (
        "campaign_id",
        {"campaigns.campaign_id>campaign_terms"},
    )


@pytest.mark.parametrize("added", ["", "i id, "])
def test_composite_links_on_text_and_between_twins(added):
    course = "'M' || i % 4 code_module, 'P' || i // 4 % 3 code_term"
    found = links_in(
        courses=(12, f"{added}{course}, i length"),
        enrolments=(240, f"{added}{course}, (i - 1) // 12 id_student, i % 2 passed, 30 credits"),
        payments=(240, f"{added}{course}, (i - 1) // 12 id_student, i * 1.5 fee"),
    )
    assert {link.partition(">")[0] + ">" + link.partition(">")[2].partition(".")[0] for link in found} == {
        "enrolments.code_module+code_term>courses",
        "payments.code_module+code_term>courses",
        "payments.code_module+code_term+id_student>enrolments",
    }


def test_a_place_and_an_hour_reach_the_weather():
    place, hour = "'A' || chr(65 + ({})::INT) || 'X' origin", "TIMESTAMP '2020-01-01' + to_hours({}) time_hour"
    assert links_in(
        ports=(26, "'A' || chr(64 + i::INT) || 'X' faa"),
        weather=(300, f"{place.format('i % 3')}, 2020 AS year, {hour.format('i // 3')}, i * 0.5 wind"),
        trips=(900, f"i id, {place.format('pick(3, 1) - 1')}, {hour.format('pick(99, 2)')}"),
    ) == {"weather.origin>ports", "trips.origin>ports", "trips.origin+time_hour>weather"}


def flagged(types, selector="owner_type", reference="owner_id"):
    flags = (600, f"i id, {types}[i % 2 + 1] {selector}, pick(30, 1) {reference}")
    return database({"users": (40, "i id"), "teams": (30, "i id, i % 2 closed"), "flags": flags})


@pytest.mark.parametrize(
    ("user", "team", "selector", "reference"),
    [("User", "Team", "owner_type", "owner_id"), ("App\\Models\\User", "teams", "source", "record_id")],
)
def test_a_polymorphic_reference_gets_a_link_for_each_type(tmp_path, user, team, selector, reference):
    connection = flagged(f"['{user}', '{team}']", selector, reference)
    discovery = discovered(connection)
    assert links(discovery) == {f"flags.{reference} ({user})>users", f"flags.{reference} ({team})>teams"}
    drafted = discovered(connection, settings_from(tmp_path, draft_schema_file(discovery, SchemaFile())))
    assert links(drafted) == links(discovery)


@pytest.mark.parametrize(
    ("types", "linked"),
    [("['T', 'U']", set()), ("['Squad', 'User']", {"flags.owner_id (User)>users"}), ("[1, 2]", set())],
)
def test_a_type_that_names_no_table_is_asked_about_and_the_answer_works(tmp_path, types, linked):
    connection = flagged(types)
    discovery = discovered(connection)
    assert links(discovery) == linked
    entry = re.search("{ columns.* }", doubts(discovery))[0].replace("TABLE", "teams")
    answered = discovered(connection, settings_from(tmp_path, f"tables.flags.links = [{entry}]"))
    assert {link.partition(">")[2] for link in links(answered) - linked} == {"teams"}
    assert linked < links(answered)


def test_a_type_that_describes_the_parent_leaves_its_link_whole():
    orders = (400, "i id, pick(40, 1) user_id, ['user', 'admin'][i % 2 + 1] user_type")
    assert links_in(users=(40, "i id"), orders=orders) == {"orders.user_id>users"}


def test_a_model_sees_only_the_rows_of_its_own_type():
    script = """CREATE TABLE flags AS SELECT 'Team' AS owner_type, id AS owner_id FROM teams WHERE closed = 1
        UNION ALL SELECT 'User', id FROM users WHERE id NOT IN (SELECT id FROM teams WHERE closed = 1)"""
    tables = {"users": (200, "i id"), "teams": (200, "i id, pick(2, 1) - 1 closed")}
    task = sqlrel.Task(sqlrel.connect(database(tables, script)), "teams", "closed")
    X, y = task.examples()
    assert sqlrel.ForestClassifier(task, n_estimators=3, max_depth=1, random_state=0).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize(
    ("parent", "key", "reference"),
    [
        ("Konten", "Kontonummer", "Gegenkontonummer"),
        ("заказы", "номер_заказа", "номер_заказа"),
        ("clienti", "id", "cliente"),
        ("顧客", "顧客番号", "請求先顧客番号"),
    ],
)
def test_names_in_other_languages(parent, key, reference):
    own = key.replace("Konto", "Beleg").replace("заказа", "чека").replace("顧客", "伝票")
    tables = {
        parent: (100, f'i "{key}", pick(9, 2) x'),
        "t": (400, f'i "{own}", pick(80, 1) "{reference}", pick(90, 3) y'),
    }
    assert links(discovered(database(tables))) == {f"t.{reference}>{parent}"}


def test_a_tree_with_one_root_links_a_table_to_itself():
    assert links_in(staff=(40, "i id, nullif(i // 2, 0) chef")) == {"staff.chef>staff"}
    assert links_in(staff=(40, "i id, CASE WHEN i > 1 THEN i % 20 + 2 END chef")) == set()


@pytest.mark.parametrize(("language", "added"), [("English", "id"), ("German", "id")])
@pytest.mark.external
def test_public_sets_keep_their_links_when_renamed_or_given_row_numbers(language, added):
    results = [measure(require(name), language, added) for name in ("carcinogenesis", "chinook", "financial")]
    assert min(recall_and_precision(results)) >= 0.95
