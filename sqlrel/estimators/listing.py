"""The methods that list a table's rows with their scores."""

import pandas as pd
import pyarrow as pa

from sqlrel.estimators.fitted import Fitted
from sqlrel.explain.asking import list_rows
from sqlrel.export import score_file
from sqlrel.export.scored_rows import Cutoff
from sqlrel.files import PathLike
from sqlrel.models.model import Label
from sqlrel.task.frames import to_pandas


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
        return to_pandas(pa.concat_tables(list_rows(self.scorer(), table, cutoff, top, reasons, label)))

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
        return score_file.write_scores(list_rows(self.scorer(), table, cutoff, top, reasons, label), file)
