from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sqlrel.errors import SqlrelError
from tests.sources.tabular import Stored, read_tables


def write(file, **columns):
    file.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), file)
    return file


def test_a_file_keeps_its_types_and_values(tmp_path):
    file = write(tmp_path / "year=2024" / "t[1].snappy.parquet", id=["7", "NA"], x=[1.5, None])
    write(file.with_name("t1.snappy.parquet"), other=[0])
    assert read_tables(file) == {"t[1]": Stored({"id": "VARCHAR", "x": "DOUBLE"}, [("7", 1.5), ("NA", None)])}


def test_parts_make_one_table_whatever_their_column_order_and_types(tmp_path):
    folder = tmp_path / "sale.parquet"
    write(folder / "part-0.parquet", id=[1], x=[1])
    write(folder / "part-1.parquet", x=[1.7], id=[2])
    write(folder / "_temporary" / "part-2.parquet", id=[3], x=[3])
    (folder / "_SUCCESS").touch()
    expected = {"sale": Stored({"id": "BIGINT", "x": "DOUBLE"}, [(1, 1.0), (2, 1.7)])}
    assert read_tables(tmp_path) == expected
    assert read_tables(folder) == expected


def test_partition_folders_give_columns(tmp_path):
    write(tmp_path / "sale" / "year=2023" / "shop=007" / "a.parquet", id=[1])
    write(tmp_path / "sale" / "year=2024" / "shop=NA" / "a.parquet", id=[2])
    table = read_tables(tmp_path)["sale"]
    assert (table.column("year"), table.column("shop")) == ([2023, 2024], ["007", "NA"])


def test_a_folder_of_partitions_is_one_table(tmp_path):
    write(tmp_path / "sale" / "year=2023" / "a.parquet", id=[1])
    write(tmp_path / "sale" / "year=2024" / "a.parquet", id=[2])
    assert read_tables(tmp_path / "sale")["sale"].rows == [(1, 2023), (2, 2024)]


def test_dates_and_text_options_convert_columns(tmp_path):
    file = write(tmp_path / "t.parquet", id=[7], day=[20240131], x=["1"])
    table = read_tables(file, t={"dates": {"day": "%Y%m%d"}, "text": ("ID",)})["t"]
    assert table.rows == [("7", date(2024, 1, 31), "1")]


def test_a_folder_of_different_tables_is_not_taken_for_parts(tmp_path):
    write(tmp_path / "old" / "a.parquet", id=[1])
    write(tmp_path / "old" / "b.parquet", id=[1], x=[1])
    with pytest.raises(SqlrelError, match=r"not parts of one table.*'x'.*skip = true under \[tables.old\]"):
        read_tables(tmp_path)


def test_a_delta_table_is_refused(tmp_path):
    write(tmp_path / "t" / "a.parquet", id=[1])
    (tmp_path / "t" / "_delta_log").mkdir()
    with pytest.raises(SqlrelError, match="Delta table"):
        read_tables(tmp_path)


def test_a_part_that_is_cut_short_is_named(tmp_path):
    write(tmp_path / "t" / "a.parquet", id=[1])
    part = write(tmp_path / "t" / "b.parquet", id=[2])
    part.write_bytes(part.read_bytes()[:-20])
    with pytest.raises(SqlrelError, match=r"b\.parquet: it is cut short"):
        read_tables(tmp_path)


def test_only_folders_below_the_table_are_partitions(tmp_path, no_leftovers):
    export = tmp_path / "date=2024-06-01" / "shop=all" / "export"
    write(export / "sale" / "shop=7" / "a.parquet", date=[date(2020, 1, 2)])
    assert read_tables(export) == {"sale": Stored({"date": "DATE", "shop": "BIGINT"}, [(date(2020, 1, 2), 7)])}


@pytest.mark.parametrize("named", [".", "t", "t/city=rome"])
def test_a_hudi_table_is_refused_from_above_and_within(tmp_path, named):
    for version in "12":
        write(tmp_path / "t" / "city=rome" / f"group_{version}.parquet", id=[1])
    (tmp_path / "t" / ".hoodie").mkdir()
    (tmp_path / "t" / "city=rome" / ".hoodie_partition_metadata").touch()
    with pytest.raises(SqlrelError, match=r"Hudi table.*plain Parquet"):
        read_tables(tmp_path / named)
