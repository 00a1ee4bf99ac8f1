"""What every result shares: it gives a pandas frame, and shows that frame in a notebook."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import pandas as pd

from sqlrel.findings import Finding
from sqlrel.markup import templates

_N_ROWS, _N_COLUMNS = 30, 20


class Result:
    def to_frame(self) -> pd.DataFrame:
        """Its figures as a new pandas frame."""
        raise NotImplementedError

    def _heading(self) -> str:
        raise NotImplementedError

    def _remarks(self) -> Sequence[object]:
        """The sentences under the heading."""
        return ()

    def _tables(self) -> Mapping[str, pd.DataFrame]:
        """By their captions."""
        return {"": self.to_frame()}

    def _repr_html_(self) -> str:
        tables = {caption: _shown(frame) for caption, frame in self._tables().items() if len(frame)}
        page = templates(__package__).get_template("result.html")
        return page.render(heading=self._heading(), remarks=self._remarks(), tables=tables)


class Findings(Result, list[Finding]):
    def to_frame(self) -> pd.DataFrame:
        rows = [(each.kind, each.severity.value, ", ".join(each.columns), str(each)) for each in self]
        return pd.DataFrame(rows, columns=["kind", "severity", "columns", "message"])

    def _heading(self) -> str:
        return counted(len(self), "finding")


class Rules(Result, list[Any]):
    """`figures` names the attributes that a frame has beside each rule's English."""

    def __init__(self, rules: Iterable[Any], *figures: str, text: str | None = None) -> None:
        super().__init__(rules)
        self._figures, self._text = figures, text

    def to_frame(self) -> pd.DataFrame:
        worded = [str(getattr(rule, self._text) if self._text else rule) for rule in self]
        return pd.DataFrame({"rule": worded} | {name: [getattr(rule, name) for rule in self] for name in self._figures})

    def _heading(self) -> str:
        return counted(len(self), "rule")


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'s' * (n != 1)}"


def _shown(frame: pd.DataFrame) -> dict[str, Any]:
    part = frame.iloc[:_N_ROWS, :_N_COLUMNS]
    part = part.reset_index(allow_duplicates=True) if any(part.index.names) else part
    more = {"row": len(frame) - _N_ROWS, "column": frame.shape[1] - _N_COLUMNS}
    return {
        "names": list(part.columns),
        "are_numbers": [dtype.kind in "iuf" for dtype in part.dtypes],
        "rows": [list(map(_cell, row)) for row in part.itertuples(index=False)],
        "more": " and ".join(counted(n, f"more {noun}") for noun, n in more.items() if n > 0),
    }


def _cell(value: Any) -> str:
    if pd.isna(value) is True:
        return ""
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, Real) and not isinstance(value, Integral):
        return f"{value:,.0f}" if abs(float(value)) >= 1000 else f"{value:.4g}"
    return str(value)
