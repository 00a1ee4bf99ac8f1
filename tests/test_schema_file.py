"""Reading a schema file, and laying it over what a database declares."""

import dataclasses
import re
from pathlib import Path

import pytest

from sqlrel.errors import SqlrelError
from sqlrel.schema.file import LinkSettings, TableSettings, TaskSettings, read_schema_file
from sqlrel.schema.merge import merge_links, merge_tables
from sqlrel.schema.tables import Column, Kind, Late, Link, Schema, Table, Type

SAMPLE = Path(__file__).parent / "samples" / "schema-v1.toml"
OPTIONS = [field.name for kind in (TaskSettings, TableSettings, LinkSettings) for field in dataclasses.fields(kind)]


def merge(declared, file):
    return merge_links(merge_tables(declared, file), file)


def table(name, key=(), **columns_by_type):
    columns = [Column(column, Type(kind)) for kind, names in columns_by_type.items() for column in names.split()]
    return Table(name, tuple(columns), key)


DECLARED = Schema(
    (
        table("ticket", integer="ticket_id order_id rating", text="resolution", timestamp="opened_at closed_at due_at"),
        table("purchase", integer="order_id year shop", real="total", text="size note", date="paid_on sent_on"),
        table("similar", integer="a b"),
        table("log", key=("id",), integer="id"),
    ),
    (Link("ticket", ("order_id",), "log", ("id",)), Link("purchase", ("shop",), "log", ("id",))),
)


@pytest.fixture
def read(tmp_path):
    def read_content(content):
        file = tmp_path / "s.toml"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_schema_file(file)

    return read_content


def test_the_frozen_sample_keeps_its_meaning():
    file = read_schema_file(SAMPLE)
    assert file.task == TaskSettings("ticket", "resolution = 'refund'", "opened_at", True, ("resolution", "rating"))
    reading = file.tables["purchase"]
    assert (reading.header_row, reading.encoding, reading.decimal, reading.text) == (3, "cp1250", ",", ("note",))
    assert reading.dates == {"paid_on": "%d/%m/%Y", "sent_on": "excel"}
    assert file.tables["similar"].header_row is False

    schema = merge(DECLARED, file)
    assert schema.table_names == ["purchase", "similar", "ticket"]
    purchase, similar, ticket = schema.tables
    assert schema.links == (
        Link("similar", ("a",), "purchase", ("order_id",)),
        Link("similar", ("b",), "purchase", ("order_id",)),
        Link("ticket", ("order_id",), "purchase", ("order_id",), at_cutoff=True),
    )
    assert (ticket.key, ticket.time, ticket.column("due_at").planned) == (("ticket_id",), "opened_at", True)
    assert (ticket.column("resolution").late, ticket.column("rating").late) == (Late("closed_at"), Late(after=604800))
    assert purchase.column("total").late == Late(after=1)
    assert [purchase.column(name).kind for name in ("shop", "size", "note")] == [Kind.CATEGORY, Kind.NUMBER, Kind.NONE]
    assert (similar.key, similar.symmetric, similar.static) == (("a", "b"), ("a", "b"), True)


def test_the_reference_documents_every_option():
    reference = (Path(__file__).parents[1] / "docs" / "schema-file.md").read_text(encoding="utf-8")
    assert [option for option in OPTIONS if f"| `{option}` |" not in reference] == []


def test_the_examples_in_the_docs_are_valid(read):
    pages = [Path(__file__).parents[1] / "docs" / name for name in ("schema-file.md", "files.md")]
    examples = [text for page in pages for text in re.findall(r"```toml\n(.*?)```", page.read_text("utf-8"), re.S)]
    assert examples
    assert all(read(example).tables for example in examples)


def test_a_link_replaces_the_declared_one_on_its_columns_and_names_take_any_case(read):
    text = '[tables.Purchase]\nkey = "ORDER_ID"\n[tables.TICKET]\nlinks = [{ columns = "Order_Id", to = "PURCHASE" }]'
    assert merge(DECLARED, read(text)).links == (
        Link("purchase", ("shop",), "log", ("id",)),
        Link("ticket", ("order_id",), "purchase", ("order_id",)),
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_files_as_editors_save_them(read, encoding, line_end):
    text = '[task]\ntable = "café"\ncutoff = false\n'.replace("\n", line_end)
    assert read(text.encode(encoding)).task == TaskSettings(table="café", cutoff=False)


def test_a_file_in_a_code_page_is_refused(read):
    with pytest.raises(SqlrelError, match="save it as UTF-8"):
        read('[task]\ntable = "Łódź"\n'.encode("cp1250"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[task\n", "not valid TOML.*line 1"),
        ("[task]\ntable = “loan”", "line 2.*straight quotes"),
        ("format_version = 2", "newer sqlrel"),
        ("format_version = true", "format_version must be 1"),
        ("[table.a]", "no option 'table'; did you mean 'tables'"),
        ('[task]\ntraget = "x"', "task has no option 'traget'; did you mean 'target'"),
        ('[task]\ntarget = ""', "task.target must be text"),
        ("[task]\ncutoff = true", "task.cutoff must be a column name or false"),
        ('[task]\ninclusive = "yes"', "must be true or false"),
        ("[tables]\na = 1", "tables.a must be a table of options"),
        ('[tables.sales.order]\nkey = "id"', r'\[tables."sales.order"\]'),
        ("[tables.a]\n[tables.A]\nskip = 1", "tables.A.skip must be true or false"),
        ("[tables.a]\ncategorial = []", "did you mean 'categorical'"),
        ("[tables.a]\nkey = 1", "tables.a.key must be a column name or a list"),
        ('[tables.a]\nkey = ["x", "x"]', "without repeats"),
        ('[tables.a]\nlinks = { columns = "x", to = "b" }', "links must be a list"),
        ('[tables.a]\nlinks = [{ columns = "x" }]', "links needs to = "),
        ('[tables.a]\nlinks = [{ column = "x", to = "b" }]', "did you mean 'columns'"),
        ('[tables.a]\nlate = { x = { after = "1 month" } }', "late.x.after must be a length"),
        ("[tables.a]\nlate = { x = { after = -1 } }", "late.x.after must be a length"),
        ("[tables.a]\nheader_row = 0", "counted from 1"),
        ("[tables.a]\nheader_row = true", "counted from 1"),
        ('[tables.a]\nencoding = "klingon"', "name of an encoding"),
        ("[tables.a]\nencoding = 1252", "encoding must be text"),
        ('[tables.a]\ndecimal = "comma"', 'must be "." or ","'),
        ('[tables.a]\ndates = ["x"]', "columns with their formats"),
        ('[tables.a]\ndates = { x = "DD/MM/YYYY" }', "dates.x must be a format"),
        ('[tables.a]\ndates = { x = "%d/%M/%Y" }', "%m is the month"),
        ('[tables.a]\ndates = { x = "%Y" }\ntext = ["X"]', "'x' under dates and under text"),
    ],
)
def test_a_broken_file_is_refused_with_the_place_and_the_fix(read, text, message):
    with pytest.raises(SqlrelError, match=f"s.toml.*{message}"):
        read(text)


def test_a_path_that_is_no_schema_file(read, tmp_path):
    with pytest.raises(SqlrelError, match=r"Cannot read the schema file .*gone\.toml"):
        read_schema_file(tmp_path / "gone.toml")
    with pytest.raises(SqlrelError, match="is not text"):
        read(b"\x81\x8d\x90\x00\xff")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("tiket", "skip = true", "no table 'tiket'; did you mean 'ticket'"),
        ("ticket", 'key = "tiket_id"', "did you mean 'ticket_id'"),
        ("ticket", 'time = "resolution"', "ticket.resolution cannot be the time"),
        ("ticket", 'categorical = "rating"\nnumeric = "RATING"', "both categorical and numeric"),
        ("ticket", 'numeric = "due_at"', "cannot be a number"),
        ("ticket", 'symmetric = ["rating", "resolution"]', "two columns of one type"),
        ("ticket", 'late = { rating = { after = "1 day" } }', "give the table one"),
        ("ticket", 'time = "opened_at"\nlate = { rating = { after = 1 } }', "needs a unit"),
        ("purchase", 'time = "year"\nlate = { total = { after = "1 day" } }', "needs a plain number"),
        ("ticket", 'links = [{ columns = "order_id", to = "purchase" }]', "which has no key"),
        ("similar", 'links = [{ columns = ["a", "b"], to = "log" }]', "as many columns"),
    ],
)
def test_settings_that_do_not_fit_the_database_are_refused(read, name, options, message):
    with pytest.raises(SqlrelError, match=f"s.toml: .*{message}"):
        merge(DECLARED, read(f"[tables.{name}]\n{options}"))


def test_the_faults_of_all_tables_are_reported_together(read):
    with pytest.raises(SqlrelError, match=r"'x'.*\n.*'y'"):
        merge(DECLARED, read('[tables.ticket]\nkey = "x"\n[tables.purchase]\nkey = "y"'))
