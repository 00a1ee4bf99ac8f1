"""How models and databases show in a notebook. Showing one runs no query."""

from sqlrel.discovery.decisions import Discovery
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
    guessed = {(found.table, found.topic, found.columns) for found in discovery.decisions if found.guessed}
    schema = discovery.schema
    return _render("database.html", schema=schema, tables=schema.tables[:_N_TABLES], guessed=guessed)


def _render(name: str, **shown: object) -> str:
    return templates(__package__).get_template(name).render(shown)
