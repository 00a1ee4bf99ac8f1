"""The type that a column of text cells gets, and its values."""

from datetime import UTC, date, datetime

import pytest

from sqlrel.errors import SqlrelError, SqlrelWarning
from tests.sources.tabular import read_csv

pytestmark = pytest.mark.filterwarnings("error::sqlrel.errors.SqlrelWarning")

DAYS = [date(2024, 1, 31), date(2024, 2, 3)]


@pytest.fixture
def read(tmp_path):
    def read_column(cells, name="x", **options):
        table = read_csv(tmp_path, f"id;{name}\n" + "".join(f"{i};{c}\n" for i, c in enumerate(cells)), **options)
        return table.types[name], table.column(name)

    return read_column


@pytest.mark.parametrize(
    "cells",
    [
        ("1234.5", "-0.25"),
        ("1234,5", "-0,25"),
        ("1,234.5", "-.25"),
        ("1.234,50", "\u22120,25"),
        ("1\u00a0234,5", "0,25-"),
        ("1'234.5", "(0.25)"),
        ("+1.2345E+03", "-2.5e-1"),
        ("$1,234.50", "-$0.25"),
        ("$1,234.50", "($0.25)"),
        ("1.234,50 €", "-0,25 €"),
        ("1234.5 kg", "-0.25 kg"),
        ("1234.5%", "-0.25%"),
    ],
)
def test_spellings_of_numbers(read, cells):
    assert read(cells) == ("DOUBLE", [1234.5, -0.25])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (("12.0", "-3.0"), ("BIGINT", [12, -3])),
        (("12.00", "3.00"), ("DOUBLE", [12.0, 3.0])),
        (("1,234,567", "12,34,567"), ("BIGINT", [1234567, 1234567])),
        (("9223372036854775807", "9007199254740993.0"), ("BIGINT", [2**63 - 1, 2**53 + 1])),
        (("TRUE", "false", "NA"), ("BOOLEAN", [True, False, None])),
    ],
)
def test_whole_numbers_and_booleans(read, cells, expected):
    assert read(cells) == expected


@pytest.mark.parametrize(
    ("cell", "kind", "value"),
    [("5", "BIGINT", 5), ("007", "VARCHAR", "007"), ("1,5", "DOUBLE", 1.5), ("31.01.2024", "DATE", DAYS[0])],
)
def test_marks_of_a_missing_value(read, cell, kind, value):
    marks = ["NA", "?", "\\N", "", '""', "null", "NaN", "-inf", "#DIV/0!", "n/a", "-"]
    assert read([cell, *marks]) == (kind, [value] + [None] * len(marks))


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12"],
        ["12E3", "15"],
        ["+4915112345678", "+4930123456"],
        ["12345678901234567890123", "12345678901234567890124"],
        ["F", "T"],
        ["NA", "NULL"],
        ["5 kg", "5 g"],
        ["1.2.10", "1.3.11"],
        ["10:30", "11:45"],
    ],
)
def test_codes_stay_text(read, cells):
    assert read(cells) == ("VARCHAR", cells)


@pytest.mark.parametrize(
    ("early", "late", "kind", "value"),
    [
        ("1", "1.7", "DOUBLE", 1.7),
        ("1", "007", "VARCHAR", "007"),
        ("2024-01-02", "2024-01-02 10:30", "TIMESTAMP", datetime(2024, 1, 2, 10, 30)),
        ("01/02/2024", "01/13/2024", "DATE", date(2024, 1, 13)),
        ("1.234", "1.234,5", "DOUBLE", 1234.5),
        ("", "5", "BIGINT", 5),
    ],
)
def test_the_last_row_counts_as_much_as_the_first(read, early, late, kind, value):
    found, values = read([early] * 30_000 + [late])
    assert (found, values[-1]) == (kind, value)


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (["1", "2", "about 3"], "'about 3' is not a number"),
        (["1.5", "2,5", "3"], "'2,5' is not a number with decimal mark '.' and '1.5'"),
        (["001", "250.01"], "'001' looks like a code"),
        (["2024-01-31", "2024-02-30"], "'2024-02-30' is not a date"),
        (["31/01/2024", "01/31/2024"], "no one format fits"),
    ],
)
def test_a_column_with_a_misfit_stays_text_and_says_why(read, cells, reason):
    with pytest.warns(SqlrelWarning, match=f"t.x holds mostly .*{reason}"):
        assert read(cells) == ("VARCHAR", cells)
    assert read(cells, text=("X",)) == ("VARCHAR", cells)


def test_numeric_reads_codes_as_numbers_and_words_as_missing(read):
    assert read(["01", "R", "12"], numeric=("x",)) == ("BIGINT", [1, None, 12])
    assert read(["free", "$1.5", "$2"], numeric=("x",)) == ("DOUBLE", [None, 1.5, 2.0])
    with pytest.raises(SqlrelError, match="x is listed under numeric, but '2,5'"):
        read(["1.5", "2,5"], numeric=("x",))


def test_an_ambiguous_decimal_mark(read, tmp_path):
    with pytest.raises(SqlrelError, match=r"""column 'x'.*'1.234'.*decimal = "\." or decimal = "," under \[tables.t"""):
        read(["12", "1.234"])
    assert read(["12", "1.234"], decimal=",") == ("BIGINT", [12, 1234])
    assert read(["12", "1.234"], decimal=".") == ("DOUBLE", [12, 1.234])
    assert read(["12", "1.234"], ignore=("x",)) == ("VARCHAR", ["12", "1.234"])
    assert read_csv(tmp_path, "a;b\n1.234;0,5\n").rows == [(1234, 0.5)]
    assert read_csv(tmp_path, "a,b\n1.234,x\n").rows == [(1.234, "x")]


@pytest.mark.parametrize(
    "cells",
    [
        ("2024-01-31", "2024-2-3"),
        ("2024/01/31", "2024/02/03"),
        ("31/01/2024", "03/02/2024"),
        ("1/31/2024", "2/3/2024"),
        ("31.01.2024", "3.2.2024"),
        ("31-01-2024", "2024-02-03"),
        ("31 Jan 2024", "3 February 2024"),
        ("31-JAN-2024", "03-FEB-2024"),
        ("January 31, 2024", "Feb 3, 2024"),
    ],
)
def test_spellings_of_dates(read, cells):
    assert read(cells) == ("DATE", DAYS)


@pytest.mark.parametrize(
    "cell",
    ["2024-01-31T15:04", "2024-01-31 15:04:00,000", "31/01/2024 15:04", "1/31/2024, 3:04:00 PM", "20240131 15:04"],
)
def test_spellings_of_timestamps(read, cell):
    assert read([cell]) == ("TIMESTAMP", [datetime(2024, 1, 31, 15, 4)])


def test_offsets_give_instants(read):
    cells = ["2024-01-31 10:00", "2024-01-31T12:00:00+02:00", "2024-01-31T10:00Z", "2024-01-31 05:00 -0500"]
    assert read(cells) == ("TIMESTAMP WITH TIME ZONE", [datetime(2024, 1, 31, 10, tzinfo=UTC)] * 4)
    zoned = read(["31/01/2024 12:00 +0200"], dates={"x": "%d/%m/%Y %H:%M %z"})
    assert zoned == ("TIMESTAMP WITH TIME ZONE", [datetime(2024, 1, 31, 10, tzinfo=UTC)])


def test_an_ambiguous_date(read, tmp_path):
    with pytest.raises(SqlrelError) as refusal:
        read(["01/01/2024", "01/02/2024"], name="paid on")
    assert "column 'paid on' can be read in more than one way, as in '01/02/2024'" in str(refusal.value)
    assert 'dates = { "paid on" = "%d/%m/%Y" } or dates = { "paid on" = "%m/%d/%Y" }' in str(refusal.value)
    assert read(["01/02/2024"], dates={"X": "%m/%d/%Y"}) == ("DATE", [date(2024, 1, 2)])
    assert read(["01/02/2024 10:30"], dates={"x": "%d/%m/%Y"}) == ("TIMESTAMP", [datetime(2024, 2, 1, 10, 30)])
    assert read(["01/01/2024"]) == ("DATE", [date(2024, 1, 1)])
    assert read_csv(tmp_path, "a,b\n03/02/2024,31/01/2024\n").rows == [(DAYS[1], DAYS[0])]


def test_two_digit_years_draw_a_warning(read):
    with pytest.warns(SqlrelWarning, match="t.x has two-digit years.*1969 to 2068"):
        assert read(["31/01/24", "03/02/24"]) == ("DATE", DAYS)


@pytest.mark.parametrize(
    ("cells", "form"),
    [(["20240131", "20240203"], "%Y%m%d"), (["240131", "240203"], "%y%m%d"), (["45322", "45325"], "excel")],
)
def test_numbers_become_dates_only_on_request(read, cells, form):
    with pytest.warns(SqlrelWarning, match=f't.day may hold dates.*day = "{form}"'):
        assert read(cells, name="day") == ("BIGINT", list(map(int, cells)))
    assert read(cells, name="day", dates={"day": form}) == ("DATE", DAYS)


def test_numbers_that_a_spreadsheet_made_of_dates(read):
    assert read(["10112"], dates={"x": "%y%m%d"}) == ("DATE", [date(2001, 1, 12)])
    assert read(["45322,75"], dates={"x": "excel"}) == ("TIMESTAMP", [datetime(2024, 1, 31, 18)])


@pytest.mark.parametrize("cell", ["31/13/2024", "31/01/24", "soon"])
def test_a_value_that_breaks_its_declared_format_is_refused(read, cell):
    with pytest.raises(SqlrelError, match=f"x holds '{cell}', which is not a date of the form"):
        read(["31/01/2024", cell], dates={"x": "%d/%m/%Y"})


@pytest.mark.parametrize("options", [{"text": ("amonut",)}, {"dates": {"amonut": "%Y"}}])
def test_an_option_with_a_misspelled_column_is_refused(read, options):
    with pytest.raises(SqlrelError, match="has no column 'amonut'; did you mean 'amount'"):
        read(["1"], name="amount", **options)
