"""The procedure that refreshes a table of scores on MySQL.

Its rows are replaced in one transaction. For other columns, a new table takes its place in one RENAME.
"""

from textwrap import dedent

from sqlrel.schema.tables import SCORED_AT
from sqlrel.sql.dialects.objects import MARK, ScoreTable

_INDEX_CHARACTERS = 700  # InnoDB allows 3,072 bytes, and a character takes up to 4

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


def procedure_body(table: ScoreTable, owners: str) -> str:
    literal, draft = table.dialect.text_literal, table.beside(table.draft)
    return _PROCEDURE.format(
        mark=MARK,
        stamp=SCORED_AT,
        row="sqlrel_row",
        name=literal(table.name),
        is_table=f"table_schema = database() AND table_name = {literal(table.name)}",
        owners=owners,
        view=literal(table.view),
        table=table.sql_name,
        draft=draft,
        draft_name=literal(table.draft),
        old=table.beside(table.old),
        columns=table.all_columns,
        rows=table.rows(by_name=True),
        create_index=literal(f"CREATE INDEX {MARK} ON {draft} ("),
        keys=", ".join(map(literal, table.indexed)),
        n=_INDEX_CHARACTERS // len(table.indexed),
    )
