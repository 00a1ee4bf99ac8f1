"""Read a delimited text file with a header line."""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from loaders.rawfile import Place, check_complete, read_text

Record = dict[str, str | None]


def read_records(
    path: Path, columns: Sequence[str], *, delimiter: str = ",", nulls: Collection[str] = ("",), published: int = 1
) -> Iterator[tuple[Place, Record]]:
    """Each record's place and its `columns`. Fewer than `published` records count as a truncated file."""
    text = read_text(path)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True)
    place, count = Place(path, 1), 0
    try:
        header = next(reader, [])
        if missing := [name for name in columns if name not in header]:
            raise place.error(f"expected a header with column {missing[0]}, and {delimiter!r} between columns")
        if not text.endswith("\n"):  # The only sign of a cut inside the last field.
            raise Place(path, text.count("\n") + 1).error("the last line has no line end (is the file truncated?)")
        positions = {name: header.index(name) for name in columns}
        for fields in reader:
            place = Place(path, reader.line_num)
            if not fields:
                continue
            if len(fields) != len(header):
                raise place.error(f"expected {len(header)} fields, found {len(fields)}")
            count += 1
            yield place, {name: None if fields[i].strip() in nulls else fields[i] for name, i in positions.items()}
    except csv.Error as error:
        raise Place(path, place.line + 1).error(f"malformed record: {error}") from None
    check_complete(place, count, published)
