CREATE TABLE visit_202401 (visitor_id TEXT, device STRUCT(category TEXT), props JSON);
CREATE TABLE visit_202402 (visitor_id TEXT, device STRUCT(category TEXT), props JSON, seconds INT);
INSERT INTO visit_202401 VALUES
    ('a', {'category': 'mobile'}, '{"pages": [{"depth": 2}, {"depth": 3}]}'),
    ('b', {'category': 'desktop'}, '{"pages": []}');
INSERT INTO visit_202402 VALUES
    ('a', {'category': 'desktop'}, '{"pages": [{"depth": 10}]}', 40),
    ('b', NULL, '{"pages": [{"depth": 1}]}', 15);
