"""Load the PKDD'99 financial data set from its .asc files."""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path

from loaders.command import run
from loaders.database import write
from loaders.delimited import Record, read_records
from loaders.rawfile import LoadError, Place
from loaders.table import Table

COLUMNS = {
    "district": """district_id BIGINT, A2 VARCHAR, A3 VARCHAR, A4 BIGINT, A5 BIGINT, A6 BIGINT, A7 BIGINT, A8 BIGINT,
        A9 BIGINT, A10 DOUBLE, A11 BIGINT, A12 DOUBLE?, A13 DOUBLE, A14 BIGINT, A15 BIGINT?, A16 BIGINT""",
    "account": "account_id BIGINT, district_id BIGINT, frequency VARCHAR, date DATE",
    "client": "client_id BIGINT, gender VARCHAR, birth_date DATE, district_id BIGINT",
    "disp": "disp_id BIGINT, client_id BIGINT, account_id BIGINT, type VARCHAR",
    "card": "card_id BIGINT, disp_id BIGINT, type VARCHAR, issued DATE",
    "order": "order_id BIGINT, account_id BIGINT, bank_to VARCHAR, account_to BIGINT, amount DOUBLE, k_symbol VARCHAR?",
    "loan": """loan_id BIGINT, account_id BIGINT, date DATE, amount BIGINT, duration BIGINT, payments DOUBLE,
        status VARCHAR""",
    "trans": """trans_id BIGINT, account_id BIGINT, date DATE, type VARCHAR, operation VARCHAR?, amount DOUBLE,
        balance DOUBLE, k_symbol VARCHAR?, bank VARCHAR?, account BIGINT?""",
}
# Transactions are also passed around as subsets, so their number is not checked.
PUBLISHED = {"district": 77, "account": 4_500, "client": 5_369, "disp": 5_369, "card": 892, "order": 6_471, "loan": 682}
_DATE = re.compile(r"(\d\d)(\d\d)(\d\d)(?: 00:00:00)?")


def load(raw: Path, out: Path, *, trans: Path | None = None, overwrite: bool = False) -> None:
    tables: dict[str, Table] = {}
    for name, columns in COLUMNS.items():
        links = {f"{parent}_id": table for parent, table in tables.items() if f"{parent}_id " in columns}
        table = tables[name] = Table(name, columns, f"{name}_id", links)
        path = (trans or _find_transactions(raw)) if name == "trans" else raw / f"{name}.asc"
        (_add_clients if name == "client" else _add_rows)(table, path)
    write(tables.values(), out, overwrite)


def _find_transactions(raw: Path) -> Path:
    for name in ("trans.asc", "trans.asc.gz"):
        if (raw / name).exists():
            return raw / name
    raise LoadError(f"{raw} has no trans.asc or trans.asc.gz; name the transactions with --trans FILE")


def _records(table: Table, path: Path, columns: Sequence[str]) -> Iterator[tuple[Place, Record]]:
    return read_records(path, columns, delimiter=";", nulls=("", "?"), published=PUBLISHED.get(table.name, 1))


def _add_rows(table: Table, path: Path) -> None:
    header = list(table.types)
    if table.name == "district":
        header[0] = "A1"
    dates = [name for name, kind in table.types.items() if kind == "DATE"]
    for place, record in _records(table, path, header):
        table.add(place, *(_date(place, name, text) if name in dates else text for name, text in record.items()))


def _add_clients(client: Table, path: Path) -> None:
    for place, record in _records(client, path, ["client_id", "birth_number", "district_id"]):
        number = record["birth_number"] or ""
        female = number[2:4] > "50"  # A woman's birth number adds 50 to the month.
        born = _date(place, "birth_number", number, month_offset=50 if female else 0)
        client.add(place, record["client_id"], "F" if female else "M", born, record["district_id"])


def _date(place: Place, column: str, text: str | None, month_offset: int = 0) -> date:
    try:
        if match := _DATE.fullmatch(text or ""):
            return date(1900 + int(match[1]), int(match[2]) - month_offset, int(match[3]))
    except ValueError:
        pass
    raise place.error(f"{column} must be a date (YYMMDD), found {text or ''!r}")


if __name__ == "__main__":
    run(load, __doc__, trans="the transactions, gzipped or not (default: trans.asc or trans.asc.gz in RAW_DIR)")
