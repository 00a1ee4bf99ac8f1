from functools import cache

import pytest

import sqlrel
from sqlrel.language.terms import Aggregate, Calendar, Field, Ratio, walk
from tests.estimators.support import offered, small, warnings_given
from tests.steering.bank import SCHEMA, bank_task, learn, make_bank

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


@cache
def free_model():
    return learn(bank_task())


def terms_of(features):
    return [term for feature in features for term in walk(feature)]


@pytest.mark.parametrize("form", ["feature", "english", "column"])
def test_a_learned_feature_goes_by_any_of_its_names(form):
    best = (model := free_model()).features_[0]
    name = {"feature": best, "english": str(best), "column": model.get_feature_names_out()[0]}[form]
    again = learn(model.task, exclude=[name])
    assert again.features_ and best not in terms_of(again.features_)
    assert "unmet_name" not in [each.kind for each in again.findings_]


@pytest.mark.parametrize(
    ("name", "is_one"),
    [
        ("calendar", lambda term: isinstance(term, Calendar)),
        ("ratios", lambda term: isinstance(term, Ratio)),
        ("avg", lambda term: isinstance(term, Aggregate) and term.function == "avg"),
        ("peers", lambda term: isinstance(term, Aggregate) and term.path[0].is_match),
        ("payment.amount", lambda term: term == Field("amount")),
    ],
)
def test_a_kind_or_a_column_is_not_even_offered(name, is_one):
    X, y = (task := free_model().task).examples()
    assert any(map(is_one, terms_of(_all_offered())))
    assert not any(map(is_one, terms_of(offered(task, X, y, exclude=[name]))))


@cache
def _all_offered():
    return offered(task := free_model().task, *task.examples())


@pytest.mark.parametrize("kind", ["ForestClassifier", "RuleBoostClassifier"])
def test_the_other_learners_heed_it(kind):
    X, y = (task := free_model().task).examples()
    read = [Field("rate") in terms_of(small(kind, task, exclude=e).fit(X, y).features_) for e in (None, "rate")]
    assert read == [True, False]


@pytest.mark.parametrize(
    ("exclude", "message"),
    [
        (["calender"], "did you mean 'calendar'"),
        (["payment.amout"], "did you mean 'payment.amount'"),
        ([3], "list of names"),
    ],
)
def test_a_wrong_name_is_refused(exclude, message):
    with pytest.raises(sqlrel.SqlrelError, match=message):
        learn(free_model().task, exclude=exclude)


def test_a_name_that_the_search_never_meets_is_warned_of():
    with warnings_given() as texts:
        learn(free_model().task, exclude=["number of purple payments"])
    assert any("'number of purple payments', but the search met no such feature" in each for each in texts)


def test_the_schema_gives_the_defaults_and_the_model_file_keeps_them(tmp_path):
    asked = {
        "features": {"dear": "rate > 5"},
        "exclude": ["calendar"],
        "monotone": {"rate": 1, "dear": 1},
        "effort": "quick",
    }
    task = sqlrel.Task(sqlrel.connect(make_bank(), SCHEMA | {"task": SCHEMA["task"] | asked}))
    learn(task, exclude=["ratios"]).save(tmp_path / "model.json")
    loaded = sqlrel.load(tmp_path / "model.json")
    assert (loaded.exclude, loaded.monotone, loaded.effort) == (["ratios"], asked["monotone"], "quick")
    assert "dear" in loaded.get_feature_names_out()


def test_ignore_and_skip_are_the_schemas_and_leave_the_database_alone():
    db, tables = sqlrel.connect(make_bank(), SCHEMA), SCHEMA["tables"]
    said = tables | {"payment": {"skip": True}, "loan": tables["loan"] | {"ignore": ("rate",)}}
    task = sqlrel.Task(db, ignore=["loan.rate"], skip="payment")
    assert task.problem == sqlrel.Task(sqlrel.connect(make_bank(), SCHEMA | {"tables": said})).problem
    assert "payment" not in task.problem.schema.table_names
    assert sqlrel.Task(db).problem == free_model().task.problem


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore": ["payment.amout"]}, "did you mean 'amount'"),
        ({"skip": ["paymnt"]}, "did you mean 'payment'"),
        ({"skip": ["loan"]}, "leave out the examples"),
    ],
)
def test_what_cannot_be_left_out_is_named(options, message):
    with pytest.raises(sqlrel.SqlrelError, match=message):
        bank_task(**options)


def test_a_fault_in_a_dict_is_named_as_in_a_file():
    with pytest.raises(sqlrel.SqlrelError, match=r"the schema: tables.loan has no option 'keys'; did you mean 'key'"):
        sqlrel.connect(make_bank(), {"tables": {"loan": {"keys": "id"}}})
