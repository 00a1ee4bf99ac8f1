"""Synthetic exports of common systems. In each, an entity is `gone` if it has at least two bad events."""

import hashlib
import re
from dataclasses import dataclass, field

from tests.discovery.support import database

START = "TIMESTAMP '2023-01-01'"
AS_OF = "TIMESTAMP '2023-12-01' as_of"
MADE = f"{START} - to_hours((hash(n, 'made') % 9000)::INT)"
THEN = f"{START} + to_minutes((hash(i, 'then') % 430000)::INT)"
LOADED = "TIMESTAMP '2023-12-02' + to_days(copy) + to_seconds(i % 50)"
N = 240


def hyphenated(text):
    return f"md5({text})::UUID::TEXT"


def crm_id(prefix, number):
    return f"'{prefix}' || left(md5('{prefix}' || {number}), 15)"


def ymd(moment):
    return f"strftime({moment}, '%Y%m%d')"


@dataclass
class Export:
    """Each table is a query of `things` (n, gone), `resent` (i, n, gone, copy) or `events` (i, n, outcome)."""

    tables: dict
    links: str
    keys: dict = field(default_factory=dict)
    times: dict = field(default_factory=dict)
    has_cutoff: bool = True

    def connect(self):
        script = f"""
            CREATE TEMP TABLE things AS SELECT n, hash(n, 'bad') % 4 n_bad, n_bad >= 2 gone FROM range(1, {N + 1}) t(n);
            CREATE TEMP TABLE resent AS
            SELECT row_number() OVER (ORDER BY n, copy) i, * FROM things, range(2) t(copy) WHERE copy = 0 OR n % 20 = 0;
            CREATE TEMP TABLE events AS
            SELECT row_number() OVER (ORDER BY hash(n, k)) i, n, if(k < n_bad, 'bad', 'fine') outcome
            FROM things, range(6) t(k) WHERE k <= n_bad + hash(n, 'fine') % 3;"""
        script += "".join(f'CREATE TABLE "{name}" AS SELECT {query};' for name, query in self.tables.items())
        return database({}, script + "DROP TABLE temp.things; DROP TABLE temp.resent; DROP TABLE temp.events")


def meaningless(name, salt=""):
    return "".join(chr(0x3B1 + byte % 17) for byte in hashlib.sha256(f"{salt}{name}".encode()).digest()[:7])


def renamed(connection, salt):
    """Gives every table and column a meaningless name. Returns a function that restores the names in a text."""
    names = {}
    for table, column in connection.sql("SELECT table_name, column_name FROM information_schema.columns").fetchall():
        names[meaningless(column, salt)] = column
        connection.execute(f'ALTER TABLE "{table}" RENAME "{column}" TO "{meaningless(column, salt)}"')
    for (table,) in connection.sql("SHOW TABLES").fetchall():
        names[meaningless(table, f"{salt} table")] = table
        connection.execute(f'ALTER TABLE "{table}" RENAME TO "{meaningless(table, f"{salt} table")}"')
    return lambda text: re.sub("[\u03b1-\u03c9]{7}", lambda found: names[found[0]], text)


def comments(selector, team, user, reference="commentable_id"):
    """The users' comments would tell nothing of the teams with the same numbers."""
    return f"""row_number() OVER (ORDER BY hash(i, n)) id, * EXCLUDE (i, n), n {reference} FROM (
        SELECT i, n, outcome, {team} {selector} FROM events UNION ALL
        SELECT i, i % 400 + 1, if(hash(i) % 2 = 0, 'bad', 'fine'), {user} FROM range(1200) t(i))"""


USERS = "n id, (hash(n) % 50)::INT age FROM range(1, 401) t(n)"
ORDERS = f"5000 + i id, n customer_id, {THEN} created_at, outcome"

# The first table holds the examples.
EXPORTS = {
    "parents sent twice": Export(
        {
            "customers": f"{hyphenated('i::TEXT')} _airbyte_raw_id, {LOADED} _airbyte_extracted_at, n id, "
            f"{MADE} created_at, {AS_OF}, gone FROM resent",
            "orders": f"{ORDERS} FROM events",
        },
        "orders.customer_id>customers.id",
        times={"customers": "created_at", "orders": "created_at"},
    ),
    "undated parents sent twice": Export(
        {
            "customers": f"n id, 'plan' || n % 3 plan, gone, {AS_OF}, {LOADED} _fivetran_synced FROM resent",
            "orders": f"{ORDERS} FROM events",
        },
        "orders.customer_id>customers.id",
        times={"customers": "always", "orders": "created_at"},
    ),
    "parents sent twice, with no dates at all": Export(
        {
            "customers": "n id, 'plan' || n % 3 plan, gone FROM resent",
            "orders": "i order_id, n customer_id, outcome FROM events",
        },
        "orders.customer_id>customers.id",
        has_cutoff=False,
    ),
    "a type beside the reference": Export(
        {
            "teams": "n id, gone FROM things",
            "users": USERS,
            "comments": comments("commentable_type", "'Team'", "'User'"),
        },
        "comments.commentable_id (Team)>teams|comments.commentable_id (User)>users",
        {"teams": "id", "users": "id", "comments": "id"},
        has_cutoff=False,
    ),
    "a table of types": Export(
        {
            "club_team": "n id, gone FROM things",
            "auth_user": USERS,
            "django_content_type": "* FROM (VALUES (7, 'auth', 'user'), (9, 'club', 'team')) t(id, app_label, model)",
            "club_note": comments("content_type_id", 9, 7, "object_id"),
        },
        "club_note.object_id (9)>club_team|club_note.object_id (7)>auth_user",
        {"club_team": "id", "auth_user": "id"},
        has_cutoff=False,
    ),
    "one reference to two tables": Export(
        {
            "Opportunity": f"{crm_id('006', 'n')} Id, {crm_id('001', 'n % 90')} AccountId, {MADE} CreatedDate, "
            f"{AS_OF}, gone FROM things",
            "Account": f"{crm_id('001', 'n')} Id, {MADE} - INTERVAL 2 YEAR CreatedDate FROM range(90) t(n)",
            "Task": f"{crm_id('00T', 'i')} Id, WhatId, outcome, {THEN} CreatedDate FROM ("
            f"SELECT i, {crm_id('006', 'n')} WhatId, outcome FROM events UNION ALL "
            f"SELECT -i, {crm_id('001', 'i % 90')}, 'bad' FROM range(1, 300) t(i) UNION ALL "
            f"SELECT -i, {crm_id('500', 'i')}, 'bad' FROM range(300, 400) t(i))",
        },
        "Opportunity.AccountId>Account|Task.WhatId>Account|Task.WhatId>Opportunity",
        dict.fromkeys(["Opportunity", "Account", "Task"], "Id"),
        dict.fromkeys(["Opportunity", "Account", "Task"], "CreatedDate"),
    ),
    "numbers within a shop": Export(
        {
            "customers": f"n % 80 + 1 customer_id, {AS_OF}, gone, 'shop' || (n - 1) // 80 source_relation FROM things",
            "orders": "row_number() OVER (PARTITION BY (n - 1) // 80 ORDER BY i) order_id, n % 80 + 1 customer_id, "
            f"{THEN} ordered_at, outcome, 'shop' || (n - 1) // 80 source_relation FROM events",
        },
        "orders.source_relation+customer_id>customers",
        {"customers": "source_relation+customer_id", "orders": "source_relation+order_id"},
        {"orders": "ordered_at"},
    ),
    "UUIDs in two spellings": Export(
        {
            "users": f"md5(n::TEXT) id, {AS_OF}, gone FROM things",
            "log": f"'{{' || upper({hyphenated('n::TEXT')}) || '}}' user_id, {THEN} created_at, outcome FROM events",
        },
        "log.user_id (no hyphens)>users.id (no hyphens)",
        {"users": "id"},
        {"log": "created_at"},
    ),
    "numbers with and without leading zeros": Export(
        {
            "KNA1": f"lpad((7000 + 3 * n)::TEXT, 10, '0') KUNNR, {AS_OF}, gone FROM things",
            "calls": f"(7000 + 3 * n)::TEXT KUNNR, {THEN} created_at, outcome FROM events",
        },
        "calls.KUNNR (no leading zeros)>KNA1.KUNNR (no leading zeros)",
        {"KNA1": "KUNNR"},
        {"calls": "created_at"},
    ),
    "no table of customers": Export(
        {
            "ラベル": f"'K' || 1000 + n 顧客コード, {AS_OF}, gone FROM things, range(1) t(k) UNION ALL "
            "SELECT 'K' || 1000 + n, TIMESTAMP '2023-12-15', gone FROM things",
            "取引": f"i 取引番号, 'K' || 1000 + n 顧客コード, {THEN} 取引日, outcome FROM events",
        },
        "ラベル.顧客コード>顧客コード|取引.顧客コード>顧客コード",
        {"取引": "取引番号"},
        {"取引": "取引日"},
    ),
    "no table of customers, who have numbers": Export(
        {
            "Kuendigungen": f"7 * n Kundennummer, {AS_OF}, gone FROM things UNION ALL "
            "SELECT 7 * n, TIMESTAMP '2023-12-15', gone FROM things",
            "Vorgaenge": f"7 * n Kundennummer, {THEN} Zeitpunkt, outcome FROM events",
        },
        "Kuendigungen.Kundennummer>kundennummer|Vorgaenge.Kundennummer>kundennummer",
        times={"Vorgaenge": "Zeitpunkt"},
    ),
    "an ERP's short names": Export(
        {
            "KNA1": f"100 MANDT, lpad(n::TEXT, 10, '0') KUNNR, {ymd(MADE)}::INT ERDAT, {AS_OF}, gone FROM things",
            "VBAK": f"100 MANDT, lpad((4000000 + i)::TEXT, 10, '0') VBELN, "
            f"if(i % 3 = 0, {ymd(f'{THEN} + INTERVAL 3 DAY')}::INT, 0) AEDAT, {ymd(THEN)}::INT ERDAT, outcome, "
            "lpad(n::TEXT, 10, '0') KUNNR FROM events",
        },
        "VBAK.KUNNR>KNA1",
        {"KNA1": "KUNNR", "VBAK": "VBELN"},
        {"KNA1": "ERDAT", "VBAK": "ERDAT"},
    ),
    "an ERP behind a loader, with dates as text": Export(
        {
            "KNA1": f"{hyphenated('n::TEXT')} _airbyte_raw_id, '100' MANDT, 100000 + n KUNNR, {ymd(MADE)} ERDAT, "
            f"{AS_OF}, gone FROM things",
            "VBAK": f"'100' MANDT, 4000000 + i VBELN, "
            f"if(i % 99 = 0 AND outcome = 'fine', '00000000', {ymd(THEN)}) ERDAT, "
            "outcome, 100000 + n KUNNR, TIMESTAMP '2023-12-02' + to_seconds(i) _airbyte_extracted_at FROM events",
        },
        "VBAK.KUNNR>KNA1",
        {"KNA1": "KUNNR", "VBAK": "VBELN"},
        {"KNA1": "ERDAT", "VBAK": "ERDAT"},
    ),
    "orders that were imported": Export(
        {
            "res_partner": f"n id, {AS_OF}, gone FROM things",
            "sale_order": f"i id, n partner_id, {THEN} date_order, outcome, "
            "greatest(date_order + INTERVAL 2 MINUTE, TIMESTAMP '2023-07-01' + to_seconds(i)) create_date FROM events",
        },
        "sale_order.partner_id>res_partner",
        {"res_partner": "id", "sale_order": "id"},
        {"sale_order": "date_order"},
    ),
}
