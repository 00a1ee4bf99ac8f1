"""The methods that list a table's rows with their scores."""

from sqlrel.estimators.fitted import Fitted
from sqlrel.export import score_file
from sqlrel.export.scored_rows import Cutoff
from sqlrel.files import PathLike


class Listing(Fitted):
    def write_predictions(self, path: PathLike, table: str | None = None, cutoff: Cutoff | None = None) -> int:
        """Streams the rows of `to_sql` into a .csv or .parquet file, in bounded memory, and returns their number."""
        file = score_file.checked_format(path)
        return score_file.write_scores(score_file.scored_batches(self._scorer(), table, cutoff), file)
