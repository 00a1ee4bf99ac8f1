"""The benchmark of interfaces keeps up with the commands."""

from benchmarks.fleet import Fleet
from benchmarks.interfaces import CALLS
from tests.estimators.support import run_sql
from tests.pages import COMMANDS, flags_of


def test_every_command_is_timed_with_options_that_it_has():
    lines = [words[2:] for words in CALLS.values() if words[0] == "-m" and words[2] != "--help"]
    assert {name for name, *_ in lines} == set(COMMANDS)
    assert all({word for word in words if word.startswith("--")} <= flags_of(name) for name, *words in lines)


def test_the_fleet_has_the_size_that_is_asked_for_and_only_gains_examples_later(tmp_path):
    fleet, now, later = Fleet(machines=20, columns=4, tables=3, classes=5), tmp_path / "a.db", tmp_path / "b.db"
    fleet.write(now)
    fleet.write(later, is_later=True)
    assert run_sql(now, "FROM log_2").shape == (600, 6) and run_sql(now, "FROM service").state.nunique() == 5
    assert run_sql(now, "FROM service").equals(run_sql(later, "FROM service WHERE due_on < '2024-01-01'"))
    assert len(run_sql(later, "FROM service")) == 120
