-- Synthetic. The tables that model-v3-findings.json reads. The SQL runs on DuckDB.
CREATE TABLE label (member_id INTEGER PRIMARY KEY, as_of TIMESTAMP, "left" BOOLEAN);
CREATE TABLE fact (member_id INTEGER REFERENCES label, t TIMESTAMP);

INSERT INTO label SELECT i, TIMESTAMP '2024-06-01', i % 3 = 0 FROM range(12) t(i);
INSERT INTO fact SELECT i % 12, TIMESTAMP '2024-01-01' + to_days(i * 3) FROM range(40) t(i);
