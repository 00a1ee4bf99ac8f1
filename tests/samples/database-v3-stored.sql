CREATE SCHEMA log;
CREATE TABLE log.event AS SELECT i id, i % 4 device_id, i % 3 plan_id, 1704067200 + i * 40000 sent,
    1704067200 + i * 50000 ended_ts, CASE WHEN i % 5 = 0 THEN -1 ELSE i % 7 END size FROM range(60) t(i);
CREATE TABLE plan AS SELECT i % 3 plan_id, DATE '2024-01-01' + (i // 3 * 9)::INT since, since + 9 AS until, i price
    FROM range(9) t(i);
