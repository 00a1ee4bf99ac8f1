"""Renders exported dbt models as dbt would, and makes them in an engine that has no adapter here."""

import datetime
import re
from types import SimpleNamespace

import jinja2
import yaml


def rendered(project, name, source, ref, variables=None, is_incremental=False):
    """The model's settings and its SQL. `source` and `ref` put the schema before a table's name and a model's."""
    folder, settings = project / "models" / "sqlrel", {}
    [properties] = folder.glob("*schema.yml")
    listed = yaml.safe_load(properties.read_text())["sources"]
    tables = {(each["name"], table["name"]): table["identifier"] for each in listed for table in each["tables"]}
    sql = jinja2.Template((folder / f"{name}.sql").read_text()).render(
        config=lambda **given: settings.update(given) or "",
        source=lambda *key: source(tables[key]),
        ref=ref,
        this=ref(name),
        var=lambda name, *default: (variables or {}).get(name, *default),
        is_incremental=lambda: is_incremental,
        modules=SimpleNamespace(datetime=datetime),
        run_started_at=datetime.datetime.now(datetime.UTC),
        execute=True,
    )
    return settings, sql.strip()


def build(engine, project, name, variables=None, is_incremental=False):
    """Makes the views that the model reads, and gives its settings and its SQL."""
    place = f"{engine.quoted(engine.name)}." if engine.dialect == "bigquery" else ""

    def ref(model):
        return place + engine.quoted(model)

    for read in dict.fromkeys(
        re.findall(r"ref\('(\w+)'\)", (project / "models" / "sqlrel" / f"{name}.sql").read_text())
    ):
        engine.query(f"CREATE OR REPLACE VIEW {ref(read)} AS {build(engine, project, read, variables)[1]}")
    return rendered(project, name, lambda table: place + table, ref, variables, is_incremental)
