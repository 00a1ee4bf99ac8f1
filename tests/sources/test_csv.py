"""The layout of delimited text: encodings, delimiters, headers and damage."""

import bz2
import gzip
import lzma
import tempfile
import zipfile
from datetime import date

import pyarrow as pa
import pytest

from sqlrel.errors import SqlrelError, SqlrelWarning
from tests.sources.tabular import Stored, read_csv, read_tables

pytestmark = pytest.mark.filterwarnings("error::sqlrel.errors.SqlrelWarning")

HEADER = "id,name,amount,day\n"
BODY = "1,Zoë,1234.5,2024-01-15\n2,“€”,-20.25,2024-02-03\n3,,7,2024-03-28\n"
CLEAN = HEADER + BODY
EXPECTED = Stored(
    {"id": "BIGINT", "name": "VARCHAR", "amount": "DOUBLE", "day": "DATE"},
    [(1, "Zoë", 1234.5, date(2024, 1, 15)), (2, "“€”", -20.25, date(2024, 2, 3)), (3, None, 7.0, date(2024, 3, 28))],
)

SAME = {
    "clean": CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "utf-16 without its mark": CLEAN.encode("utf-16-le"),
    "separate accents": CLEAN.replace("ë", "e\u0308"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": CLEAN.replace("id,", '"id",').replace("Zoë,1234.5", '"Zoë", "1234.5"'),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter in the header": HEADER.replace("\n", ",\n") + BODY,
    "trailing delimiter below the header": HEADER + BODY.replace("\n", ",\n"),
    "empty rows": f"\n\n{HEADER}\n" + BODY.replace("\n", "\n  \n,,,\n") + "\n\n",
}


@pytest.mark.parametrize("variant", SAME)
def test_a_variant_gives_the_clean_table(tmp_path, variant):
    assert read_csv(tmp_path, SAME[variant]) == EXPECTED


@pytest.mark.parametrize(
    ("above", "row"),
    [
        ("Sales report\n", 2),
        ("Sales report,,,\n,,,\n", 3),
        ("Exported by,Ann\nOn,2024-05-01\n\n", 4),
        ("Sales, all regions, in euros, final\n\n", 3),
        ("Who,,What,When\n", 2),
        ("# a note\n# another\n", 3),
    ],
)
def test_rows_above_the_header_are_left_out_and_reported(tmp_path, above, row):
    with pytest.warns(SqlrelWarning, match=f"row {row} is taken as the column names.*header_row"):
        assert read_csv(tmp_path, above + CLEAN) == EXPECTED
    assert read_csv(tmp_path, above + CLEAN, header_row=row) == EXPECTED


def test_a_row_of_units_is_left_out(tmp_path):
    with pytest.warns(SqlrelWarning, match="row 2 is taken for units, such as 'EUR'"):
        assert read_csv(tmp_path, f"{HEADER},,EUR,\n{BODY}") == EXPECTED


def test_a_code_above_numbers_is_not_taken_for_a_unit(tmp_path):
    with pytest.warns(SqlrelWarning, match="'A1' is not a number"):
        assert read_csv(tmp_path, "code,x\nA1,\n1,2\n3,4\n").column("code") == ["A1", "1", "3"]


def test_a_first_row_with_only_missing_numbers_is_data(tmp_path):
    assert read_csv(tmp_path, "name,n\nAnn,NA\nBob,1\nCy,2\n").rows == [("Ann", None), ("Bob", 1), ("Cy", 2)]


def test_a_total_is_left_out_only_if_it_adds_up(tmp_path):
    with pytest.warns(SqlrelWarning, match="'Total', sums the others"):
        assert read_csv(tmp_path, f"{CLEAN}Total,,1221.25,\n") == EXPECTED
    with pytest.warns(SqlrelWarning, match="'Total', is read as data"):
        assert read_csv(tmp_path, "firm,n\nShell,4\nBP,3\nTotal,5\n").rows[-1] == ("Total", 5)


def test_a_file_that_may_have_no_header_needs_the_option(tmp_path):
    with pytest.raises(SqlrelError, match=r"row 1 may be data.*header_row.*\[tables.t\]"):
        read_csv(tmp_path, BODY)
    table = read_csv(tmp_path, BODY, header_row=False)
    assert (list(table.types), table.rows) == (["column_1", "column_2", "column_3", "column_4"], EXPECTED.rows)
    assert list(read_csv(tmp_path, "land,2023\nfr,1\n", header_row=1).types) == ["land", "2023"]
    assert list(read_csv(tmp_path, "id,2023\n7,1\n").types) == ["id", "2023"]
    with pytest.raises(SqlrelError, match="row 9 holds no column names"):
        read_csv(tmp_path, CLEAN, header_row=9)


def test_awkward_column_names(tmp_path):
    with pytest.warns(SqlrelWarning, match="several columns named 'A'"):
        table = read_csv(tmp_path, ',a,A,rowid,"x ""y""\nz",order\n0,1,2,3,4,5\n')
    assert list(table.types) == ["column_1", "a", "A_3", "rowid", 'x "y" z', "order"]
    assert table.rows == [(0, 1, 2, 3, 4, 5)]


def test_text_is_kept_as_written(tmp_path):
    table = read_csv(tmp_path, 'a,b\n#1,NA\n"x\r\ny",NULL\n5" pipe,unknown\n"a,""b""",""\n\\x,\\N\n?,\n')
    assert table.column("a") == ["#1", "x\ny", '5" pipe', 'a,"b"', "\\x", "?"]
    assert table.column("b") == ["NA", "NULL", "unknown", "", None, None]


def test_one_column(tmp_path):
    assert read_csv(tmp_path, 'name\nAnn\n"Doe, Jo"\n').rows == [("Ann",), ("Doe, Jo",)]
    assert read_csv(tmp_path, "amount\n1,5\n2,5\n", header_row=1).rows == [(1.5,), (2.5,)]


def test_an_empty_table_keeps_its_columns_and_its_time(tmp_path):
    assert read_csv(tmp_path, "id,at\n", time="at") == Stored({"id": "VARCHAR", "at": "DATE"}, [])


def test_a_file_larger_than_every_sample_and_block(tmp_path, monkeypatch):
    monkeypatch.setattr("sqlrel.sources.tabular.text._BLOCK_CHARACTERS", 1000)
    text = "a,b\n" + "".join(f'{i},"é\n€"\n \n' for i in range(3000))
    for encoding in ("utf-8", "utf-16", "cp1252"):
        options = {"encoding": encoding} if encoding == "cp1252" else {}
        assert read_csv(tmp_path, text.encode(encoding), **options).rows == [(i, "é\n€") for i in range(3000)]


@pytest.mark.parametrize("value", ["°C", "€", "\u0627", "\x07±2", "coding: cp1252 é"])
def test_utf_8_wins_over_a_code_page_that_also_decodes_it(tmp_path, value):
    assert read_csv(tmp_path, f"id\tn\n1\t{value}\n2\t{value}\n").column("n") == [value] * 2


@pytest.mark.parametrize("n_plain_rows", [0, 5000])
@pytest.mark.parametrize(
    ("encoding", "city"), [("cp1252", "Köln"), ("cp1250", "Łódź"), ("cp1251", "Омск"), ("cp932", "東京")]
)
def test_a_code_page_is_never_guessed(tmp_path, encoding, city, n_plain_rows):
    content = ("id,city\n" + "1,Rome\n" * n_plain_rows + f"2,{city}\n").encode(encoding)
    with pytest.raises(SqlrelError, match=r"t.csv: it is not text in UTF-8.*code page under \[tables.t\].*encoding ="):
        read_csv(tmp_path, content)
    assert read_csv(tmp_path, content, encoding=encoding).rows[-1] == (2, city)


def test_the_encoding_option(tmp_path):
    assert read_csv(tmp_path, "id,city\n1,Łódź\n".encode("cp1250"), encoding="cp1250").rows == [(1, "Łódź")]
    with pytest.raises(SqlrelError, match="not text in utf-8"):
        read_csv(tmp_path, CLEAN.encode("cp1252"), encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        (CLEAN[:-14], "row 4 does not have 4 fields.*cut short"),
        (CLEAN + '4,x,1,"2024-', "row 5 .* quote"),
        (CLEAN.replace("1234.5", "1234,5"), "row 2 does not have 4 fields"),
        ("id,amount\n1,2,5\n2,3,5\n", "row 2 does not have 2 fields"),
        (CLEAN.encode("utf-16")[:-1], "not text.*encoding ="),
        (b"PK\x03\x04\x14\x00\x00\x00", "not text"),
    ],
)
def test_a_damaged_file_is_refused_and_leaves_nothing(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(SqlrelError, match=f"t.csv: .*{message}") as refusal:
        read_csv(tmp_path, content)
    assert "\n" not in str(refusal.value)
    assert [entry.name for entry in tmp_path.iterdir()] == ["t.csv"]


def zipped(content):
    with tempfile.TemporaryFile() as file:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("t.csv", content)
        file.seek(0)
        return file.read()


COMPRESSORS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zip": zipped,
}


@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_compressed_files_whole_and_cut_short(tmp_path, suffix):
    file, content = tmp_path / f"t.tsv.{suffix}", COMPRESSORS[suffix](CLEAN.encode("utf-16"))
    file.write_bytes(content)
    assert read_tables(file) == {"t": EXPECTED}
    file.write_bytes(content[:-6])
    with pytest.raises(SqlrelError, match=f"t.tsv.{suffix}: it is cut short"):
        read_tables(file)
