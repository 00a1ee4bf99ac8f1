"""The methods that list a table's rows with their scores."""

from collections.abc import Generator

import pandas as pd
import pyarrow as pa

from sqlrel.errors import SqlrelError
from sqlrel.estimators.fitted import Fitted
from sqlrel.explain.score_list import listed_batches
from sqlrel.export import score_file
from sqlrel.export.scored_rows import Cutoff
from sqlrel.files import PathLike
from sqlrel.models.model import Label
from sqlrel.task import inputs
from sqlrel.task.frames import to_pandas

_MAX_REASONS = 100


class Listing(Fitted):
    def list_predictions(
        self,
        table: str | None = None,
        cutoff: Cutoff | None = None,
        *,
        top: int | None = None,
        reasons: int = 0,
        label: Label | None = None,
    ) -> pd.DataFrame:
        """The rows of `to_sql`, or the `top` highest scores, best first, with so many columns of `reasons`.

        `label` is the class to rank by and give reasons for: by default the second of two, or else the predicted one.
        """
        return to_pandas(pa.concat_tables(self._listed(table, cutoff, top, reasons, label)))

    def write_predictions(
        self,
        path: PathLike,
        table: str | None = None,
        cutoff: Cutoff | None = None,
        *,
        top: int | None = None,
        reasons: int = 0,
        label: Label | None = None,
    ) -> int:
        """Streams those rows into a .csv or .parquet file, in bounded memory, and returns their number."""
        file = score_file.checked_format(path)
        return score_file.write_scores(self._listed(table, cutoff, top, reasons, label), file)

    def _listed(
        self, table: str | None, cutoff: Cutoff | None, top: int | None, reasons: int, label: Label | None
    ) -> Generator[pa.Table, None, None]:
        inputs.check_whole("top", top, 1, also=(None,))
        inputs.check_whole("reasons", reasons, 0, _MAX_REASONS)
        if label is not None and not (top or reasons):
            raise SqlrelError(
                "The label is the class to rank by, or give reasons for. Ask for top rows or reasons too."
            )
        scorer = self._predictor("rank" if top else "give reasons for") if top or reasons else self._scorer()
        return listed_batches(scorer, table, cutoff, top, reasons, label)
