"""A table that holds a view's rows, and on each engine the one statement that refreshes it.

A refresh shows readers the old rows until all the new ones are there, and leaves the old ones if it fails.
Procedures and triggers are written as text, which sqlglot cannot build; every name in them is quoted by it.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import dedent

from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.export.ownership import owners_query, text_literal
from sqlrel.export.queries import Query
from sqlrel.export.views import View, check_name, dollar_quoted, sql_name
from sqlrel.schema.tables import SCORED_AT, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MARK, Dialect

TABLE_ROLES = {"predictions": "scores", "features": "feature_table"}  # by the view whose rows it holds
_NOT_OURS = " was not made by sqlrel. Choose another prefix, or drop it."
_MYSQL_INDEX_CHARACTERS = 700  # InnoDB allows 3,072 bytes, and a character takes up to 4


def stored_name(prefix: str, query: Query) -> str:
    return prefix + TABLE_ROLES.get(query.role, TABLE_ROLES["features"])


def stored_view(views: Sequence[View]) -> View:
    """That of the predictions or, if the model makes none, of its features."""
    if (view := views[-1]).query.role not in TABLE_ROLES:
        raise SqlrelError(f"The features are more than one table can hold in {view.query.dialect.title}. Learn fewer.")
    return view


def present(dialect: Dialect, type: Type = Type.ZONED) -> nodes.Node:
    if dialect.name == "sqlite":  # by way of microseconds it would take three lines
        return nodes.call("date" if type is Type.DATE else "datetime", nodes.literal("now"))
    return dialect.convert(dialect.now(), Type.ZONED, type)


@dataclass(frozen=True)
class StoredTable(ABC):
    prefix: str
    view: View

    def __str__(self) -> str:
        return f"{self.view.schema}.{self.name}" if self.view.schema else self.name

    @property
    def name(self) -> str:
        return stored_name(self.prefix, self.view.query)

    @property
    def refresher(self) -> str:
        return f"{self.prefix}refresh"

    @property
    def draft(self) -> str:
        """With the mark in its name, it is nobody else's."""
        return f"{self.prefix}new_{MARK}"

    @property
    @abstractmethod
    def refresh(self) -> str:
        """The statement for a scheduler."""

    @abstractmethod
    def statements(self) -> list[str]:
        """They make or replace the table, and fill it. The view is there already."""

    @abstractmethod
    def script(self, views: Sequence[View], before: list[str]) -> list[str]:
        """`before` and our statements, between those that keep a client from replacing what is not ours."""

    @property
    def _dialect(self) -> Dialect:
        return self.view.query.dialect

    @property
    def _table(self) -> str:
        return self._beside(self.name)

    def _beside(self, name: str) -> str:
        return sql_name(self._dialect, name, self.view.schema)

    def _listed(self, columns: Sequence[str], alias: str = "") -> str:
        return ", ".join(alias + sql_name(self._dialect, column) for column in columns)

    def _rows(self, by_name: bool = False) -> str:
        """`by_name`, the query fails once the view has other columns, and so cannot put them in the wrong places."""
        columns = self._listed([*self.view.query.keys, *self.view.query.outputs], "v.") if by_name else "v.*"
        now = self._dialect.text(present(self._dialect))
        return f"SELECT {columns}, {now} AS {SCORED_AT} FROM {self.view.sql_name} AS v"

    def _index(self) -> list[str]:
        """Not a unique one: a scored table's keys may repeat."""
        name, columns = sql_name(self._dialect, f"{self.name}_{MARK}"), self.view.query.asked_by
        return [f"CREATE INDEX {name} ON {self._table} ({self._listed(columns)})"] if columns else []

    def _refusals(self, views: Sequence[View]) -> str:
        """A query with a message for each object in the way."""
        names = [*(view.name for view in views), self.name]
        owners = owners_query(self._dialect, self.view.schema, names, self.refresher)
        message = self._dialect.text(self._dialect.concat([exp.Var(this="name"), nodes.literal(_NOT_OURS)]))
        return f"SELECT {message} AS message FROM ({owners}) AS o WHERE NOT is_ours LIMIT 1"


class _OnDuckdb(StoredTable):
    @property
    def refresh(self) -> str:
        # CREATE OR REPLACE would lose the index. No row matches; ON FALSE would say so too, but in quadratic time.
        return (
            f"MERGE INTO {self._table} AS t USING ({self._rows()}) AS s "
            f"ON t.{SCORED_AT} = s.{SCORED_AT} + INTERVAL 1 YEAR "
            "WHEN NOT MATCHED BY SOURCE THEN DELETE WHEN NOT MATCHED THEN INSERT BY NAME"
        )

    def statements(self) -> list[str]:
        return [f"CREATE OR REPLACE TABLE {self._table} AS {self._rows()}", *self._index()]

    def script(self, views: Sequence[View], before: list[str]) -> list[str]:
        guard = f"SELECT error(message) AS refusal FROM ({self._refusals(views)})"
        return ["BEGIN", guard, *before, *self.statements(), "COMMIT"]


class _OnSqlite(StoredTable):
    """It has no procedures, but a view's trigger runs as one statement."""

    @property
    def refresh(self) -> str:
        return f"INSERT INTO {self._beside(self.refresher)} DEFAULT VALUES"

    def statements(self) -> list[str]:
        refresher = self._beside(self.refresher)
        body = f"BEGIN\n  DELETE FROM {self._table};\n  INSERT INTO {self._table} {self._rows(by_name=True)};\nEND"
        return [
            f"DROP TABLE IF EXISTS {self._table}",
            f"CREATE TABLE {self._table} AS {self._rows()}",
            *self._index(),
            f"DROP VIEW IF EXISTS {refresher}",
            f"CREATE VIEW {refresher} AS SELECT NULL AS {MARK}",
            f"CREATE TRIGGER {refresher} INSTEAD OF INSERT ON {refresher} {body}",
        ]

    def script(self, views: Sequence[View], before: list[str]) -> list[str]:
        # Its shell goes on after an error, so the check comes last, and undoes the whole transaction.
        is_made = f"EXISTS ({owners_query(self._dialect, None, [self.name])})"
        checks = (
            'CONSTRAINT "An object of one of these names was not made by sqlrel. Choose another prefix"\n'
            "    CHECK (is_made IS NULL OR refusal IS NULL),\n"
            '  CONSTRAINT "The table could not be filled, so nothing was changed" CHECK (is_made)'
        )
        return [
            "BEGIN",
            f"CREATE TEMPORARY TABLE {MARK} (\n  refusal, is_made,\n  {checks}\n)",
            f"INSERT INTO {MARK} (refusal) SELECT ({self._refusals(views)})",
            *before,
            *self.statements(),
            f"UPDATE OR ROLLBACK {MARK} SET is_made = {is_made}",
            f"DROP TABLE IF EXISTS temp.{MARK}",
            "COMMIT",
        ]


class _OnPostgres(StoredTable):
    """A materialised view would keep the view under it from being replaced, and could not turn `jit` off."""

    @property
    def refresh(self) -> str:
        return f"CALL {self._beside(self.refresher)}()"

    def statements(self) -> list[str]:
        def columns_of(relation: str) -> str:
            return (
                "ARRAY(SELECT (attname, atttypid, atttypmod)::text FROM pg_attribute\n"
                f"    WHERE attrelid = {text_literal(self._dialect, relation)}::regclass AND attnum > 0\n"
                f"      AND NOT attisdropped AND attname <> '{SCORED_AT}' ORDER BY attnum)"
            )

        anew = [
            f"DROP TABLE {self._table}",
            f"CREATE TABLE {self._table} AS {self._rows()} WITH NO DATA",
            *self._index(),
        ]
        reshape = (
            "BEGIN\n  -- With the same columns, the table keeps its grants and the views that are built on it.\n"
            f"  IF {columns_of(self._table)}\n  <> {columns_of(self.view.sql_name)}\n  THEN\n"
            + "".join(f"    {statement};\n" for statement in anew)
            + "  END IF;\nEND"
        )
        refill = (
            f"BEGIN -- {MARK}\n"
            f"  LOCK TABLE {self._table} IN EXCLUSIVE MODE; -- another refresh waits, but readers do not\n"
            f"  DELETE FROM {self._table};\n  INSERT INTO {self._table} {self._rows(by_name=True)};\nEND"
        )
        return [
            f"CREATE TABLE IF NOT EXISTS {self._table} ({SCORED_AT} timestamptz)",
            f"DO {dollar_quoted(reshape)}",
            f"CREATE OR REPLACE PROCEDURE {self._beside(self.refresher)}() LANGUAGE plpgsql\n"
            f"SET jit = off SET search_path FROM CURRENT AS {dollar_quoted(refill)}",
            self.refresh,
        ]

    def script(self, views: Sequence[View], before: list[str]) -> list[str]:
        guard = (
            f"DECLARE refusal text := ({self._refusals(views)});\n"
            "BEGIN\n  IF refusal IS NOT NULL THEN RAISE EXCEPTION '%', refusal; END IF;\nEND"
        )
        return ["BEGIN", f"DO {dollar_quoted(guard)}", *before, *self.statements(), "COMMIT"]


class _OnMysql(StoredTable):
    """A new table takes the old one's place in one RENAME. Grants go by name there, so they stay."""

    # Without strict mode, text that is no number is NULL, as in the view. Under READ COMMITTED, reading the source
    # locks none of its rows. A long text can be indexed only by its start, and only the server knows the types.
    _PROCEDURE = dedent("""\
        CREATE PROCEDURE {refresher}() COMMENT '{mark}'
        BEGIN
          DECLARE refusal TEXT DEFAULT ({refusals});
          DECLARE turn TEXT DEFAULT sha2(concat(database(), '.', {name}), 224);
          IF refusal IS NOT NULL THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = refusal; END IF;
          BEGIN
            DECLARE EXIT HANDLER FOR SQLEXCEPTION
              BEGIN DROP TABLE IF EXISTS {draft}; DO release_lock(turn); RESIGNAL; END;
            DO get_lock(turn, 31536000);
            SET SESSION sql_mode = '';
            DROP TABLE IF EXISTS {draft}, {old};
            CREATE TABLE {draft} AS {rows} LIMIT 0;
            SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
            INSERT INTO {draft} {rows};
            COMMIT;{index}
            IF EXISTS (SELECT 1 FROM information_schema.tables WHERE table_schema = database() AND table_name = {name})
            THEN RENAME TABLE {table} TO {old}, {draft} TO {table}; DROP TABLE {old};
            ELSE RENAME TABLE {draft} TO {table};
            END IF;
            DO release_lock(turn);
          END;
        END""")
    _INDEX = """
    SET @{mark} = (
      SELECT concat({start}, group_concat(
        '`', replace(column_name, '`', '``'), '`',
        if(data_type LIKE '%text' OR data_type LIKE '%blob' OR data_type LIKE 'var%' AND character_maximum_length > {n},
          concat('(', least(character_maximum_length, {n}), ')'), '')
        ORDER BY field(column_name, {keys})), ')')
      FROM information_schema.columns
      WHERE table_schema = database() AND table_name = {draft} AND column_name IN ({keys}));
    PREPARE {mark} FROM @{mark}; EXECUTE {mark}; DEALLOCATE PREPARE {mark};"""

    @property
    def refresh(self) -> str:
        return f"CALL {self._beside(self.refresher)}()"

    def statements(self) -> list[str]:
        procedure = self._PROCEDURE.format(
            mark=MARK,
            refresher=self._beside(self.refresher),
            refusals=self._refusals([]),
            name=text_literal(self._dialect, self.name),
            table=self._table,
            draft=self._beside(self.draft),
            old=self._beside(f"{self.prefix}old_{MARK}"),
            rows=self._rows(),
            index="".join(self._index()),
        )
        return [f"DROP PROCEDURE IF EXISTS {self._beside(self.refresher)}", procedure, self.refresh]

    def _index(self) -> list[str]:
        dialect, columns = self._dialect, self.view.query.asked_by
        if not columns:
            return []
        start = text_literal(dialect, f"CREATE INDEX {MARK} ON {self._beside(self.draft)} (")
        keys, n = ", ".join(text_literal(dialect, each) for each in columns), _MYSQL_INDEX_CHARACTERS // len(columns)
        return [self._INDEX.format(mark=MARK, start=start, keys=keys, n=n, draft=text_literal(dialect, self.draft))]

    def script(self, views: Sequence[View], before: list[str]) -> list[str]:
        # Outside a procedure nothing can raise an error, but a wrong setting is refused with its text.
        guard = f"SET SESSION sql_mode = coalesce(replace(({self._refusals(views)}), ',', ''), @@sql_mode)"
        drop, procedure, refresh = self.statements()
        return [guard, *before, drop, f"DELIMITER $$\n{procedure}$$\nDELIMITER ", refresh]


class _OnSpark(StoredTable):
    """INSERT OVERWRITE would delete the files first, and so lose the scores if it failed."""

    @property
    def refresh(self) -> str:
        draft = self._beside(self.draft)
        return (
            f"BEGIN DROP TABLE IF EXISTS {draft}; "
            f"CREATE TABLE {draft} TBLPROPERTIES ('{MARK}' = 'true') AS {self._rows()}; {self._guard}; "
            f"DROP TABLE IF EXISTS {self._table}; ALTER TABLE {draft} RENAME TO {self._table}; END"
        )

    @property
    def _guard(self) -> str:
        """It fails on a table that lacks our column."""
        return (
            "BEGIN DECLARE EXIT HANDLER FOR TABLE_OR_VIEW_NOT_FOUND BEGIN END; "
            f"SELECT {SCORED_AT} FROM {self._table} LIMIT 0; END"
        )

    def statements(self) -> list[str]:
        return [self.refresh]

    def script(self, views: Sequence[View], before: list[str]) -> list[str]:
        return [self._guard, *before, *self.statements()]


_ON: dict[str, type[StoredTable]] = {
    "duckdb": _OnDuckdb,
    "sqlite": _OnSqlite,
    "postgres": _OnPostgres,
    "mysql": _OnMysql,
    "spark": _OnSpark,
}


def stored_table(views: Sequence[View], prefix: str) -> StoredTable:
    view = stored_view(views)
    table = _ON[view.query.dialect.name](prefix, view)
    for name in (table.name, table.draft, f"{table.name}_{MARK}"):
        check_name(name, view.schema, view.query)
    return table
