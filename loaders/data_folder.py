"""Turn the published files in FOLDER/raw into the Parquet files and folds that the benchmarks read."""

import argparse
import importlib
import shutil
import tempfile
from pathlib import Path

import duckdb

from loaders.rawfile import LoadError

DATASETS = ("carcinogenesis", "dsstox", "f1", "financial", "mutagenesis", "trains")
FOLDS = Path(__file__).parent / "folds"


def prepare(folder: Path) -> None:
    """The folder's name says which data set it holds."""
    name = folder.name
    if name not in DATASETS:
        raise LoadError(f"{folder}: the folder must be named after its data set, one of {', '.join(DATASETS)}")
    for part in ("tables", "tasks", "folds.csv"):
        if (folder / part).exists():
            raise LoadError(f"{folder / part} exists; delete it to prepare the folder again")
    try:
        with tempfile.TemporaryDirectory(prefix=".preparing-", dir=folder) as scratch:
            database, draft = Path(scratch, "loaded.duckdb"), Path(scratch, "draft")
            importlib.import_module(f"loaders.{name}").load(folder / "raw", database)
            _write_tables(database, draft)
            if (folds := FOLDS / f"{name}.csv").exists():
                shutil.copyfile(folds, draft / "folds.csv")
            for made in list(draft.iterdir()):
                made.rename(folder / made.name)
    except OSError as error:
        raise LoadError(f"{folder}: cannot write: {error.strerror}") from None
    except duckdb.IOException as error:
        raise LoadError(f"{folder}: cannot write: {error}") from None


def _write_tables(database: Path, out: Path) -> None:
    with duckdb.connect(str(database), read_only=True) as connection:
        for (table,) in connection.sql("SHOW TABLES").fetchall():
            rows = connection.sql(f'FROM "{table}"')
            part = out / ("tasks" if "split" in rows.columns else "tables")
            part.mkdir(parents=True, exist_ok=True)
            rows.write_parquet(str(part / f"{table}.parquet"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="named after the data set, such as data/f1")
    folder = parser.parse_args().folder
    try:
        prepare(folder.absolute())
    except LoadError as error:
        parser.exit(2, f"error: {error}\n")
    print(f"Prepared {folder}")


if __name__ == "__main__":
    main()
