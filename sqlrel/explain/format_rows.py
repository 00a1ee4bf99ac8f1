"""Rows of evidence as they are shown to a reader."""

import pandas as pd

_AS_A_NUMBER, _AS_A_DATE = " as a day number", " as a date"


def with_dates(rows: pd.DataFrame) -> pd.DataFrame:
    """Features compute with dates as days since 1970, which nobody can read. Columns keep their places."""
    days = [name for name in rows.columns if name.endswith(_AS_A_NUMBER) and rows[name].dtype.kind in "iuf"]
    dates = {name: (rows[name].to_numpy(float, na_value=float("nan")) * 86400).astype("M8[s]") for name in days}
    return rows.assign(**dates).rename(columns={name: name.removesuffix(_AS_A_NUMBER) + _AS_A_DATE for name in days})
