"""A fitted estimator's SQL and views."""

import re
from dataclasses import replace
from typing import Any

from sqlrel.engines import spark
from sqlrel.errors import SqlrelError
from sqlrel.export.model_query import Scored
from sqlrel.export.queries import all_queries, dialect_named, makes_predictions, one_query
from sqlrel.export.score_table import write_table
from sqlrel.export.scored_rows import Cutoff, names_a_column
from sqlrel.export.targets import dialect_of, open_target
from sqlrel.export.verification import place_of, verify_sql
from sqlrel.export.views import View, create_views, name_views
from sqlrel.models.model import Model
from sqlrel.schema.tables import Table
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.features import Reads
from sqlrel.task.binding import with_checked_keys
from sqlrel.task.task import Task

PREFIX = "sqlrel_"


def _usual_output(model: Model) -> str:
    return "predictions" if makes_predictions(model) else "features"


class Deployable:
    task: Task
    _reads: Reads

    def _fitted(self) -> Model:
        raise NotImplementedError

    def to_sql(
        self, dialect: str = "duckdb", what: str = "predictions", table: str | None = None, cutoff: Cutoff | None = None
    ) -> str:
        """One SELECT of predictions or features, for each row of the example table or of `table`.

        `cutoff` scores another moment: a column, a constant or "now".
        """
        return one_query(self._fitted(), dialect_named(dialect), what, self._scored(table, cutoff)).text

    def to_entity_sql(
        self, dialect: str = "duckdb", what: str | None = None, table: str | None = None, cutoff: Cutoff | None = None
    ) -> str:
        """As `to_sql`, for one entity. The query takes its key as parameters, and aggregates only its rows."""
        model, scored = self._fitted(), replace(self._scored(table, cutoff), by_key=True)
        return one_query(model, dialect_named(dialect), _usual_output(model) if what is None else what, scored).text

    def create_views(
        self,
        target: Any = None,
        *,
        prefix: str = PREFIX,
        schema: str | None = None,
        table: str | None = None,
        cutoff: Cutoff | None = None,
        verify: bool = False,
    ) -> list[str]:
        """Creates the features and predictions views, or replaces those that sqlrel made, and returns their names.

        `target` is a database URL, a DuckDB or SQLite file, an open DuckDB connection or a Spark session; by default
        the database that the model is connected to. With `verify`, nothing is created unless the SQL, run there,
        agrees with Python on a sample of rows.
        """
        place = self._connected_place() if target is None else target
        views = self._views(dialect_of(place), prefix, schema, table, cutoff)
        if verify:
            verify_sql(self, place, self._scored(table, cutoff))
        with open_target(place) as opened:
            create_views(opened, views)
        return [str(view) for view in views]

    def write_table(self, name: str, *, table: str | None = None, cutoff: Cutoff | None = None) -> None:
        """Scores on the Spark cluster, and stores there the rows that `to_sql` selects; no row comes to the driver.

        It replaces a table that sqlrel wrote, and nothing else. A FeatureLearner writes its features.
        """
        model, engine = self._fitted(), self.task.db._engine if self.task else None
        if not isinstance(engine, spark.Engine):
            raise SqlrelError(
                "write_table needs a model that is connected to Spark: sqlrel.load(path, sqlrel.connect(spark)). "
                "Elsewhere, use create_views or predict."
            )
        scored = self._scored(table, cutoff)
        model = replace(model, problem=with_checked_keys(model.problem, self._reads, self.task.db))
        write_table(engine, name, one_query(model, dialect_named("spark"), _usual_output(model), scored))

    def _views(
        self, dialect: Dialect, prefix: str, schema: str | None, table: str | None, cutoff: Cutoff | None
    ) -> list[View]:
        return name_views(all_queries(self._fitted(), dialect, self._scored(table, cutoff)), prefix, schema)

    def _connected_place(self) -> object:
        self._fitted()
        if self.task is None or (place := place_of(self.task.db)) is None:
            raise SqlrelError(
                "This model is not connected to a database that can hold views. Name one: create_views(URL or file)."
            )
        return place

    def _scored(self, name: str | None, cutoff: Cutoff | None) -> Scored:
        problem = self._fitted().problem
        if name is None:
            return Scored(problem.examples, cutoff)
        if not isinstance(name, str) or not name:
            raise SqlrelError(f"table must be the name of a table, not {name!r}.")
        if name.casefold() in map(str.casefold, problem.schema.table_names):
            return Scored(problem.schema.table(name), cutoff)
        found = self.task.db._find(name) if self.task else None
        return Scored(found or self._assumed_table(name, cutoff), cutoff)

    def _assumed_table(self, name: str, cutoff: Cutoff | None) -> Table:
        """A table that is not at hand is taken to have the example table's columns, and one that `cutoff` names."""
        problem = self._fitted().problem
        table = replace(problem.examples, name=name, namespace=name.rpartition(".")[0] or None)
        is_name = isinstance(cutoff, str) and cutoff != "now" and re.match(r"[^\W\d]", cutoff)
        if is_name and problem.cutoff and not names_a_column(table, cutoff):
            return replace(table, columns=(*table.columns, replace(table.column(problem.cutoff), name=str(cutoff))))
        return table
