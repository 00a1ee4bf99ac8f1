"""A model learned from SQLite or a server repeats there what was done to the values when they were copied."""

import pytest

import sqlrel
from sqlrel.language import refinement
from sqlrel.language.paths import is_category
from sqlrel.language.terms import Attribute, Condition, Step, Test, over
from tests.deployment.agreement import assert_views_agree
from tests.deployment.club import estimator_of
from tests.servers import MYSQL_IN_FULL

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

UUIDS = [f"'00000000-0000-0000-0000-00000000000{letter}'" for letter in "abc"]
KEYS = {
    "sqlite": {
        "INTEGER": ["1", "2", "3"],
        "BLOB": ["x'0a'", "x'0b'", "x'ff'"],
        "TEXT COLLATE NOCASE": ["'A'", "'a'", "'b'"],
    },
    "postgres": {
        "uuid": UUIDS,
        "bytea": [r"'\x0a'", r"'\x0b'", r"'\xff'"],
        "char(4)": ["'A'", "'a'", "'b'"],
        "numeric(30, 0)": [str(10**25 + i) for i in range(3)],
    },
    "mariadb": {
        "uuid": UUIDS,
        "binary(1)": ["x'0a'", "x'0b'", "x'ff'"],
        "varchar(4) CHARACTER SET latin1": ["'E'", "'e'", "'é'"],
    },
}
# Per column its type and values. The first is the row's time.
COLUMNS = {
    "sqlite": [
        ("DATETIME", ["1704067200", "1704153600.5", "'2024-01-03T10:00:00+02:00'", "''"]),
        ("DATE", ["'2023-01-01'", "'2023-01-02 00:00:00'", "'n/a'"]),
        ("INTEGER", ["10", "''", "'7'", "3", "NULL"]),
        ("REAL", ["0.1", "9e999", "'NA'"]),
        ("BOOLEAN", ["'true'", "0", "'N'", "1", "''"]),
        ("STRING", ["'a'", "7", "'A'"]),
    ],
    "postgres": [
        ("timestamptz", ["'2024-01-01 10:00+02'", "'-infinity'", "'2024-01-03 00:00:00.000001Z'", "NULL"]),
        ("date", ["'2023-01-01'", "'0044-03-15 BC'", "'infinity'"]),
        ("real", ["0.1", "'NaN'", "1234567.9"]),
        ("money", ["1.25", "NULL", "3"]),
        ("numeric(5, 0)", ["'NaN'", "4", "5"]),
        ("char(3)", ["'a'", "'A'", "'a '", "'b'", "NULL"]),
    ],
    "mariadb": [
        ("timestamp(6) NULL", ["'2024-01-01 10:00'", "'0000-00-00'", "'2024-01-03 00:00:00.000001'", "NULL"]),
        ("date", ["'2023-01-01'", "'2023-00-10'", "'0000-00-00'"]),
        ("float", ["0.1", "NULL", "1234567.9"]),
        ("bit(1)", ["1", "0", "NULL"]),
        ("year", ["1999", "2024", "NULL"]),
        ("enum('b', 'a')", ["'a'", "'b'", "NULL"]),
    ],
}
# Oracle's MySQL has no UUID type.
KEYS["mysql"] = {key_type: keys for key_type, keys in KEYS["mariadb"].items() if key_type != "uuid"}
COLUMNS["mysql"] = COLUMNS["mariadb"]
CASES = [
    pytest.param(name, key_type, marks=MYSQL_IN_FULL.marks if name == "mysql" else ())
    for name in KEYS
    for key_type in KEYS[name]
]
SCHEMA = """
[tables.parent]
key = "id"
time = false
[tables.child]
time = "c0"
links = [{ columns = "ref", to = "parent" }]
"""


@pytest.mark.parametrize(("name", "key_type"), CASES)
def test_cleaning_is_repeated(name, key_type, new_database, tmp_path):
    engine, keys, columns = new_database(name), KEYS[name][key_type], COLUMNS[name]
    declared = ", ".join(f"c{i} {kind}" for i, (kind, _) in enumerate(columns))
    rows = [[keys[i // 7], *(values[i % len(values)] for _, values in columns)] for i in range(21)]
    run = (lambda sql: engine.server.run("SET sql_mode = ''", sql)) if name == "mysql" else engine.query  # zero dates
    for statement in (
        f"CREATE TABLE parent (id {key_type}, asked date)",
        f"CREATE TABLE child (ref {key_type}, {declared})",
        "INSERT INTO parent VALUES " + ", ".join(f"({key}, '2024-01-0{i + 3}')" for i, key in enumerate(keys)),
        "INSERT INTO child VALUES " + ", ".join(f"({', '.join(row)})" for row in rows),
    ):
        run(statement)
    (tmp_path / "schema.toml").write_text(SCHEMA)
    task = sqlrel.Task(sqlrel.connect(engine.place, tmp_path / "schema.toml"), "parent", cutoff="asked")
    path, features = (Step(task.db.schema.links[0], up=False),), []
    for value in refinement.row_values(task.problem, path, 0):
        features.append(over(path).where(Condition(0, Test(value, "missing"))))
        if is_category(task.problem, "child", value):
            features += [over(path).where(Condition(0, Test(value, "=", word))) for word in ("a", "7", "true")]
        else:
            features += [over(path, function, Attribute(0, value)) for function in ("sum", "latest")]
    model = estimator_of(task, features)
    assert model.transform(task.all_rows()).to_numpy().any()
    model.create_views(verify=True)
    if "text" not in key_type.lower() and "char" not in key_type:  # there the stored keys sort as the copied ones do
        assert_views_agree(engine, model)
