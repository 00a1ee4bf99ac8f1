-- Synthetic: readers borrow books, mostly from one shelf. The SQL runs on DuckDB.
CREATE TABLE reader (id INTEGER PRIMARY KEY, town TEXT);
CREATE TABLE book (id INTEGER PRIMARY KEY, shelf TEXT, pages INTEGER, added DATE);
CREATE TABLE loan (reader_id INTEGER REFERENCES reader, book_id INTEGER REFERENCES book, lent DATE);
CREATE TABLE wish (reader_id INTEGER REFERENCES reader, book_id INTEGER REFERENCES book, made DATE);

INSERT INTO reader SELECT i, 't' || i % 3 FROM range(40) t(i);
INSERT INTO book SELECT i, 's' || i % 5, 100 + i * 37 % 200, DATE '2023-11-01' + i::INTEGER FROM range(50) t(i);
INSERT INTO loan
SELECT r, (r + 5 * ((r * 7 + i * i + i) % 11) + (i % 4 = 3)::INTEGER) % 50, DATE '2024-01-01' + ((r * 3 + i * 13) % 120)::INTEGER
FROM range(40) a(r), range(9) b(i);
INSERT INTO wish SELECT reader_id, book_id, lent - 10 FROM loan WHERE (reader_id + book_id) % 3 = 0;
