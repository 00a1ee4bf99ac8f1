-- The synthetic database that the frozen model files were learned from.
CREATE TABLE shop (id INTEGER PRIMARY KEY, region TEXT);
CREATE TABLE customer (
    id INTEGER PRIMARY KEY, shop_id INTEGER REFERENCES shop (id), budget INTEGER, as_of DATE, spend DOUBLE, tier TEXT
);
CREATE TABLE purchase (
    id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customer (id), created_at TIMESTAMP, kind TEXT, amount DOUBLE
);
CREATE TABLE item (id INTEGER PRIMARY KEY, purchase_id INTEGER REFERENCES purchase (id), quantity INTEGER);

INSERT INTO shop SELECT i, ['north', 'south', 'east'][i % 3 + 1] FROM range(6) t(i);
INSERT INTO customer
SELECT i, i * 5 % 6, i * 37 % 90, DATE '2024-06-01' + (i * 11 % 40)::INTEGER, i * i % 53, ['a', 'b', 'c'][i * i % 7 % 3 + 1]
FROM range(90) t(i);
INSERT INTO purchase
SELECT i, i * i % 997 % 90, TIMESTAMP '2024-01-01' + to_hours(i * 613 % 4800), ['web', 'till', NULL][i % 7 % 3 + 1], i * 71 % 401 / 4
FROM range(900) t(i);
INSERT INTO item SELECT i, i * i % 1009 % 900, i % 5 FROM range(1500) t(i);
