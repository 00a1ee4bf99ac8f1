"""How `--time-limit` is shared among a command's fits. The clock is the test's own."""

import pytest

import sqlrel
from sqlrel.cli import timing
from sqlrel.estimators.base import Estimator

OPTIONS = "calls.duckdb --schema calls.toml --set max_depth=1 --set n_estimators=2 --folds 2 --json"


@pytest.fixture
def limits(monkeypatch):
    """The limit that each fit gets, where every fit takes 400 seconds."""
    given, fit = [], Estimator._fit
    monkeypatch.setattr(timing, "clock", lambda: 400 * len(given))
    monkeypatch.setattr(Estimator, "_fit", lambda self, *rest: given.append(self.time_limit) or fit(self, *rest))
    return given


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("learn --time-limit 1000", [325, 325, 160]),
        ("learn --time-limit 1000 --no-score", [1000]),
        ("learn --time-limit 1000 --split part", [650, 480]),
        ("learn --time-limit 4000 --split part", [2600, 2880]),
        ("learn --set time_limit=900 --split part", [900, 900]),
        ("learn --learner forest --time-limit 1000", [500, 240, 240]),
        ("learn --learner forest --time-limit 1000 --split part", [500, 480]),
        ("learn --learner forest --time-limit 4000 --split part", [2000, 2000]),
        ("evaluate --time-limit 1000", [400, 400]),
        ("learn", [None, None, None]),
    ],
)
@pytest.mark.sampled
def test_the_fits_share_the_time(run, limits, command, expected):
    options = OPTIONS.replace("--folds 2", "") if "--split" in command else OPTIONS
    assert not [text for text in run(f"{command} {options}").json["warnings"] if "limit" in text]
    assert limits == pytest.approx(expected)


def test_with_no_time_there_is_still_a_model_and_a_score(run, monkeypatch):
    monkeypatch.setattr(timing, "_LEAST_SECONDS", 1e-9)
    found = run(f"learn {OPTIONS} --time-limit 1e-9 --out model.json").json
    held_out, fit = (text for text in found["warnings"] if "limit" in text and not text.startswith("Left out"))
    assert fit.startswith("--time-limit cut the fit short") and "score may be too low" in held_out
    assert len(found["held_out"]["per_split"]) == 2 and len(sqlrel.load("model.json").classes_) == 2
    assert [each.evidence for each in sqlrel.load("model.json").findings_ if each.kind == "time_limit"] == [fit]


def test_the_model_file_remembers_the_time_that_its_search_was_given(run, limits):
    assert run(f"learn {OPTIONS} --time-limit 1000 --out model.json").code == 0
    assert sqlrel.load("model.json").time_limit == limits[0] != limits[-1]


@pytest.mark.parametrize(
    ("options", "message"), [("0", "above 0"), ("nan", "above 0"), ("5 --set time_limit=1", "not both")]
)
def test_a_bad_limit(run, options, message):
    result = run(f"evaluate {OPTIONS} --time-limit {options}")
    assert result.code == 2 and message in result.err
