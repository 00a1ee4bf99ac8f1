"""Compiling a kernel is announced, and no time limit counts it."""

import numba

from sqlrel import budget, compilation, progress


def test_compiling_is_announced_and_stops_the_clock_once(monkeypatch):
    now, stages = [0.0], []
    for module in (budget, compilation):
        monkeypatch.setattr(module, "monotonic", lambda: now[0])
    monkeypatch.setattr(budget, "_uncounted_seconds", 0.0)

    def slow_part():
        pass

    @numba.extending.overload(slow_part)
    def take_a_minute():
        now[0] = 60.0
        return lambda: 1

    with (
        progress.listening(lambda stage, *_: stages.append(stage)),
        compilation.watching_compilation(),
        compilation.watching_compilation(),
        budget.spending(budget.Budget(seconds=10)),
    ):
        assert numba.njit(lambda: slow_part())() == 1
        now[0] += 2
        assert budget.time_used() == 0.2
    assert stages == ["Compiling kernels, once after installing"]


def test_with_no_listener_a_wait_is_one_warning(caplog):
    for _ in range(2):
        progress.announce("A long wait")
    assert [(each.levelname, each.message) for each in caplog.records] == [("WARNING", "A long wait")]
