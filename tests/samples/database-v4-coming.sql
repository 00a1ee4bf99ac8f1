CREATE TABLE store AS SELECT i AS store_id FROM range(2) t(i);
CREATE TABLE sale AS SELECT i % 2 AS store_id, DATE '2024-01-01' + (i // 2)::INT AS sold_on FROM range(120) t(i);
CREATE TABLE holiday AS SELECT DATE '2024-02-01' + i::INT AS day FROM unnest([-1, 2, 6, 7]) t(i);
CREATE TABLE offer AS SELECT i % 2 AS store_id, DATE '2024-01-30' + i::INT AS day, i + 0.5::DOUBLE AS price FROM range(12) t(i);
