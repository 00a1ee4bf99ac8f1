-- Synthetic. Members borrow less and less, each at their own pace. The SQL runs on DuckDB.
CREATE TABLE branch (id INTEGER PRIMARY KEY);
CREATE TABLE member (id INTEGER PRIMARY KEY, branch_id INTEGER REFERENCES branch, joined DATE);
CREATE TABLE loan (id INTEGER PRIMARY KEY, member_id INTEGER REFERENCES member, lent TIMESTAMP, days INTEGER);

INSERT INTO branch FROM range(3);
INSERT INTO member SELECT i, i % 3, DATE '2023-10-01' + (i * 5)::INTEGER FROM range(30) t(i);
INSERT INTO loan
SELECT m * 100 + i, m, TIMESTAMP '2024-01-01' + to_hours(i * i * (5 + m * 3) + m * 37), (m % 5) * 4 + i * i % 7
FROM range(30) a(m), range(40) b(i) WHERE i * i * (5 + m * 3) + m * 37 < 366 * 24;
