CREATE TABLE customer (id INT PRIMARY KEY, as_of DATE, gone BOOLEAN);
CREATE TABLE orders (
    order_id INT, customer_id INT REFERENCES customer (id), updated_at DATE, total INT, shipped DATE,
    days_to_ship INT GENERATED ALWAYS AS (shipped - updated_at));
INSERT INTO customer VALUES (1, '2023-03-01', false), (2, '2023-03-01', true);
INSERT INTO orders VALUES
    (1, 1, '2023-01-01', 10, NULL), (1, 1, '2023-01-05', 12, '2023-01-08'), (1, 1, '2023-04-01', 0, '2023-01-08'),
    (2, 1, '2023-02-20', 30, '2023-03-10'), (3, 2, '2023-02-01', 7, '2023-02-03'), (4, 2, '2023-03-01', 9, NULL);
