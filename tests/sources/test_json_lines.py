import gzip
import json
from datetime import UTC, date, datetime

import pytest

from sqlrel.errors import SqlrelError
from tests.sources.tabular import Stored, read_tables

pytestmark = pytest.mark.filterwarnings("error::sqlrel.errors.SqlrelWarning")

CLEAN = '{"id": 1, "name": "Zoë", "x": 1.234, "day": "2024-01-15"}\n{"x": 2, "id": 2, "name": null, "ok": true}\n'
EXPECTED = Stored(
    {"id": "BIGINT", "name": "VARCHAR", "x": "DOUBLE", "day": "DATE", "ok": "BOOLEAN"},
    [(1, "Zoë", 1.234, date(2024, 1, 15), None), (2, None, 2.0, None, True)],
)


def read(folder, content, name="t.jsonl", **options):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_tables(folder / name, t=options)["t"]


def lines(*objects):
    return "".join(json.dumps(each) + "\n" for each in objects)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.jsonl", CLEAN),
        ("t.NDJSON", CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig")),
        ("t.jsonl", CLEAN.rstrip().encode("utf-16")),
        ("t.jsonl", "{}\n" + CLEAN),
        ("t.jsonl.gz", gzip.compress(CLEAN.encode())),
    ],
    ids=["clean", "windows", "utf-16", "empty object", "packed"],
)
def test_fields_become_typed_columns(tmp_path, name, content):
    assert read(tmp_path, content, name) == EXPECTED


def test_objects_and_lists_stay_json_but_for_values_that_only_a_cell_can_read(tmp_path):
    user = {"id": 7, "a/~b": "31/01/2024", "code": "007", "seen": "2024-01-31"}
    table = read(tmp_path, lines({"user": user, "tags": ["a", "b"], "*": 10**25}, {"user": None, "*": 1}))
    assert list(table.types) == ["user", "tags", "*", "user_a/~b"]
    assert table.rows == [
        (json.dumps(user, separators=(",", ":")), '["a","b"]', str(10**25), date(2024, 1, 31)),
        (None, None, "1", None),
    ]


def test_the_last_line_counts_as_much_as_the_first(tmp_path):
    table = read(tmp_path, lines({"n": 1}) * 30_000 + lines({"n": 1.5, "at": "2024-01-31T12:00:00+02:00"}))
    assert table.rows[-1] == (1.5, datetime(2024, 1, 31, 10, tzinfo=UTC))


def test_the_order_of_day_and_month_is_not_guessed(tmp_path):
    with pytest.raises(SqlrelError, match=r'more than one way.*day = "%m-%d-%Y"'):
        read(tmp_path, lines({"day": "01-02-2024"}))
    assert read(tmp_path, lines({"day": "01-02-2024"}), dates={"day": "%m-%d-%Y"}).rows == [(date(2024, 1, 2),)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n", "it is empty"),
        ("\n\n" + CLEAN[:-9], "line 4 is not one whole JSON object"),
        ('[{"id": 1}]', "line 1 is not one"),
        (CLEAN + "7\n", "line 3 is not one"),
        (json.dumps({"id": 1}, indent=2), "line 1 is not one.*a line of its own"),
    ],
)
def test_what_is_not_json_lines_is_refused(tmp_path, content, message):
    with pytest.raises(SqlrelError, match=f"t.jsonl: {message}"):
        read(tmp_path, content)
