-- Synthetic. Clients of shops, with their orders, and several outcomes that follow from those. The SQL runs on DuckDB.
CREATE TEMP MACRO draw(i, salt, n) AS ((i + salt) * (i + 7 * salt) * 7919 + i * salt * 104729) % 1000003 % n;

CREATE TABLE shop (id INTEGER PRIMARY KEY, region TEXT);
CREATE TABLE product (id INTEGER PRIMARY KEY, title TEXT);
CREATE TABLE client (
    id INTEGER PRIMARY KEY, shop_id INTEGER REFERENCES shop, joined DATE, as_of DATE, trade TEXT, note TEXT, tags TEXT,
    credit INTEGER, debt INTEGER, gone BOOLEAN, tier TEXT, sector TEXT, spend DOUBLE
);
CREATE TABLE purchase (
    id INTEGER PRIMARY KEY, client_id INTEGER REFERENCES client, bought TIMESTAMP, shipped TIMESTAMP, channel TEXT,
    fee DOUBLE, size TEXT
);
CREATE TABLE line (
    id INTEGER PRIMARY KEY, purchase_id INTEGER REFERENCES purchase, product_id INTEGER REFERENCES product,
    quantity INTEGER, price DOUBLE
);

CREATE TEMP TABLE sale AS
SELECT i, draw(i, 1, 480) client, TIMESTAMP '2023-01-01' + to_hours(draw(i, 2, 14000)) bought, draw(i, 3, 90) / 4 fee
FROM range(3000) t(i);
CREATE TEMP TABLE person AS
SELECT i, draw(i, 4, 20) shop, draw(i, 5, 18) trade, draw(i, 6, 9) mood, DATE '2024-05-01' + draw(i, 7, 60)::INTEGER as_of,
    (SELECT coalesce(sum(fee), 0) FROM sale WHERE client = t.i AND bought BETWEEN as_of - 180 AND as_of) fees
FROM range(500) t(i);

INSERT INTO shop SELECT i, ['north', 'south', 'east'][i % 3 + 1] FROM range(20) t(i);
INSERT INTO product SELECT i, ['red', 'blue', 'green'][i % 3 + 1] || ' item' || i // 3 FROM range(24) t(i);
INSERT INTO client
SELECT i, shop, DATE '2022-12-01' - draw(i, 8, 500)::INTEGER, as_of, if(i % 23 = 5, NULL, 't' || trade),
    if(i % 17 = 3, NULL, 'Said' || draw(i, 9, 30) || ', ' || ['Rude', 'slow', 'dear', 'kind', 'quick', 'fair', 'fine',
        'calm', 'near'][mood + 1] || '; said' || draw(i, 10, 30) || '.'),
    ['a', 'b', 'c'][draw(i, 11, 3) + 1] || '|' || ['x', 'y', 'z'][draw(i, 12, 3) + 1],
    draw(i, 13, 40), draw(i, 14, 25),
    (mood < 3)::INTEGER * 3 + trade * 7 % 5 + draw(i, 15, 3) - fees / 20 > 3,
    ['low', 'mid', 'top'][(trade + (draw(i, 16, 8) = 0)::INTEGER) % 3 + 1],
    's' || (shop * 5 + trade // 17) % 14,
    greatest(fees + shop * 7 % 11 * 4 + draw(i, 18, 10) - 25, 0)
FROM person;
INSERT INTO purchase
SELECT i, client, bought, if(i % 11 = 0, NULL, bought + to_hours(draw(i, 19, 200))), ['web', 'till', NULL][draw(i, 20, 3) + 1],
    fee, if(i % 5 = 0, 'XL', (30 + draw(i, 21, 16))::TEXT)
FROM sale;
INSERT INTO line SELECT i, draw(i, 22, 3000), draw(i, 23, 24), 1 + draw(i, 24, 4), draw(i, 25, 60) / 4 FROM range(4500) t(i);

DROP TABLE sale;
DROP TABLE person;
