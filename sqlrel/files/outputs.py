"""Which existing files an output may replace: one of its own kind that is not an input."""

from collections.abc import Iterable
from pathlib import Path
from weakref import WeakKeyDictionary

from sqlrel.errors import SqlrelError
from sqlrel.files.kinds import FileKind, kind_of

_TABLES = (".csv", ".parquet")  # an input of any other kind is safe from every output
_in_use: WeakKeyDictionary[object, set[Path]] = WeakKeyDictionary()


def keep_inputs(reader: object, source: Path) -> None:
    """For as long as `reader` lives, no output replaces a file that the source has now."""
    _in_use[reader] = _files_of(source)


def check_replaceable(path: Path, kind: FileKind | None, inputs: Iterable[Path] = ()) -> None:
    """With no `kind`, it refuses only what no output may replace."""
    target = path.expanduser().resolve()
    if not target.exists():
        return
    if any(target in files for files in (*_in_use.values(), *map(_files_of, inputs))):
        raise SqlrelError(f"Writing {path} would replace one of this command's inputs. Name another file.")
    found = kind_of(target)
    if found in (FileKind.DATABASE, FileKind.OTHER) or (found and kind and found is not kind):
        instead = f", not {kind.value}" if kind else ""
        raise SqlrelError(f"Cannot write {path}: it holds {found.value}{instead}. Name another file, or remove it.")


def _files_of(source: Path) -> set[Path]:
    """A file, or the tables in a folder, which may be folders of parts."""
    source = source.expanduser()
    parts = (*source.glob("*/*"), *source.glob("*/*=*/**/*"), *source.glob("*=*/**/*")) if source.is_dir() else ()
    tables = [each for each in source.glob("*") if each.suffix.lower() in _TABLES]
    return {each.resolve() for each in (source, *tables, *(p for p in parts if p.suffix.lower() == ".parquet"))}
