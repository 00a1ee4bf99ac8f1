import sys

import duckdb
import pytest

import sqlrel
from sqlrel.cli.main import main
from tests.steering.bank import LARGE, make_bank

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


@pytest.fixture
def learn(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bank").mkdir()
    for name, frame in make_bank().items():
        duckdb.from_df(frame).write_parquet(f"bank/{name}.parquet")

    def run(*options):
        asked = ["--table", "loan", "--target", "defaults", "--cutoff", "granted", "--ignore", "loss"]
        with pytest.raises(SystemExit) as ended:
            sys.exit(main(["learn", "bank", *asked, *options]))
        return ended.value.code, " ".join("".join(capsys.readouterr()).split())

    return run


def test_learn_takes_every_option_and_says_what_the_search_added(learn, tmp_path):
    steering = ["--feature", f"large={LARGE}", "--exclude", "calendar", "--monotone", "large=1", "--effort", "quick"]
    code, said = learn(*steering, "--out", "model.json", "--report", "report.html")
    assert not code and "the same loss" not in said, said
    model = sqlrel.load("model.json")
    assert (model.exclude, model.monotone, model.effort) == (["calendar"], {"large": 1}, "quick")
    assert "large" in model.get_feature_names_out() and len(model.features_) <= 20
    before, after = (float(said.split(each)[1][:5]) for each in ("took roc_auc from ", "your features alone, to "))
    assert 0.6 < before < after - 0.05 and "The model is better than they are." in said
    assert "Own features alone" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--feature", "large"], "--feature takes NAME=SQL"),
        (["--monotone", "rate=up"], "monotone for 'rate' must be 1 (rises) or -1 (falls), not 'up'"),
        (["--effort", "hard"], "effort cannot be 'hard'"),
        (["--effort", "quick", "--learner", "forest"], "--effort is for boosting"),
        (["--exclude", "learned"], "the task has none"),
    ],
)
def test_a_wrong_option_is_named(learn, options, message):
    code, said = learn(*options)
    assert code and message in said
