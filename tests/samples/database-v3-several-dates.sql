-- Synthetic. The tables that model-v3-several-dates.json reads. The SQL runs on DuckDB.
CREATE TABLE buyer (id INTEGER PRIMARY KEY, seen DATE, gone BOOLEAN);
CREATE TABLE parcel (buyer INTEGER REFERENCES buyer, sent DATE, due DATE);

INSERT INTO buyer SELECT i, DATE '2024-06-01' + i::INTEGER, i % 3 = 0 FROM range(12) t(i);
INSERT INTO parcel
SELECT i * i % 31 % 12, DATE '2024-01-01' + (i * 3)::INTEGER, DATE '2024-01-05' + (i * 4)::INTEGER FROM range(60) t(i);
