"""Load the Ergast Formula 1 CSV files as RelBench prepares them, with its three driver tasks."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path

from loaders.command import run
from loaders.database import write
from loaders.delimited import Record, read_records
from loaders.f1_tasks import task_tables
from loaders.rawfile import Place
from loaders.table import Table

# The records in the dump of 2023-07-30 (later dumps have more), and the columns. The first column is the key.
TABLES = {
    "circuits": (
        77,
        """circuitId BIGINT, circuitRef VARCHAR, name VARCHAR, location VARCHAR, country VARCHAR, lat DOUBLE,
        lng DOUBLE, alt BIGINT?""",
    ),
    "constructors": (211, "constructorId BIGINT, constructorRef VARCHAR, name VARCHAR, nationality VARCHAR"),
    "drivers": (
        857,
        """driverId BIGINT, driverRef VARCHAR, code VARCHAR?, forename VARCHAR, surname VARCHAR, dob DATE?,
        nationality VARCHAR""",
    ),
    "status": (139, "statusId BIGINT, status VARCHAR"),
    "races": (
        1_101,
        "raceId BIGINT, year BIGINT, round BIGINT, circuitId BIGINT, name VARCHAR, date TIMESTAMP, time VARCHAR",
    ),
    "results": (
        26_080,
        """resultId BIGINT, raceId BIGINT, driverId BIGINT, constructorId BIGINT, number BIGINT?, grid BIGINT?,
        position BIGINT?, positionOrder BIGINT, points DOUBLE, laps BIGINT, milliseconds BIGINT?, fastestLap BIGINT?,
        rank BIGINT?, statusId BIGINT, date TIMESTAMP""",
    ),
    "qualifying": (
        9_815,
        """qualifyId BIGINT, raceId BIGINT, driverId BIGINT, constructorId BIGINT, number BIGINT, position BIGINT,
        date TIMESTAMP""",
    ),
    "driver_standings": (
        34_124,
        """driverStandingsId BIGINT, raceId BIGINT, driverId BIGINT, points DOUBLE, position BIGINT?, wins BIGINT,
        date TIMESTAMP""",
    ),
    "constructor_standings": (
        13_051,
        """constructorStandingsId BIGINT, raceId BIGINT, constructorId BIGINT, points DOUBLE, position BIGINT?,
        wins BIGINT, date TIMESTAMP""",
    ),
    "constructor_results": (
        12_290,
        "constructorResultsId BIGINT, raceId BIGINT, constructorId BIGINT, points DOUBLE, date TIMESTAMP",
    ),
}


def load(raw: Path, out: Path, *, overwrite: bool = False) -> None:
    tables: dict[str, Table] = {}
    starts: dict[int, datetime] = {}
    for name, (_, columns) in TABLES.items():
        links = {parent.key[0]: parent for parent in tables.values() if f" {parent.key[0]} " in columns}
        table = tables[name] = Table(name, columns, columns.split()[0], links)
        if name == "races":
            starts = _add_races(table, raw)
        elif "raceId" in links:
            _add_race_rows(table, raw, starts)
        else:
            for place, record in _records(table, raw, list(table.types)):
                table.add(place, *record.values())
    write([*tables.values(), *task_tables(tables, raw)], out, overwrite)


def _records(table: Table, raw: Path, columns: Sequence[str]) -> Iterator[tuple[Place, Record]]:
    return read_records(raw / f"{table.name}.csv", columns, nulls=("", r"\N"), published=TABLES[table.name][0])


def _add_races(races: Table, raw: Path) -> dict[int, datetime]:
    """Add the races, and return the start of each."""
    starts = {}
    for place, record in _records(races, raw, list(races.types)):
        record["time"] = record["time"] or "00:00:00"
        record["date"] = record["date"] and f"{record['date']} {record['time']}"
        race = races.add(place, *record.values())
        starts[race["raceId"]] = race["date"]
    return starts


def _add_race_rows(table: Table, raw: Path, starts: dict[int, datetime]) -> None:
    """These files have no dates. A row takes its race's start, and qualifying comes a day earlier."""
    lead = timedelta(days=1 if table.name == "qualifying" else 0)
    for place, record in _records(table, raw, list(table.types)[:-1]):
        race = table.convert(place, "raceId", record["raceId"])
        if race not in starts:
            raise place.error(f"raceId {race} matches no row of races")
        table.add(place, *record.values(), starts[race] - lead)


if __name__ == "__main__":
    run(load, __doc__)
