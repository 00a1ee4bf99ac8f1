"""Compiling a kernel is announced, no time limit counts it, and a second core helps."""

import ast
import subprocess
import sys
from unittest.mock import Mock

import numba
import pytest

import sqlrel
from sqlrel import budget, compilation, progress
from sqlrel.estimators.budgeted import budgeted
from tests.estimators.support import open_task

TREE_KERNELS = """
import sys, numba
modules = [module for name, module in sys.modules.items() if name.startswith("sqlrel.trees.")]
kernels = {each for module in modules for each in vars(module).values() if numba.extending.is_jitted(each)}
signatures = {each.__name__: set(map(str, each.signatures)) for each in kernels}
"""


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


@pytest.mark.parametrize(("threads", "learns", "n_helpers"), [(2, True, 1), (1, True, 0), (2, False, 0)])
def test_a_fit_with_a_second_thread_has_one_helper_while_it_compiles(
    small_shop, monkeypatch, threads, learns, n_helpers
):
    task, start = open_task(*small_shop, threads=threads), Mock()
    monkeypatch.setattr(subprocess, "Popen", start)
    with budgeted(task, None, learns):
        assert not start.called
        assert numba.njit(lambda: 1)() + numba.njit(lambda: 2)() == 3
        assert (start.call_count, start().kill.call_count) == (n_helpers, 0)
    assert start().kill.call_count == start().wait.call_count == n_helpers


@pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")
def test_the_helper_compiles_every_kernel_of_the_trees_as_a_fit_calls_it(shop_task):
    program = f"import runpy; runpy.run_module({compilation._WARM_UP[-1]!r}, run_name='__main__')"
    ended = subprocess.run([sys.executable, "-c", f"{program}{TREE_KERNELS}print(signatures)"], capture_output=True)
    assert not ended.stderr
    sqlrel.BoostedTreesClassifier(shop_task, max_depth=1, n_estimators=3).fit(*shop_task.examples())
    exec(TREE_KERNELS, in_fit := {})
    warmed = ast.literal_eval(ended.stdout.decode())
    assert len(warmed) > 5
    assert all(warmed[name] and warmed[name] <= used for name, used in in_fit["signatures"].items())


def test_a_cached_kernel_runs_without_the_compiler_being_readied():
    program = (
        "import sys, numpy; from sqlrel.compute.rows import sort_by_group\n"
        "print(sort_by_group(numpy.array([1, 0]), 2)[0], 'numba.np.linalg' in sys.modules)"
    )
    runs = [subprocess.run([sys.executable, "-c", program], capture_output=True, text=True) for _ in range(2)]
    assert runs[1].stdout == "[1 0] False\n"
