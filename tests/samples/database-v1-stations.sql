-- Synthetic. Two stations share so many trips and readings that their paths are hubs. The SQL runs on DuckDB.
CREATE SCHEMA city;
CREATE TABLE city.zone (id INTEGER, fare DOUBLE);
CREATE TABLE station (id INTEGER PRIMARY KEY, zone_id INTEGER, opened DATE);
CREATE TABLE track (a INTEGER, b INTEGER, km DOUBLE);
CREATE TABLE reading (id INTEGER, station_id INTEGER, taken TIMESTAMPTZ, rain DOUBLE, sky TEXT, icy BOOLEAN);
CREATE TABLE trip (
    id INTEGER PRIMARY KEY, station_id INTEGER, started TIMESTAMP, ended TIMESTAMP, due DATE,
    riders INTEGER, kind TEXT, tip DOUBLE, minutes DOUBLE, photo BLOB
);
CREATE TABLE stop (id INTEGER PRIMARY KEY, trip_id INTEGER, made TIMESTAMP, wait DOUBLE, cause TEXT);
CREATE VIEW long_stop AS SELECT id, trip_id, wait * 60 AS seconds FROM stop WHERE wait > 3;

INSERT INTO city.zone VALUES (0, 1.5), (1, 2.25);
INSERT INTO station SELECT i, i % 2, DATE '2019-03-01' + (i * 200)::INTEGER FROM range(4) t(i);
INSERT INTO track VALUES (0, 1, 2.5), (2, 0, 4), (1, 3, 7.25), (3, 0, 1);
INSERT INTO reading
SELECT nullif(i, 7), i % 2, TIMESTAMPTZ '2024-01-01 00:00:00+00' + to_minutes(i * 41), nullif(i * i % 101 % 13, 3) / 4,
    ['clear', 'cloud', NULL][i * i % 11 % 3 + 1], i % 5 = 0
FROM range(5000) t(i);
INSERT INTO trip
SELECT i, i * i % 7 % 2, started, started + to_hours(i % 50), started::DATE + (i % 4)::INTEGER, i % 5 + 1,
    ['day', 'night', NULL][i % 11 % 3 + 1], nullif(i * 13 % 17, 0) / 2, NULL, NULL
FROM (SELECT i, TIMESTAMP '2024-01-01' + to_hours(i * 1613 % 3300) AS started FROM range(4000) t(i));
UPDATE trip SET minutes = riders + (
    SELECT coalesce(sum(rain), 0) FROM reading
    WHERE station_id = trip.station_id AND epoch(started) - epoch(taken) BETWEEN 0 AND 86400
);
INSERT INTO stop
SELECT i, trip.id, started - to_hours(i * 7 % 90 - 9), i * i % 23 / 4, ['light', 'queue', 'rider'][i * i % 13 % 3 + 1]
FROM range(240) t(i) JOIN trip ON trip.id = i * i % 241 % 40;
