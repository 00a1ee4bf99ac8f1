"""The methods that turn a fitted model into SQL, and put it in a database."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlrel.estimators.fitted import Fitted
from sqlrel.export.dbt import CUTOFF_VARIABLE, write_dbt
from sqlrel.export.deployment import deploy, write_table
from sqlrel.export.dialects import dialect_named
from sqlrel.export.model_query import Scored
from sqlrel.export.opening import find_scored
from sqlrel.export.queries import all_queries, one_query, usual_output
from sqlrel.export.scored_rows import Cutoff, CutoffParameter
from sqlrel.export.script import script
from sqlrel.export.stored import stored_table
from sqlrel.export.views import View, name_views
from sqlrel.files import PathLike
from sqlrel.sql.dialect import Dialect

_PARAMETER = "?"


class Deploying(Fitted, internal="views"):
    def to_sql(
        self, dialect: str = "duckdb", what: str = "predictions", table: str | None = None, cutoff: Cutoff | None = None
    ) -> str:
        """One SELECT of predictions or features, for each row of the example table or of `table`.

        `cutoff` scores another moment: a column, a constant, "now", or "?" for the query's one parameter.
        """
        cutoff = CutoffParameter() if cutoff == _PARAMETER else cutoff
        return one_query(self.fitted_model(), self._dialect(dialect), what, self._scored(table, cutoff)).text

    def to_entity_sql(
        self, dialect: str = "duckdb", what: str | None = None, table: str | None = None, cutoff: Cutoff | None = None
    ) -> str:
        """As `to_sql`, for one entity. The query takes its key as parameters, and aggregates only its rows."""
        model, scored = self.fitted_model(), replace(self._scored(table, cutoff), by_key=True)
        return one_query(model, self._dialect(dialect), usual_output(model) if what is None else what, scored).text

    def to_script(
        self,
        dialect: str = "duckdb",
        *,
        prefix: str = "sqlrel_",
        schema: str | None = None,
        source_schema: str | None = None,
        table: str | None = None,
        cutoff: Cutoff | None = None,
        store: bool = False,
    ) -> str:
        """The statements that create the views, as `sqlrel export` prints them. The options are `create_views`'s."""
        views = self.views(self._dialect(dialect), prefix, schema, table, cutoff, source_schema)
        return script(views, stored_table(views, prefix) if store else None)

    def write_dbt(
        self,
        folder: PathLike,
        dialect: str = "duckdb",
        *,
        prefix: str = "sqlrel_",
        schema: str | None = None,
        source_schema: str | None = None,
        table: str | None = None,
        cutoff: Cutoff | None = None,
        store: bool = False,
    ) -> list[Path]:
        """Writes the views as models of the dbt project in `folder`, and returns the files.

        With `cutoff="?"`, the cutoff is a variable.
        """
        problem, is_variable = self.fitted_model().problem, cutoff == _PARAMETER
        cutoff = CUTOFF_VARIABLE if is_variable else cutoff
        views = self.views(self._dialect(dialect), prefix, schema, table, cutoff, source_schema)
        variable = problem.examples.column(problem.cutoff or "").type if is_variable else None
        return write_dbt(Path(folder), views, prefix, store, variable).written

    def create_views(
        self,
        target: Any = None,
        *,
        dialect: str | None = None,
        prefix: str = "sqlrel_",
        schema: str | None = None,
        source_schema: str | None = None,
        table: str | None = None,
        cutoff: Cutoff | None = None,
        verify: bool | None = None,
        store: bool = False,
    ) -> list[str]:
        """Creates the features and predictions views, or replaces those that sqlrel made, and returns their names.

        `target` is a database URL, a DuckDB or SQLite file, an open DuckDB connection, a Spark session, or a DB-API or
        ADBC connection to the warehouse that `dialect` names; by default the database that the model is connected to.
        With `verify`, which is the default on BigQuery and Snowflake, nothing is created unless the SQL, run there,
        agrees with Python on a sample of rows. With `store`, the predictions are also kept in the table PREFIXscores,
        which one SQL statement refreshes.
        """
        return deploy(
            self.scorer(),
            target,
            self._scored(table, cutoff),
            prefix=prefix,
            schema=schema,
            verify=verify,
            store=store,
            dialect=dialect,
            home=source_schema,
        ).names

    def _dialect(self, name: str) -> Dialect:
        return dialect_named(name).learned_from(self.fitted_model().problem.schema)

    def views(
        self,
        dialect: Dialect,
        prefix: str,
        schema: str | None,
        table: str | None,
        cutoff: Cutoff | None,
        home: str | None = None,
    ) -> list[View]:
        return name_views(all_queries(self.fitted_model(), dialect, self._scored(table, cutoff)), prefix, schema, home)

    def _scored(self, table: str | None, cutoff: Cutoff | None) -> Scored:
        return find_scored(self.fitted_model().problem, table, cutoff, self.task.db.find if self.task else None)

    def write_table(self, name: str, *, table: str | None = None, cutoff: Cutoff | None = None) -> None:
        """Scores on the Spark cluster, and stores there the rows that `to_sql` selects; no row comes to the driver.

        It replaces a table that sqlrel wrote, and nothing else. A FeatureLearner writes its features.
        """
        write_table(self.scorer(), name, table, cutoff)
