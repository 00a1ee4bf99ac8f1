"""Lays a task out as the peers want it: a table of examples and its child tables, each joined with its parents."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import duckdb
import numpy as np

from benchmarks.tasks import PublicTask


@dataclass(frozen=True)
class Star:
    """Queries over a task's tables and its rows `X`. Each has a column `entity`, and a dated child has `time`."""

    examples: str  # also gives `example` and `cutoff`
    children: dict[str, str]
    inclusive: bool = False
    late: dict[str, tuple[str, str]] = field(default_factory=dict)  # by child: a column, and when it becomes known
    window_days: int | None = None  # for featuretools' real cutoffs, where old rows only mislead it


F1 = Star(
    examples="""
        SELECT example, driverId AS entity, date AS cutoff, nationality, date_diff('day', dob, date) AS age_days,
               year(date) AS year, month(date) AS month
        FROM X JOIN drivers USING (driverId)""",
    children={
        "results": """
            SELECT driverId AS entity, results.date AS time, grid, position, positionOrder, points, laps, milliseconds,
                   fastestLap, rank, status, round, constructors.name AS constructor
            FROM results JOIN status USING (statusId) JOIN races USING (raceId) JOIN constructors USING (constructorId)
        """,
        "qualifying": "SELECT driverId AS entity, date AS time, position FROM qualifying",
        "standings": "SELECT driverId AS entity, date AS time, points, position, wins FROM driver_standings",
    },
    inclusive=True,
    window_days=365,
)

FINANCIAL = Star(
    examples="""
        SELECT example, account_id AS entity, X.date AS cutoff, amount, duration, payments, frequency, gender,
               date_diff('day', account.date, X.date) AS account_days,
               date_diff('day', birth_date, X.date) AS owner_days, district.* EXCLUDE (district_id)
        FROM X JOIN account USING (account_id) JOIN district USING (district_id)
        JOIN disp USING (account_id) JOIN client USING (client_id) WHERE disp.type = 'OWNER'""",
    children={
        "trans": """
            SELECT account_id AS entity, date AS time, type, operation, amount, balance, k_symbol, bank FROM trans""",
        "disp": "SELECT account_id AS entity, type, gender FROM disp JOIN client USING (client_id)",
        "card": "SELECT account_id AS entity, issued AS time, card.type FROM card JOIN disp USING (disp_id)",
    },
)

RETAIL = Star(
    examples="""
        SELECT example, customer_id AS entity, date AS cutoff, country FROM X JOIN customer USING (customer_id)""",
    children={
        "invoice": """
            SELECT customer_id AS entity, invoiced_at AS time, invoice.* EXCLUDE (customer_id, invoiced_at, invoice_no)
            FROM invoice""",
        "line": """
            SELECT customer_id AS entity, invoiced_at AS time, stock_code, quantity, unit_price
            FROM line JOIN invoice USING (invoice_no)""",
    },
)

SHOP = Star(
    examples="""
        SELECT example, customer_id AS entity, as_of AS cutoff, plan, region,
               date_diff('day', joined_on, as_of) AS customer_days
        FROM X JOIN customer USING (customer_id) JOIN store USING (store_id)""",
    children={
        "purchase": "SELECT customer_id AS entity, bought_on AS time, amount, channel, delivery FROM purchase",
        "ticket": "SELECT customer_id AS entity, opened_on AS time, topic, resolution, closed_on FROM ticket",
    },
    late={"ticket": ("resolution", "closed_on")},
)


def write_star(star: Star, public: PublicTask, source: Path, folder: Path) -> None:
    """Writes what `benchmarks.peers.star` reads. `source` is a DuckDB file or a folder of Parquet files."""
    with duckdb.connect() as connection:
        if source.is_dir():
            for file in source.glob("*.parquet"):
                connection.read_parquet(str(file)).create_view(file.stem)
        else:
            connection.execute("ATTACH '{}' AS source (READ_ONLY)".format(str(source).replace("'", "''")))
            connection.execute("SET search_path = 'memory,source'")
        connection.register("X", public.X.assign(example=np.arange(len(public.X))))
        examples = connection.sql(star.examples).order("example").df()
        assert len(examples) == len(public.X), "a join lost or repeated examples"
        connection.register("examples", examples)
        examples.assign(label=public.y.to_numpy().astype(int)).to_parquet(folder / "examples.parquet")
        for name, query in star.children.items():
            whole = connection.sql(query).order("ALL")
            whole.df().to_parquet(folder / f"{name}.whole.parquet")
            visible = _visible_rows(star, name, "time" in whole.columns)
            connection.sql(visible).order("ALL").df().to_parquet(folder / f"{name}.visible.parquet")
    splits = [[np.flatnonzero(mask).tolist() for mask in split] for split in public.splits]
    settings = {**asdict(star), "splits": splits}
    (folder / "star.json").write_text(json.dumps(settings))


def _visible_rows(star: Star, child: str, dated: bool) -> str:
    """A copy of each row for every example that may see it, with its age in place of its time."""
    joined = f"FROM examples JOIN ({star.children[child]}) AS child USING (entity)"
    if not dated:
        return f"SELECT example, child.* EXCLUDE (entity) {joined}"
    before = "<= cutoff" if star.inclusive else "< cutoff"
    columns = "child.* EXCLUDE (entity, time)"
    if child in star.late:
        column, known = star.late[child]
        columns = f"child.* EXCLUDE (entity, time, {column}, {known}), if({known} {before}, {column}, NULL) AS {column}"
    return f"SELECT example, date_diff('day', time, cutoff) AS age_days, {columns} {joined} WHERE time {before}"
