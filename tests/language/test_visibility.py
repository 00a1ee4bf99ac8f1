"""What rows and values wait for, and what an owner's examples can share."""

from sqlrel.language.terms import Age, Attribute, Calendar, Field, Holds, Own, Step, Test, over
from sqlrel.language.visibility import visibility_of
from tests.language.test_matches import GRADE, KIND, TO_SHOP, TO_VISIT, ZONE, match, world_of

PROBLEM = world_of().problem


def spelled(waits):
    return [(wait.place.table, wait.column, wait.delay) for wait in waits]


def test_a_row_waits_for_its_time_or_its_parents_and_for_late_values_that_it_is_found_by():
    assert spelled(visibility_of(PROBLEM, (match("note"),)).waits) == [("visit", "at", 0)]
    assert spelled(visibility_of(PROBLEM, (match("visit", (GRADE, KIND)),)).waits) == [
        ("visit", "at", 0),
        ("visit", "at", 2),
    ]


def test_a_value_waits_only_for_what_its_row_does_not():
    seen = visibility_of(PROBLEM, (match("visit", (KIND, KIND)),))
    assert [spelled(seen.awaited(Attribute(0, each))) for each in (KIND, GRADE)] == [[], [("visit", "at", 2)]]


def test_examples_share_an_owner_unless_its_rows_can_stop_being_seen():
    by_kind, by_version = (visibility_of(PROBLEM, (match("visit", (each, each)),)) for each in (KIND, ZONE))
    assert by_kind.is_common and not by_version.is_common
    assert [(each.place.table, each.other.arrival) for each in by_kind.exclusions] == [("visit", None)]


def test_what_a_shared_history_can_hold():
    seen = visibility_of(PROBLEM, (match("visit", (KIND, KIND)),))
    held = [GRADE, Age("at"), over((Step(TO_VISIT, False),)), Holds(Test(Field("x"), ">", Own(Field("x"))))]
    apart = [ZONE, Calendar("value"), Holds(Test(GRADE, "=", "a")), over((Step(TO_SHOP, True), Step(TO_SHOP, False)))]
    assert [seen.can_hold(Attribute(0, each)) for each in (*held, *apart)] == [True] * 4 + [False] * 4
