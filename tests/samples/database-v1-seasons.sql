-- Synthetic. Time is a number, and values are stored in ways that a copy must clean. The SQL runs on SQLite.
CREATE TABLE player (id INTEGER PRIMARY KEY, season INTEGER, signed DATETIME, captain BOOLEAN, rating REAL);
CREATE TABLE game (id INTEGER PRIMARY KEY, player_id INTEGER REFERENCES player (id), season INTEGER, points NUMERIC);

WITH RECURSIVE t(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM t WHERE i < 19)
INSERT INTO player SELECT i, 2015 + i % 7, 1400000000 + i * 9000000, CASE WHEN i % 3 THEN 'N' ELSE 'Y' END, i % 6 FROM t;
WITH RECURSIVE t(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM t WHERE i < 199)
INSERT INTO game SELECT i, i * i % 211 % 20, 2010 + i % 13, CASE WHEN i % 9 THEN i * 7 % 31 ELSE 'n/a' END FROM t;
