"""How models and databases show in a notebook. Showing one runs no query."""

from sqlrel.discovery.findings import Discovery, Topic
from sqlrel.markup import templates
from sqlrel.models.model import Model

_N_FEATURES = 10
_N_TABLES = 60
_N_CLASSES = 6


def model_html(model: Model) -> str:
    ensemble = model.ensemble
    ranked = sorted(zip(ensemble.importances, ensemble.features, strict=True), key=lambda pair: -pair[0])
    return _render("model.html", model=model, features=ranked[:_N_FEATURES], classes=model.classes[:_N_CLASSES])


def database_html(discovery: Discovery) -> str:
    schema = discovery.schema
    guessed = {(found.table, found.topic, found.columns) for found in discovery.findings if found.guessed}
    tables = [
        {
            "name": table.name,
            "columns": table.column_names,
            "key": (", ".join(table.key), (table.name, Topic.KEY, table.key) in guessed),
            "time": (table.time or "", (table.name, Topic.TIME, (table.time,)) in guessed),
            "links": [
                (f"{', '.join(link.columns)} → {link.to}", (table.name, Topic.LINK, link.columns) in guessed)
                for link in schema.links_from(table.name)
            ],
        }
        for table in schema.tables[:_N_TABLES]
    ]
    return _render("database.html", schema=schema, tables=tables)


def _render(name: str, **shown: object) -> str:
    return templates(__package__).get_template(name).render(shown)
