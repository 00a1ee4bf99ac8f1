import sys
from datetime import date, datetime

import openpyxl
import pytest

from sqlrel.errors import SqlrelError, SqlrelWarning
from tests.sources.tabular import Stored, read_tables

pytestmark = pytest.mark.filterwarnings("error::sqlrel.errors.SqlrelWarning")


def write(file, **sheets):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file


def test_a_table_per_sheet_with_typed_columns(tmp_path):
    sale = [
        ["id", "code", "x", "day", "at", "ok", "land"],
        [1, "007", 1.234, date(2024, 1, 31), datetime(2024, 1, 31), True, "NA"],
        [],
        ["2", 12, "#N/A", "13/02/2024", datetime(2024, 2, 3, 10, 30), False, None],
    ]
    tables = read_tables(write(tmp_path / "b.xlsx", sale=sale, shop=[["id"]]))
    assert list(tables["sale"].types.values()) == [
        *("BIGINT", "VARCHAR", "DOUBLE", "DATE", "TIMESTAMP", "BOOLEAN", "VARCHAR")
    ]
    assert tables["sale"].rows == [
        (1, "007", 1.234, date(2024, 1, 31), datetime(2024, 1, 31), True, "NA"),
        (2, "12", None, date(2024, 2, 13), datetime(2024, 2, 3, 10, 30), False, None),
    ]
    assert (set(tables), tables["shop"]) == ({"sale", "shop"}, Stored({"id": "VARCHAR"}, []))


def test_real_numbers_are_not_reread_with_the_decimal_comma_of_text_cells(tmp_path):
    file = write(tmp_path / "b.xlsx", t=[["a", "b", "c"], [1.234, "0,5", "1.234"]])
    assert read_tables(file)["t"].rows == [(1.234, 0.5, 1234)]
    assert read_tables(file, t={"decimal": ","})["t"].rows == [(1.234, 0.5, 1234)]


def test_header_row_counts_as_the_sheet_does(tmp_path):
    file = write(tmp_path / "b.xlsx", t=[[], [], [None, "Report"], [None, "id", "x"], [None, 1, 2.5]])
    expected = Stored({"id": "BIGINT", "x": "DOUBLE"}, [(1, 2.5)])
    with pytest.warns(SqlrelWarning, match="sheet 't': row 4 is taken"):
        assert read_tables(file)["t"] == expected
    assert read_tables(file, t={"header_row": 4})["t"] == expected


def test_in_a_folder_a_lone_sheet_is_named_after_its_file(tmp_path):
    write(tmp_path / "sale.xlsx", Sheet1=[["id"], [1]])
    write(tmp_path / "more.xlsx", shop=[["id"], [2]], item=[["id"], [3]])
    (tmp_path / "~$sale.xlsx").write_text("lock")
    assert {name: table.rows for name, table in read_tables(tmp_path).items()} == {
        "sale": [(1,)],
        "shop": [(2,)],
        "item": [(3,)],
    }


def test_a_workbook_that_is_cut_short(tmp_path):
    file = write(tmp_path / "b.xlsx", t=[["id"], [1]])
    file.write_bytes(file.read_bytes()[:-200])
    with pytest.raises(SqlrelError, match=r"b\.xlsx: it is cut short"):
        read_tables(file)


def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    write(tmp_path / "b.xlsx", t=[["id"], [1]])
    (tmp_path / "a.csv").write_text("id\n1\n")
    with pytest.raises(SqlrelError, match=r'pip install "\.\[excel\]"'):
        read_tables(tmp_path)
    assert read_tables(tmp_path, b={"skip": True})["a"].rows == [(1,)]
