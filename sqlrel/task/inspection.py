"""`inspect`: a database's tables, keys, links and time columns, each declared or guessed, and its leak audit."""

import tomllib
from collections.abc import Mapping
from typing import Any

import pandas as pd

from sqlrel.checks.audit import audit_database
from sqlrel.checks.gaps import unused_files
from sqlrel.discovery.draft import draft_schema_file
from sqlrel.discovery.overview import overview
from sqlrel.errors import SqlrelError
from sqlrel.notebook.results import Findings, Result, counted
from sqlrel.task.database import Database


class Inspection(Result):
    def __init__(self, db: Database) -> None:
        self._discovery, self._settings = db.discovery, db.settings
        with db.engine.session() as session:
            self._overview = overview(session, self._discovery)
            audited = audit_database(session, self._discovery.schema, self._settings)
            self.findings = Findings([*audited, *unused_files(db.unread)])
        self.ambiguities: list[str] = [each["message"] for each in self._overview["ambiguities"]]
        self.mermaid: str = self._overview["mermaid"]

    @property
    def tables(self) -> pd.DataFrame:
        rows = [
            (each["name"], each["rows"], len(each["columns"]), _names(each["key"]), _names(each["time"]))
            for each in self._overview["tables"]
        ]
        return pd.DataFrame(rows, columns=["table", "rows", "columns", "key", "time"]).astype({"rows": "Int64"})

    @property
    def links(self) -> pd.DataFrame:
        joined = [
            each | {"columns": _names(each), "to_columns": ", ".join(each["to_columns"])}
            for each in self._overview["links"]
        ]
        return pd.DataFrame(joined, columns=["table", "columns", "to", "to_columns", "status", "evidence"])

    @property
    def columns(self) -> pd.DataFrame:
        rows = [
            {"table": table["name"], "column": column["name"], **column}
            for table in self._overview["tables"]
            for column in table["columns"]
        ]
        return pd.DataFrame(rows, columns=["table", "column", "type", "kind", "status", "evidence"])

    def to_frame(self) -> pd.DataFrame:
        """A row for each table."""
        return self.tables

    def to_toml(self) -> str:
        """A schema file that reads back as the same schema, with each guess's evidence in a comment."""
        return draft_schema_file(self._discovery, self._settings)

    def to_dict(self) -> dict[str, Any]:
        """What that file says, to correct and pass to `connect`."""
        return tomllib.loads(self.to_toml())

    def as_json(self) -> dict[str, Any]:
        return {**self._overview, "findings": [each.as_json() for each in self.findings]}

    def __repr__(self) -> str:
        return f"<inspection: {self._heading()}>"

    def _heading(self) -> str:
        sizes = {"table": self._overview["tables"], "link": self._overview["links"], "finding": self.findings}
        return ", ".join(counted(len(each), noun) for noun, each in sizes.items())

    def _remarks(self) -> list[str]:
        return self.ambiguities

    def _tables(self) -> Mapping[str, pd.DataFrame]:
        guessed = [
            (table["name"], topic, _names(fact), fact["evidence"])
            for table in self._overview["tables"]
            for topic in ("key", "time")
            if (fact := table[topic]) and fact["status"] == "guessed"
        ]
        return {
            "Tables": self.tables,
            "Guessed keys and times": pd.DataFrame(guessed, columns=["table", "guess", "columns", "evidence"]),
            "Links": self.links,
            "Columns that are guessed or ignored": self.columns.query("status == 'guessed' or kind == 'ignored'"),
            "Findings": self.findings.to_frame(),
        }


def inspect(db: Database) -> Inspection:
    """What `sqlrel inspect` shows. It counts the rows and runs the leak audit, and so reads the data."""
    if not isinstance(db, Database):
        raise SqlrelError(f"inspect needs a database from sqlrel.connect(), not a {type(db).__name__}.")
    return Inspection(db)


def _names(fact: dict[str, Any] | None) -> str:
    return ", ".join(fact["columns"]) if fact else ""
