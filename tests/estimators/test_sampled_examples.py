import pytest

import sqlrel


def test_a_sample_is_seeded_and_drawn_from_the_labelled_rows(make_db):
    rows = "CREATE TABLE t AS SELECT range AS id, nullif(range % 3, 0) AS y FROM range(900) ORDER BY id {}"
    task, backwards = (sqlrel.Task(make_db(rows.format(order))[1], "t", "y") for order in ("ASC", "DESC"))
    X, y = task.examples(sample=100)
    assert len(X) == 100
    assert list(y) == list(X["id"] % 3)
    assert X["id"].is_monotonic_increasing
    assert 350 < X["id"].mean() < 550
    assert X.equals(backwards.examples(sample=100)[0])
    assert X["id"].isin(task.examples(sample=100, random_state=1)[0]["id"]).sum() < 40
    assert task.examples(sample=10**12)[0].equals(task.examples()[0])
    with pytest.raises(sqlrel.SqlrelError, match="sample"):
        task.examples(sample=0.5)
