"""How models and databases show in a notebook. Showing one runs no query."""

from collections.abc import Callable
from typing import Any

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


class ModelDisplay:
    """Goes before scikit-learn's `BaseEstimator`, which still draws unfitted models and heeds `display="text"`."""

    _model: Model

    @property
    def _repr_html_(self) -> Callable[[], str]:
        diagram = super()._repr_html_  # type: ignore[misc]
        return (lambda: model_html(self._model)) if hasattr(self, "_model") else diagram

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": repr(self), **({"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {})}


class DatabaseDisplay:
    _discovery: Discovery

    def _repr_html_(self) -> str:
        return database_html(self._discovery)
