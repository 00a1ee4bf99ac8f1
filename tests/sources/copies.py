"""Makes small sources, and looks at what was copied from them."""

import sqlite3
import warnings
from contextlib import closing

from sqlglot import exp

import sqlrel
from sqlrel.sql import nodes


def sqlite_file(folder, script, name="shop.db"):
    with closing(sqlite3.connect(folder / name)) as connection:
        connection.executescript(script)
    return folder / name


def schema_file(folder, text):
    (folder / "schema.toml").write_text(text)
    return folder / "schema.toml"


def connect_quietly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sqlrel.SqlrelWarning)
        return sqlrel.connect(*arguments, **options)


def copied(db, table):
    """The table as Arrow, in the order in which it was copied."""
    with db.engine.session() as session:
        return session.fetch(exp.select(exp.Star()).from_(nodes.stored(db.schema.table(table))))


def values(db, table, column):
    return copied(db, table)[column].to_pylist()


def links(db):
    return [str(link) for link in db.schema.links]
