-- Synthetic, with Spanish names that share a prefix and a suffix. The SQL runs on DuckDB.
CREATE TABLE erp_cliente_tbl (id INTEGER PRIMARY KEY, fecha DATE, ciudad TEXT, nota TEXT, visitas INTEGER);
CREATE TABLE erp_pedido_tbl (
    id INTEGER PRIMARY KEY, cliente_id INTEGER REFERENCES erp_cliente_tbl, creado DATE, enviado DATE,
    cantidad INTEGER, precio DOUBLE, talla TEXT
);

INSERT INTO erp_cliente_tbl
SELECT i, DATE '2024-06-01', 'c' || i % 5, ['Muy bueno, gracias', 'malo|caro', 'bueno pero caro', NULL][i % 4 + 1], i % 6
FROM range(60) t(i);
INSERT INTO erp_pedido_tbl
SELECT c * 10 + i, c, DATE '2024-01-05' + (i * i * 7 + c)::INTEGER, DATE '2024-01-06' + (i * i * 8 + c)::INTEGER,
    1 + (c + i) % 4, 2.5 + (c * 7 + i * 3) % 11, ['38', 'XL', '41.5'][(c + i) % 3 + 1]
FROM range(60) a(c), range(6) b(i) WHERE i <= c % 6;
