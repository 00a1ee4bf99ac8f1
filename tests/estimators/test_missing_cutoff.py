import warnings

import pytest

import sqlrel
from tests.learners import planted


def test_dated_tables_without_a_cutoff_draw_a_warning_unless_that_is_meant():
    db = planted.windowed_sum(n=50).task.db
    with pytest.warns(sqlrel.SqlrelWarning, match=r"dated tables \(payment\.created_at\) but no cutoff"):
        sqlrel.Task(db, "account", "label")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for cutoff in (False, "as_of"):
            assert sqlrel.Task(db, "account", "label", cutoff).cutoff == (cutoff or None)
