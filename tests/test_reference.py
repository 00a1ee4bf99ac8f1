"""docs/api.md and docs/cli.md list the whole public surface, and nothing else."""

import ast
import inspect
import re

import pytest
from sklearn.base import BaseEstimator

import sqlrel
from tests.estimators.support import fitted
from tests.pages import COMMANDS, FLAG, flags_of, prose, sections, spans, tables
from tests.ranking.store import fitted as fitted_ranker

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

API, CLI = sections("docs/api.md"), sections("docs/cli.md")
KINDS, OPTIONS = tables(API["estimators"])
ESTIMATORS = {kind: [getattr(sqlrel, name) for name in spans(names)] for kind, names, _ in KINDS[1:]}


def public(value):
    return {name for name in dir(value) if not name.startswith("_")}


def plain_signature(function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters])).replace("'", '"')


def test_the_public_names_are_the_documented_ones():
    estimators = {each.__name__ for kind in ESTIMATORS.values() for each in kind}
    # A function is introduced by its signature at the start of a line.
    functions = dict(re.findall(r"^`(\w+)(\(.*?\))`", prose("docs/api.md"), flags=re.MULTILINE))
    errors = set(re.findall(r"`(Sqlrel\w+)`", prose("docs/api.md")))
    assert estimators | set(functions) | errors == set(sqlrel.__all__) == public(sqlrel)
    assert functions == {name: plain_signature(getattr(sqlrel, name)) for name in functions}


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_options_and_their_defaults(kind):
    column = OPTIONS[0].index(kind)
    documented = {row[0].strip("`"): ast.literal_eval(row[column].strip("`")) for row in OPTIONS[1:] if row[column]}
    real = {name: default for each in ESTIMATORS[kind] for name, default in each(None).get_params().items()}
    assert real == {"task": None, **documented}


def test_the_members_of_fitted_estimators(shop_task):
    names = ("BoostedTreesClassifier", "ForestClassifier", "RuleBoostClassifier", "FeatureLearner")
    models = [fitted(shop_task, name) for name in names]
    models.append(models[1].summarize(*shop_task.examples()))
    models.append(fitted_ranker()[1])
    members = {name: getattr(model, name) for model in models for name in public(model) - set(model.get_params())}
    kinds = [each for kind in ESTIMATORS.values() for each in kind]
    classes = {name for each in kinds for name in public(each) - each._internal - set(each(None).get_params())}
    inherited = re.compile(r"set_\w+_request|set_output|fit_transform")
    real = {name for name in (set(members) | classes) - public(BaseEstimator) if not inherited.fullmatch(name)}

    [table] = tables(API["a-fitted-estimator"])
    documented = dict(re.fullmatch(r"(\w+)(.*)", span).groups() for row in table[1:] for span in spans(row[0]))
    assert documented == {name: plain_signature(members[name]) if callable(members[name]) else "" for name in real}


def test_the_members_of_a_task_and_a_database(shop_task):
    for name, value in (("task", shop_task), ("db", shop_task.db)):
        assert set(re.findall(rf"`{name}\.(\w+)", prose("docs/api.md"))) == public(value)
    assert f"`task.examples{plain_signature(shop_task.examples)}`" in API["task"]


def test_every_command_with_its_arguments_and_options():
    def listed(anchor):
        return {flag for table in tables(CLI[anchor]) for row in table for flag in FLAG.findall(row[0])}

    [overview] = tables(CLI["the-command-line"])
    documented = {}
    for usage, _, shared in overview[1:]:
        name, *arguments = spans(usage)[0].split()
        anchors = re.findall(r"\(#(.*?)\)", usage + shared)
        documented[name] = arguments, {"--json"}.union(*map(listed, anchors))
    placeholders = {"source": "SOURCE", "model_file": "MODEL"}
    assert documented == {
        name: ([placeholders[each.name] for each in command.params if each.opts[0][0] != "-"], flags_of(name))
        for name, command in COMMANDS.items()
    }
