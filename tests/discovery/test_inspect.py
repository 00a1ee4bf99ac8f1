"""`sqlrel inspect`, on a small DuckDB file."""

import json

import duckdb
import pytest
import typer

import sqlrel
from sqlrel.cli.inspect import inspect

MARKUP = "[bold]sale\x1b[31m"


@pytest.fixture
def shop(tmp_path):
    path = tmp_path / "shop.duckdb"
    with duckdb.connect(path) as connection:
        connection.execute(f"""
            CREATE TABLE buyer (id INT PRIMARY KEY, photo BLOB); INSERT INTO buyer (id) FROM range(30);
            CREATE TABLE "{MARKUP}" AS
                SELECT i id, i % 32 buyer_id, i % 3 pay_type, DATE '2020-01-01' + i::INT AS date FROM range(96) AS t(i);
            CREATE TABLE card AS SELECT i id, i % 30 buyer_id FROM range(60) AS t(i);
            CREATE TABLE alone AS SELECT 1.5 x;
            CREATE VIEW broken AS SELECT id, error('ran') AS fault FROM buyer;
        """)
    return path


@pytest.fixture
def run(capsys):
    app = typer.Typer()
    app.command()(inspect)

    def printed(*arguments):
        app(list(map(str, arguments)), standalone_mode=False)
        return capsys.readouterr().out

    return printed


def test_each_fact_is_marked_and_names_stay_text(run, shop):
    output = run(shop)
    lines = [" ".join(line.split()) for line in output.splitlines()]
    assert "\x1b" not in output
    assert r"[bold]sale\x1b[31m 96 4" in lines
    assert "broken view 2" in lines
    assert "buyer(id) declared in the database" in lines
    assert "card(buyer_id) buyer(id) guessed named after the table; 30 of 30 values tried are found there" in lines
    assert "- Unreadable type: buyer.photo." in lines
    assert run(shop, "--mermaid") in output.partition("\nWarnings\n")[0]


def test_json_holds_the_facts_and_warnings(run, shop):
    shown = json.loads(run(shop, "--json"))
    [sale] = [table for table in shown["tables"] if table["name"] == MARKUP]
    assert (sale["time"]["columns"], sale["time"]["status"]) == (["date"], "guessed")
    assert [column["kind"] for column in sale["columns"]] == ["identifier", "identifier", "code", "date"]
    assert [(link["table"], link["to"]) for link in shown["links"]] == [(MARKUP, "buyer"), ("card", "buyer")]
    binary, dangling, alone, undated = shown["warnings"]
    assert "buyer.photo (binary)" in binary
    assert "points at no row in 6 of its rows" in dangling
    assert alone.startswith("No link reaches alone,")
    assert undated.startswith("Table 'card' has no time column,")


def test_a_link_that_a_task_would_refuse_is_shown_as_a_warning(run, shop, tmp_path):
    schema = tmp_path / "shop.toml"
    schema.write_text('[tables.buyer]\nlinks = [{ columns = "id", to = "card", to_columns = "buyer_id" }]')
    assert "would multiply rows" in run(shop, "--schema", schema)


def test_the_written_file_reads_back_and_is_replaced_only_on_request(run, shop, tmp_path):
    written = tmp_path / "shop.toml"
    written.write_text("# mine")
    with pytest.raises(sqlrel.SqlrelError, match=r"exists\. Name another file, or pass --force"):
        run(shop, "--write", written)
    assert written.read_text() == "# mine"
    run(shop, "--write", written, "--force")
    assert sqlrel.connect(shop, written).schema == sqlrel.connect(shop).schema
    assert " guessed " not in run(shop, "--schema", written).split("Diagram")[0]


def test_the_source_is_never_written_over(run, shop):
    with pytest.raises(sqlrel.SqlrelError, match="would replace one of this command's inputs"):
        run(shop, "--write", shop, "--force")


def test_options_for_reading_files_are_carried_over(run, tmp_path):
    folder, given, written = tmp_path / "files", tmp_path / "given.toml", tmp_path / "written.toml"
    folder.mkdir()
    (folder / "příjem.csv").write_text("id;den;částka\n1;01/02/2024;1,5\n2;03/04/2024;2,5\n", encoding="utf-8")
    given.write_text('[tables."příjem"]\ndecimal = ","\ndates = { den = "%d/%m/%Y" }', encoding="utf-8")
    run(folder, "--schema", given, "--write", written)
    assert sqlrel.connect(folder, written).schema == sqlrel.connect(folder, given).schema
    assert sqlrel.connect(folder, written).schema.table("příjem").time == "den"
