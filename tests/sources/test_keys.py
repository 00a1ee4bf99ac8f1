"""A key of whole numbers is checked in runs of bits, which must find just the real repeats."""

import pytest

import sqlrel
from tests.estimators.support import warnings_given

SCHEMA = '[tables.visit]\nkey = "id"'


@pytest.mark.parametrize(
    ("type", "lowest", "highest"),
    [
        ("TINYINT", -128, 127),
        ("BIGINT", -(2**63), 2**63 - 1),
        ("UBIGINT", 0, 2**64 - 1),
        ("HUGEINT", -(2**100), 2**100),
        ("DECIMAL(20, 0)", -(10**19), 10**19),
    ],
)
def test_only_a_number_that_repeats_spoils_a_key(make_db, type, lowest, highest):
    ids = sorted({lowest, lowest + 1, *range(max(lowest, -70), 70), highest - 1, highest})

    def repeats(ids):
        rows = ", ".join(f"('{each}'::{type}, {each % 2})" for each in ids)
        _, db = make_db(f"CREATE TABLE visit AS FROM (VALUES {rows}) AS t(id, paid)", SCHEMA)
        with warnings_given() as texts:
            sqlrel.Task(db, "visit", "paid")
        return [text for text in texts if "repeats" in text]

    assert not repeats(ids)
    for again in (lowest, 30, highest):
        [said] = repeats([*ids, again])
        assert f"id = {again} occurs more than once" in said
