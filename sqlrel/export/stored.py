"""A table that holds a view's rows, and on each engine the one statement that refreshes it.

A refresh shows readers the old rows until all the new ones are there, and leaves the old ones if it fails.
Procedures and triggers are written as text, which sqlglot cannot build; every name in them is quoted by it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from textwrap import dedent

from sqlrel.errors import SqlrelError
from sqlrel.export import postgres, spark
from sqlrel.export.ownership import owners_query, text_literal
from sqlrel.export.queries import Query
from sqlrel.export.views import View, check_name, sql_name
from sqlrel.schema.tables import SCORED_AT, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MARK, Dialect

TABLE_ROLES = {"predictions": "scores", "features": "feature_table"}  # by the view whose rows it holds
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
    def old(self) -> str:
        return f"{self.prefix}old_{MARK}"

    @property
    @abstractmethod
    def refresh(self) -> str:
        """The statement for a scheduler."""

    @abstractmethod
    def statements(self) -> list[str]:
        """They make or replace the table, and fill it. The view is there already."""

    def script(self) -> list[str]:
        """The same, for the engine's own client."""
        return self.statements()

    def live_statements(self, ask: Callable[[str], object]) -> tuple[list[str], list[str]]:
        """The same, for a database that can be asked: those to run before the views are replaced, and after."""
        return [], self.statements()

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
        """It also marks the table as ours. It is not unique, as a scored table's keys may repeat."""
        name = sql_name(self._dialect, f"{self.name}_{MARK}")
        return [f"CREATE INDEX {name} ON {self._table} ({self._listed(self._indexed)})"]

    @property
    def _indexed(self) -> list[str]:
        return self.view.query.asked_by or [SCORED_AT]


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


class _OnPostgres(StoredTable):
    """A materialised view would keep the view under it from being replaced, and could not turn `jit` off."""

    @property
    def refresh(self) -> str:
        return f"CALL {self._beside(self.refresher)}()"

    def statements(self) -> list[str]:
        return [*self._definitions(), self.refresh]

    def live_statements(self, ask: Callable[[str], object]) -> tuple[list[str], list[str]]:
        """Replacing a view locks its readers out until the end, so the scores are computed first."""
        draft = self._beside(self.draft)
        fill = self._refill(f"SELECT *, now() FROM {draft}")
        return [f"CREATE UNLOGGED TABLE {draft} AS {self.view.body}"], [
            *self._definitions(),
            *fill,
            f"DROP TABLE {draft}",
        ]

    def _refill(self, rows: str) -> list[str]:
        columns = self._listed([*self.view.query.keys, *self.view.query.outputs, SCORED_AT])
        return [
            f"LOCK TABLE {self._table} IN EXCLUSIVE MODE",  # another refresh waits, but readers do not
            f"DELETE FROM {self._table}",
            f"INSERT INTO {self._table} ({columns}) {rows}",
        ]

    def _definitions(self) -> list[str]:
        table, view = (text_literal(self._dialect, name) for name in (self._table, self.view.sql_name))
        create = [f"CREATE TABLE {self._table} AS {self._rows()} WITH NO DATA", *self._index()]
        refill = "".join(f"  {statement};\n" for statement in self._refill(self._rows(by_name=True)))
        procedure, body = f"{self._beside(self.refresher)}()", f"BEGIN -- {MARK}\n{refill}END"
        return [
            postgres.shape_table(self._table, table, view, create),
            postgres.replace_procedure(procedure, text_literal(self._dialect, procedure), body),
        ]


class _OnMysql(StoredTable):
    """Its rows are replaced in one transaction. For other columns, a new table takes its place in one RENAME."""

    # Our index's comment is a digest of the view's columns. Errors 1173 and 3750 ask for a primary key.
    # Without strict mode, text that is no number is NULL, as in the view. Under READ COMMITTED, reading the source
    # locks none of its rows. A long text can be indexed only by its start, and only the server knows the types.
    _PROCEDURE = dedent("""\
        BEGIN
          DECLARE turn TEXT DEFAULT sha2(concat(database(), '.', {name}), 224);
          DECLARE shape TEXT DEFAULT (
            SELECT bit_xor(crc32(concat_ws(' ', ordinal_position, column_name, column_type)))
            FROM information_schema.columns WHERE table_schema = database() AND table_name = {view});
          DECLARE EXIT HANDLER FOR SQLEXCEPTION
            BEGIN
              ROLLBACK;
              IF @{mark} IS NOT NULL THEN DROP TABLE IF EXISTS {draft}; END IF;
              DO release_lock(turn);
              RESIGNAL;
            END;
          SET @{mark} = NULL;
          DO get_lock(turn, 31536000);
          IF EXISTS (SELECT 1 FROM ({owners}) AS o WHERE NOT is_ours) THEN
            SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'The table of scores was not made by sqlrel';
          END IF;
          COMMIT;
          IF EXISTS (
            SELECT 1 FROM information_schema.statistics
            WHERE {is_table} AND CAST(index_comment AS BINARY) = CAST(shape AS BINARY))
          THEN
            SET SESSION sql_mode = '';
            SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
            START TRANSACTION;
            DELETE FROM {table};
            INSERT INTO {table} ({columns}) {rows};
            COMMIT;
          ELSE
            IF EXISTS (
              SELECT 1 FROM information_schema.statistics
              WHERE {is_table} AND index_name <> '{mark}' AND NOT column_name <=> '{row}'
              UNION ALL
              SELECT 1 FROM information_schema.triggers
              WHERE event_object_schema = database() AND event_object_table = {name}
              UNION ALL
              SELECT 1 FROM information_schema.columns WHERE {is_table} AND ordinal_position > (
                SELECT ordinal_position FROM information_schema.columns WHERE {is_table} AND column_name = '{stamp}'))
            THEN
              SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT =
                'The scores need other columns. Drop your own indexes, triggers and columns on them, and refresh';
            END IF;
            SET @{mark} = '';
            DROP TABLE IF EXISTS {draft}, {old};
            BEGIN
              DECLARE EXIT HANDLER FOR 1173, 3750
                BEGIN
                  CREATE TABLE {draft} ({row} BIGINT AUTO_INCREMENT PRIMARY KEY) ENGINE = InnoDB AS {rows} LIMIT 0;
                  ALTER TABLE {draft} MODIFY {row} BIGINT NOT NULL AUTO_INCREMENT INVISIBLE;
                END;
              CREATE TABLE {draft} ENGINE = InnoDB AS {rows} LIMIT 0;
            END;
            SET SESSION sql_mode = '';
            SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
            INSERT INTO {draft} ({columns}) {rows};
            COMMIT;
            SET @{mark} = (
              SELECT concat({create_index}, group_concat(
                '`', replace(column_name, '`', '``'), '`',
                if(data_type LIKE '%text' OR data_type LIKE '%blob'
                  OR data_type LIKE 'var%' AND character_maximum_length > {n},
                  concat('(', least(character_maximum_length, {n}), ')'), '')
                ORDER BY field(column_name, {keys})), ') COMMENT ', quote(shape))
              FROM information_schema.columns
              WHERE table_schema = database() AND table_name = {draft_name} AND column_name IN ({keys}));
            PREPARE {mark} FROM @{mark}; EXECUTE {mark}; DEALLOCATE PREPARE {mark};
            IF EXISTS (SELECT 1 FROM information_schema.tables WHERE {is_table})
            THEN RENAME TABLE {table} TO {old}, {draft} TO {table}; DROP TABLE {old};
            ELSE RENAME TABLE {draft} TO {table};
            END IF;
          END IF;
          DO release_lock(turn);
        END""")

    @property
    def refresh(self) -> str:
        return f"CALL {self._beside(self.refresher)}()"

    def statements(self) -> list[str]:
        """MariaDB replaces a procedure and keeps its grants. Oracle's MySQL must drop it, and them."""
        name = self._beside(self.refresher)
        return [
            f"/*!80000 DROP PROCEDURE IF EXISTS {name} */",
            f"CREATE /*M! OR REPLACE */ PROCEDURE {name}() SQL SECURITY INVOKER COMMENT '{self._label}'\n{self._body}",
            self.refresh,
        ]

    def script(self) -> list[str]:
        drop, procedure, refresh = self.statements()
        return [drop, f"DELIMITER $$\n{procedure}$$\nDELIMITER ", refresh]

    def live_statements(self, ask: Callable[[str], object]) -> tuple[list[str], list[str]]:
        schema, name = (text_literal(self._dialect, each) for each in (self.view.schema, self.refresher))
        is_current = ask(
            f"SELECT 1 FROM information_schema.routines WHERE routine_schema = coalesce({schema}, database()) "
            f"AND routine_name = {name} AND routine_comment = '{self._label}'"
        )
        return [], [self.refresh] if is_current else self.statements()

    @property
    def _label(self) -> str:
        return f"{MARK} {sha256(self._body.encode()).hexdigest()[:16]}"

    @property
    def _body(self) -> str:
        dialect, query, draft = self._dialect, self.view.query, self._beside(self.draft)
        name = text_literal(dialect, self.name)
        return self._PROCEDURE.format(
            mark=MARK,
            stamp=SCORED_AT,
            row="sqlrel_row",
            name=name,
            is_table=f"table_schema = database() AND table_name = {name}",
            owners=owners_query(dialect, self.view.schema, [self.name]),
            view=text_literal(dialect, self.view.name),
            table=self._table,
            draft=draft,
            draft_name=text_literal(dialect, self.draft),
            old=self._beside(self.old),
            columns=self._listed([*query.keys, *query.outputs, SCORED_AT]),
            rows=self._rows(by_name=True),
            create_index=text_literal(dialect, f"CREATE INDEX {MARK} ON {draft} ("),
            keys=", ".join(text_literal(dialect, each) for each in self._indexed),
            n=_MYSQL_INDEX_CHARACTERS // len(self._indexed),
        )


class _OnSpark(StoredTable):
    """INSERT OVERWRITE would delete the files first, and so lose the scores if it failed."""

    @property
    def refresh(self) -> str:
        draft = self._beside(self.draft)
        return (
            f"BEGIN DROP TABLE IF EXISTS {draft}; "
            f"CREATE TABLE {draft} TBLPROPERTIES ('{MARK}' = 'true') AS {self._rows()}; "
            f"{spark.guard_table(self._table)}; "
            f"{spark.swap_table(self._table, draft, self._beside(self.old))} END"
        )

    def statements(self) -> list[str]:
        return [self.refresh]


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
