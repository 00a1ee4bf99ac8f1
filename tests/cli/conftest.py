import json
from dataclasses import dataclass

import pytest

from sqlrel.cli.main import main
from tests.estimators.support import run_sql

# A person leaves after more than two calls. Each is seen on three days, and `part` and `fold` give ready-made splits.
SQL = """
CREATE TABLE person (id INT PRIMARY KEY, part TEXT, fold INT, left_us BOOL, bill DOUBLE, kind TEXT);
CREATE TABLE call (person INT REFERENCES person, day DATE);
CREATE TABLE visit (person INT REFERENCES person, day DATE, left_us BOOL, PRIMARY KEY (person, day));
INSERT INTO person SELECT i, ['train', 'train', 'train', 'test', 'val'][i % 5 + 1], i // 12, i % 4 > 2,
    i % 4 * 10 + i / 36, ['=a', 'b', 'c', 'c'][i % 4 + 1] FROM range(36) t(i);
INSERT INTO call SELECT id, DATE '2024-01-01' FROM person, range(4) t(i) WHERE i < id % 4;
INSERT INTO visit SELECT id, DATE '2024-02-01' + i::INT, left_us FROM person, range(3) t(i);
"""
SCHEMA = """
[task]
table = "person"
target = "left_us"
cutoff = false
[tables.person]
time = false
ignore = ["left_us", "bill", "kind"]
[tables.call]
time = "day"
[tables.visit]
ignore = ["left_us"]
"""


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.fixture(scope="session")
def calls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calls")
    run_sql(folder / "calls.duckdb", SQL)
    (folder / "calls.toml").write_text(SCHEMA)
    return folder


@pytest.fixture
def run(calls, tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds calls.duckdb and calls.toml."""
    for source in calls.iterdir():
        (tmp_path / source.name).write_bytes(source.read_bytes())
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        with pytest.raises(SystemExit) as ended:
            main([*line.split(), *more])
        return Result(ended.value.code, *capsys.readouterr())

    return run
