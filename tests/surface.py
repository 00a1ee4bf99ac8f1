"""Lists the public surface of whichever sqlrel is importable, as one fact a line.

`samples/surface-0.1.0.txt` is what `python tests/surface.py` printed with that release installed.
"""

import inspect
import re
import tempfile
import warnings
from pathlib import Path

import duckdb
from typer.main import get_command

import sqlrel
from sqlrel.cli.app import app

SAMPLES = Path(__file__).parent / "samples"
_OF_SCIKIT_LEARN = re.compile(r"set_\w+_request|set_output|fit_transform|score|[gs]et_params|get_metadata_routing")
_SECTIONS = {
    "top": "{}",
    "task": "[task]\n{}",
    "table": "[tables.t]\n{}",
    "link": "[tables.t]\nlinks = [{{ {} }}]",
    "late": "[tables.t]\nlate.c = {{ {} }}",
}


def surface():
    with warnings.catch_warnings(action="ignore", category=sqlrel.SqlrelWarning):
        return sorted({*_names(), *_returned_objects(), *_commands(), *_schema_file_keys()})


def _names():
    yield f"sqlrel.__version__ is a {type(sqlrel.__version__).__name__}"
    for name in sqlrel.__all__:
        value = getattr(sqlrel, name)
        yield f"sqlrel.{name}"
        if not inspect.isclass(value) or not issubclass(value, Exception):
            yield from _parameters(name, value)
        for base in getattr(value, "__mro__", ())[1:-1]:
            if base.__module__ in ("builtins", "sklearn.base"):
                yield f"{name} is a {base.__name__}"


def _parameters(name, function):
    """The order of keyword-only parameters is no promise. A new required one changes the first line."""
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    yield f"{name}() requires ({', '.join(each.name for each in parameters if each.default is each.empty)})"
    for position, each in enumerate(parameters):
        place = "" if each.kind is each.KEYWORD_ONLY else f" at {position}"
        default = "" if each.default is each.empty else f"={each.default!r}"
        yield f"{name}({each.name}{default}) {each.kind.description}{place}"


def _members(name, value):
    for member in dir(value):
        if member in ("__len__", "__iter__", "__getitem__", "_repr_html_", "_repr_mimebundle_"):
            yield f"{name}.{member}"
        elif not member.startswith("_"):
            yield f"{name}.{member}"
            if inspect.ismethod(found := getattr(value, member)) and not _OF_SCIKIT_LEARN.fullmatch(member):
                yield from _parameters(f"{name}.{member}", found)


def _returned_objects():
    """Each is named by how a user gets it, as its class is free to move or to change its name."""
    connection = duckdb.connect()
    connection.execute((SAMPLES / "database-v1.sql").read_text())
    db = sqlrel.connect(connection)
    task = sqlrel.Task(db, "customer", "tier", "as_of")
    models = {
        name: sqlrel.load(SAMPLES / f"model-v1-{name}.json", db)
        for kind in ("boosting", "forest", "summary")
        for name in (f"{kind}-classifier", f"{kind}-regressor")
    } | {name: sqlrel.load(SAMPLES / f"model-v1-{name}.json", db) for name in ("rules", "features")}
    explanations = models["boosting-classifier"].explain(connection.sql("FROM customer LIMIT 2").df())
    explanation, summary_rule = explanations[0], models["summary-classifier"].rules_[0]
    objects = {
        **{type(model).__name__: model for model in models.values()},
        "task": task,
        "db": db,
        "explanations": explanations,
        "explanation": explanation,
        "reason": explanation.reasons[0],
        "evidence": explanation.evidence(explanation.reasons[0]),
        "vote": models["rules"].rules_[0],
        "summary_rule": summary_rule,
        "mined_rule": sqlrel.mine_rules(task, max_depth=1, max_conditions=0)[0],
        "db.schema": db.schema,
        "db.schema.link": db.schema.links[0],
        "db.schema.table": db.schema.tables[0],
        "db.schema.table.column": db.schema.tables[0].columns[0],
        "vote.test": models["rules"].rules_[0].test,
        "summary_rule.condition": summary_rule.conditions[0],
    }
    for name, value in objects.items():
        yield from _members(name, value)
    for feature in sqlrel.load(SAMPLES / "model-v1-terms.json").features_:
        yield from _members(f"feature.{type(feature).__name__}", feature)


def _commands():
    root = get_command(app)
    for name, command in {"": root, **root.commands}.items():
        prefix = f"$ sqlrel {name}".strip()
        yield f"{prefix} requires ({', '.join(each.opts[0] for each in command.params if each.required)})"
        for position, each in enumerate(each for each in command.params if each.param_type_name == "argument"):
            yield f"{prefix} {each.name.upper()} at {position}"
        for each in (each for each in command.params if each.param_type_name == "option"):
            takes = "nothing" if each.is_flag else "a value" + ", repeatedly" * each.multiple
            for flag in (*each.opts, *each.secondary_opts):
                yield f"{prefix} {flag} takes {takes}, by default {each.default!r}"


def _schema_file_keys():
    """Those of the frozen schema file's words that each section knows: it may refuse the value, but not the key."""
    words = set(re.findall(r"(\w+) =", (SAMPLES / "schema-v1.toml").read_text()))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "schema.toml")
        for section, template in _SECTIONS.items():
            for word in words | {"task", "tables"}:
                file.write_text(template.format(f"{word} = -1"))
                try:
                    sqlrel.connect({}, file)
                except sqlrel.SqlrelError as error:
                    if re.search(rf"\b{word} must be| needs ", str(error)):
                        yield f"schema file: {section} has {word}"


if __name__ == "__main__":
    print(*surface(), sep="\n")
