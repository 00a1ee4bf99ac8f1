"""The schema file that is written, and the diagram."""

import re
from dataclasses import fields, replace

import pytest

from sqlrel.discovery.draft import draft_schema_file
from sqlrel.discovery.overview import mermaid
from sqlrel.schema.file import SchemaFile, TableSettings
from sqlrel.schema.writer import schema_file_text
from tests.discovery.styles import STYLES
from tests.discovery.support import database, discovered, links, settings_from

AWKWARD = 'a "b".[c]\\ é\n#\x1b[31m<script>`${x}`'

EVERY_OPTION = """
[task]
table = "t"
target = "status IN ('B', \\"D\\")"
cutoff = false
inclusive = false
outcome = []

[tables.t]
key = ["a", "b"]
time = false
links = [
    { columns = ["a", "b"], to = "u", to_columns = ["c", "d"], at_cutoff = true },
    { columns = "a", to = "v", where = { y = 1 } },
]
categorical = ["c"]
numeric = ["d"]
ignore = ["e", "f"]
symmetric = ["a", "b"]
late = { g = "h", "i j" = { after = "1.5 days" }, k = { after = 2 }, l = { after = "0.25 seconds" } }
planned = ["m"]
skip = true
header_row = false
encoding = "cp1250"
decimal = ","
dates = { "the day" = "%d/%m/%Y" }
text = ["n"]
free_text = ["o"]
trusted = ["p"]
delimiter = "\\t"
escape = '"'
implied_by = "q"
time_units = { r = "milliseconds" }
versions_of = "s"
valid_from = "t"
valid_to = "u"
derived = { "v w" = "a || 'x'" }
missing = { x = ["n/a", -999, 0.5] }
"""


def test_every_option_is_written_as_it_was_read(tmp_path):
    given = settings_from(tmp_path, EVERY_OPTION)
    unused = [
        f.name for f in fields(TableSettings) if getattr(given.tables["t"], f.name) == getattr(TableSettings(), f.name)
    ]
    assert unused == []
    assert settings_from(tmp_path, schema_file_text(given, [], {})) == given


@pytest.mark.parametrize("name", STYLES)
def test_the_draft_reads_back_as_the_same_schema_with_no_guess_left(name, tmp_path):
    connection = database(STYLES[name].tables)
    first = discovered(connection)
    second = discovered(connection, settings_from(tmp_path, draft_schema_file(first, SchemaFile())))
    assert second.schema == first.schema
    assert [decision for decision in second.decisions if decision.guessed] == []


def test_the_draft_keeps_what_the_given_file_says_and_leaves_views_out(tmp_path):
    tables = {
        "Shop": (9, "i id, i size"),
        "sale": (90, "i id, pick(9, 1) shop_id, pick(3, 2) pay_type, i * 2 x"),
        "old": (1, "i"),
    }
    connection = database(tables, "CREATE VIEW recent AS FROM sale")
    text = '[tables.shop]\nignore = ["SIZE"]\n[tables.sale]\ncategorical = ["x"]\n[tables.old]\nskip = true'
    given = settings_from(tmp_path, text)
    first = discovered(connection, given)
    draft = draft_schema_file(first, given)
    written = settings_from(tmp_path, draft)
    assert set(written.tables) == {"Shop", "sale", "old"}
    assert written.tables["sale"].categorical == ("x", "pay_type")
    assert "# guessed, shop_id: named after the table; 9 of 9 values" in draft
    assert replace(discovered(connection, written), decisions=()) == replace(first, decisions=())


@pytest.fixture
def awkward():
    key = '"' + AWKWARD.replace('"', '""') + ' id"'
    return database({AWKWARD: (9, f"i {key}"), "order": (50, f"i id, pick(9, 1) {key}")})


def test_awkward_names_read_back(awkward, tmp_path):
    first = discovered(awkward)
    assert links(first) == {f"order.{AWKWARD} id>{AWKWARD}"}
    draft = draft_schema_file(first, SchemaFile())
    assert "\x1b" not in draft
    assert discovered(awkward, settings_from(tmp_path, draft)).schema == first.schema


def test_names_stay_text_in_the_diagram(awkward):
    _, box, _, arrow = mermaid(discovered(awkward)).splitlines()
    label = re.fullmatch(r'    t0\["([\w ,#;]*)<br>key [\w ,#;]*"\]', box)[1]
    assert re.sub(r"#(\d+);", lambda entity: chr(int(entity[1])), label) == AWKWARD
    assert re.fullmatch(r'    t1 -\.->\|"[\w ,#;]*"\| t0', arrow)
