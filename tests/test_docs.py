"""The code in the README and in docs/ runs, and their links lead somewhere.

The tutorial runs as written. The other pages run on a small synthetic bank and shop, with small defaults. Code that
needs a server, Spark or public data is only checked for its names and options.
"""

import ast
import inspect
import logging
import os
import re
import shutil
import tomllib
from pathlib import Path

import pytest
import sqlglot

import sqlrel
from examples.shop import generate_raw_shop, write_shop
from sqlrel.cli.main import main
from sqlrel.estimators import ESTIMATORS
from sqlrel.schema.file import read_schema_file
from sqlrel.task.database import Database
from tests.estimators.support import run_sql
from tests.pages import COMMANDS, FLAG, PAGES, ROOT, blocks, commands, flags_of, prose, sections, spans

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

TUTORIAL = "docs/tutorial.md"
NEEDS_MORE = re.compile(r"\(connection, |://|\bspark[,.)]|python -m (loaders|benchmarks)")
# With 1,000 loans, a held-out score takes one fit instead of five.
BANK = """
CREATE TABLE account (account_id INT PRIMARY KEY);
CREATE TABLE trans (trans_id INT PRIMARY KEY, account_id INT REFERENCES account, date DATE);
CREATE TABLE loan (loan_id INT PRIMARY KEY, account_id INT REFERENCES account, date DATE, status TEXT);
INSERT INTO account FROM range(1000);
INSERT INTO trans SELECT 4 * account_id + i, account_id, '2024-01-01'
    FROM account, range(4) t(i) WHERE i < account_id % 4;
INSERT INTO loan SELECT 5300 + account_id, account_id, '2024-02-01', 'AABD'[account_id % 4 + 1] FROM account;
CREATE TABLE application AS SELECT loan_id, account_id FROM loan;
"""
BANK_SCHEMA = """
[task]
table = "loan"
target = "status IN ('B','D')"
cutoff = "date"
"""
SMALL = {"max_depth": 1, "n_estimators": 3, "n_features": 4, "n_rounds": 2, "backend": "auto", "effort": "quick"}
RECEIVERS = {"sqlrel": sqlrel, "db": Database, "task": sqlrel.Task, "model": sqlrel.BoostedTreesClassifier}


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bank")
    (folder / "bank").mkdir()
    copies = (f"COPY {name} TO '{folder}/bank/{name}.parquet'" for name in ("account", "trans", "loan"))
    run_sql(folder / "bank.duckdb", BANK, *copies)
    (folder / "bank.toml").write_text(BANK_SCHEMA)
    shop, _ = write_shop(folder, generate_raw_shop(n_customers=200))
    run_sql(shop, f"COPY (SELECT customer_id, bought_on FROM purchase) TO '{folder}/events.csv'")
    task = sqlrel.Task(sqlrel.connect(folder / "bank.duckdb", folder / "bank.toml"))
    model = sqlrel.BoostedTreesClassifier(task, max_depth=1, n_estimators=3, random_state=0)
    model.fit(*task.examples()).save(folder / "model.json")
    return folder


@pytest.fixture
def run_page(tmp_path, monkeypatch, capsys):
    """Runs a page's blocks in order, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging, "basicConfig", lambda **_: None)

    def run_command(words, shown):
        if words[0] == "cd":
            os.chdir(words[1])
        elif words[0] == "sqlrel":
            capsys.readouterr()
            with pytest.raises(SystemExit) as ended:
                main(words[1:])
            printed = capsys.readouterr()
            assert ended.value.code == 0, f"{words}: {printed.err}"
            assert not unprinted(shown, printed.out + printed.err), printed.out

    def run(page, names):
        for language, code in blocks(page):
            if language == "python" and not NEEDS_MORE.search(code):
                exec(compile(code, page, "exec"), names)
            elif language == "console" and "python -m" not in code:
                for command in commands(code):
                    if not NEEDS_MORE.search(" ".join(command.words)):
                        run_command(*command)

    level = logging.getLogger("sqlrel").level
    yield run
    logging.getLogger("sqlrel").setLevel(level)


def unprinted(shown, printed):
    """The lines shown that were not printed. Numbers are not compared, as any change to a learner moves them."""

    def shape(line):
        return re.sub(r"[-+]?\d[\d,.]*", "0", " ".join(line.split()))

    real = {"...", *map(shape, printed.splitlines())}
    return [line for line in shown if line and shape(line) not in real]


def test_the_tutorial_runs_as_written_and_prints_what_it_shows(run_page):
    run_page(TUTORIAL, {})
    [(_, query)], [(_, excerpt)] = blocks(TUTORIAL, "sql"), blocks(TUTORIAL, "toml")
    assert len(run_sql("shop.duckdb", query)) == 5
    assert set(excerpt.splitlines()) <= set(Path("shop.toml").read_text().splitlines())


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page != TUTORIAL and blocks(page, "python") + blocks(page, "console")]
)
def test_the_code_runs(page, run_page, bank, tmp_path, monkeypatch):
    shutil.copytree(bank, tmp_path, dirs_exist_ok=True)
    for kind in ESTIMATORS.values():
        for option in SMALL.keys() & (kind.__init__.__kwdefaults__ or {}).keys():
            monkeypatch.setitem(kind.__init__.__kwdefaults__, option, SMALL[option])
    model = sqlrel.load("model.json", db := sqlrel.connect("bank.duckdb"))
    X, y = model.task.examples()
    # The README and the API's page start from nothing, and the others go on from there.
    given = {"sqlrel": sqlrel, "db": db, "task": model.task, "X": X, "y": y, "model": model}
    run_page(page, {} if page in ("README.md", "docs/api.md") else given)


@pytest.mark.parametrize("page", PAGES)
def test_python_calls_name_what_exists(page):
    for node in (node for _, code in blocks(page, "python") for node in ast.walk(ast.parse(code))):
        match node:
            case ast.Call(ast.Attribute(ast.Name(receiver), name), arguments, keywords) if receiver in RECEIVERS:
                itself = [] if receiver == "sqlrel" else [receiver]
                signature = inspect.signature(getattr(RECEIVERS[receiver], name))
                signature.bind(*itself, *arguments, **{each.arg: each for each in keywords})


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_options_exist(page):
    lines = [command.words for _, code in blocks(page, "console") for command in commands(code)]
    for words in lines + [span.split() for span in spans(prose(page))]:
        flags = set(FLAG.findall(" ".join(words))) - {"--help", "--version"}
        match words:
            case ["sqlrel", name, *_] if name.islower() and name[0] != "-":
                assert flags <= flags_of(name), words
            case ["make", *targets]:
                assert all(f"\n{target}:" in (ROOT / "Makefile").read_text() for target in targets), words
            case ["python", "-m", module, *_] if "." in module:
                script = ROOT / f"{module.replace('.', '/')}.py"
                source = "".join(each.read_text() for each in script.parent.glob("*.py"))
                assert script.exists() and all(f'"{flag}"' in source for flag in flags), words
            case ["pip", "install", what]:
                extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
                assert set(re.findall(r"\w+", what.partition("[")[2])) <= set(extras), words
            case [first, *_] if first in COMMANDS:
                assert flags <= flags_of(first), words


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml") + blocks(page, "sql")])
def test_schema_files_and_sql_parse(page, tmp_path):
    for _, code in blocks(page, "toml"):
        (tmp_path / "schema.toml").write_text(code)
        read_schema_file(tmp_path / "schema.toml")
    for _, code in blocks(page, "sql"):
        assert sqlglot.parse(code, "duckdb")


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        assert not anchor or anchor in sections(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert set(re.findall(r"\((docs/.*?)\)", sections("README.md")["documentation"])) == set(PAGES[1:])
