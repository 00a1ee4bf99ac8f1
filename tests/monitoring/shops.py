"""Synthetic shops that go on trading after a model has been learned."""

import json
from dataclasses import replace

import duckdb
import numpy as np
import pytest

import sqlrel
from examples.shop import RAW_SCHEMA, SCHEMA, generate_raw_shop, generate_shop
from sqlrel.cli.main import main
from sqlrel.estimators.budgeted import opened
from sqlrel.models.model import Ensemble, Model
from sqlrel.monitoring.recording import record_training
from sqlrel.task.frames import input_columns
from sqlrel.task.inputs import read_x
from tests.estimators.support import small

TRAINED = "2023-08-29"  # the raw shop's ninth period starts
CHECKED_UNTIL = "2024-03-31"  # the prepared shop's third round of checkups has ended

quietly = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


class Shop:
    """`earlier` is the SQL that takes it back to the day of the training."""

    def __init__(self, folder, tables, schema, earlier):
        self.tables, self.earlier = tables, earlier
        self.schema, self.file = folder / "shop.toml", folder / "model.json"
        self.schema.write_text(schema)

    def connect(self, *changes):
        connection = duckdb.connect(config={"threads": 1})
        for name, rows in self.tables.items():
            connection.from_arrow(rows).create(name)
        for change in changes:
            connection.execute(change)
        return sqlrel.connect(connection, self.schema)

    def learn(self, name="BoostedTreesClassifier", options=None, changes=(), **task):
        task = sqlrel.Task(self.connect(*changes, *self.earlier), **task)
        small(name, task, **options or {}).fit(*task.examples()).save(self.file)
        return self

    def record(self, features_of, *changes):
        """Saves a model of given features, so that what it reads does not hang on a search."""
        task = sqlrel.Task(self.connect(*changes, *self.earlier))
        features, (X, _) = tuple(features_of(task.problem)), task.examples()
        ensemble = Ensemble(features, (1 / len(features),) * len(features))
        with opened(task, read_x(X, input_columns(task.problem))) as examples:
            training = record_training("2024-01-01", examples, np.zeros((len(X), 1)), (), ensemble, ())
        estimator = sqlrel.FeatureLearner(task)
        estimator.adopt(Model("FeatureLearner", task.problem, ensemble, training=training))
        estimator.save(self.file)
        return self

    def model(self, *changes, **fields):
        estimator = sqlrel.load(self.file, self.connect(*changes))
        estimator._model = replace(estimator._model, **fields)
        return estimator

    def monitor(self, *changes, **options):
        return sqlrel.monitor(self.model(*changes), **options)


def raw_shop(folder, seed=0, n_customers=300):
    earlier = [f"DELETE FROM purchase WHERE bought_on >= '{TRAINED}'"]
    earlier += [f"DELETE FROM ticket WHERE opened_on >= '{TRAINED}'"]
    return Shop(folder, generate_raw_shop(n_customers, seed=seed), RAW_SCHEMA, earlier)


def prepared_shop(folder, seed=0, n_customers=200):
    tables = generate_shop(n_customers, n_cutoffs=6, seed=seed)
    return Shop(folder, tables, SCHEMA, [f"DELETE FROM checkup WHERE as_of >= '{CHECKED_UNTIL}'"])


def finding(checkup, kind):
    [found] = [each for each in checkup.findings if each.kind == kind]
    return found


def kinds(checkup):
    return [each.kind for each in checkup.findings]


def command(capsys, *words):
    """The exit status, and what was printed: as data with --json, and after an error its message."""
    capsys.readouterr()
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, words)))
    status, (out, err) = ended.value.code, capsys.readouterr()
    return status, err if status == 2 else json.loads(out) if "--json" in words else out
