"""The estimate of the time left, and where progress goes."""

import io
import logging
import sys
from itertools import count

import pytest

from sqlrel import progress
from sqlrel.cli import console


def test_the_time_left_follows_the_pace_of_the_stage_alone():
    forecast = progress.TimeLeft()
    assert forecast.seconds_left("Searching", 0, 10, now=100) is None
    assert forecast.seconds_left("Joining", 0, 3, now=101) is None
    assert forecast.seconds_left("Searching", 2, 10, now=104) == 16
    assert forecast.seconds_left("Searching", 10, 10, now=120) is None
    assert forecast.seconds_left("Copying", 500, None, now=121) is None


def test_a_stage_that_recurs_starts_afresh():
    forecast = progress.TimeLeft()
    forecast.seconds_left("Mining", 1, 4, now=0)
    assert forecast.seconds_left("Mining", 3, 4, now=60) == 30
    assert forecast.seconds_left("Mining", 1, 4, now=1000) is None
    assert forecast.seconds_left("Mining", 2, 4, now=1001) == 2


@pytest.mark.parametrize(
    ("state", "text"),
    [
        ((0, None, None), "Copying"),
        ((12_000, None, None), "Copying: 12,000"),
        ((1, 4, 0.2), "Copying: 1 of 4, about 1 s left"),
        ((1, 4, 610), "Copying: 1 of 4, about 10 min left"),
    ],
)
def test_wording(state, text):
    assert progress.describe("Copying", *state) == text


def test_with_no_listener_progress_is_logged_every_few_seconds(caplog, monkeypatch):
    clock = count(step=3)
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(clock))
    with caplog.at_level(logging.INFO, "sqlrel"), progress.within("Split 1 of 2"):
        for done in range(4):
            progress.report("Counting", done, 4)
    stage = "Split 1 of 2: counting"
    assert caplog.messages == [f"{stage}: 0 of 4", f"{stage}: 2 of 4, about 6 s left"]


def test_a_terminal_shows_the_stage_and_the_estimate(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    with console.working():
        for done, now in ((0, 0), (1, 7)):
            with monkeypatch.context() as patch:
                patch.setattr(console.time, "monotonic", lambda now=now: now)
                progress.report("Boosting", done, 3)
    assert "Boosting: 1 of 3, about 14 s left" in terminal.getvalue()
