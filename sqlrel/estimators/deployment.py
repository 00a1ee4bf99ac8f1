"""A fitted estimator's SQL."""

from dataclasses import replace

from sqlrel.errors import check_choice
from sqlrel.estimators.task import Task
from sqlrel.models.model import Model
from sqlrel.schema.tables import Table
from sqlrel.sql.dialect import DUCKDB
from sqlrel.sql.export import export_query
from sqlrel.sql.scored_rows import Cutoff


class Deployable:
    task: Task

    def _fitted(self) -> Model:
        raise NotImplementedError

    def to_sql(
        self, dialect: str = "duckdb", what: str = "predictions", table: str | None = None, cutoff: Cutoff | None = None
    ) -> str:
        """One SELECT of predictions or features, for each row of the example table or of `table`.

        `cutoff` scores another moment: a column, a constant or "now".
        """
        check_choice("dialect", dialect, ("duckdb",))
        check_choice("what", what, ("predictions", "features"))
        return DUCKDB.text(export_query(self._fitted(), DUCKDB, what, self._scored_table(table), cutoff), pretty=True)

    def _scored_table(self, name: str | None) -> Table:
        """With no database at hand, another table is taken to have the example table's columns."""
        examples = self._fitted().problem.examples
        if name is None:
            return examples
        if self.task is not None:
            self.task.db._include([name])
            if name.casefold() in map(str.casefold, self.task.db.schema.table_names):
                return self.task.db.schema.table(name)
        namespace, _, _ = name.rpartition(".")
        return replace(examples, name=name, namespace=namespace or None)
