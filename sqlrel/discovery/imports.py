"""Tells the time at which rows were imported, all at once, from the time at which they happened."""

from sqlglot import exp

from sqlrel.discovery.stored_times import in_seconds
from sqlrel.discovery.survey import Survey
from sqlrel.schema.tables import Table
from sqlrel.sql import nodes

_DAY = 86_400
_CLOSE_DAYS = 7
_MIN_ROWS = 10
_MIN_SHARE = 0.02
_MIN_SPEED_UP = 10  # days of history that an import takes in for each day that it runs
_NEARLY_ALL = 0.9


def share_imported(survey: Survey, table: Table, stamp: str, event: str) -> float:
    """The share of rows whose stamp is that of an import. It is 0 unless the later rows are stamped as they happen.

    Rows that always come late, as in monthly batches, really were unknown until their stamp.
    """
    stamped, happened = (in_seconds(survey.profile.dialect, table.column(name)) for name in (stamp, event))
    day, lag = exp.Floor(this=nodes.divide(stamped, nodes.literal(_DAY))), nodes.binary(stamped, "-", happened)
    close = nodes.literal(_CLOSE_DAYS * _DAY)
    measures = {
        "day": day,
        "n": nodes.count_rows(),
        "n_close": exp.Count(this=nodes.when(nodes.binary(exp.Abs(this=lag), "<=", close), lag)),
        "n_late": exp.Count(this=nodes.when(nodes.binary(lag, ">", close), lag)),
        "lag": exp.Max(this=lag),
    }
    source = survey.profile.sample(table, [stamp, event])
    days = sorted(survey.profile.rows(table, nodes.select(measures, source, where=nodes.is_known(lag), group=[day])))
    n_rows = sum(n for _, n, *_ in days)
    bulk = [each for each in days if each[3] >= max(_MIN_ROWS, _MIN_SHARE * n_rows, each[1] / 2)]
    if not bulk or max(each[4] for each in bulk) < _MIN_SPEED_UP * _DAY * (bulk[-1][0] - bulk[0][0] + 1):
        return 0
    rest = [each for each in days if each not in bulk]
    n_rest, n_close = (sum(each[i] for each in rest) for i in (1, 2))
    return 1 - n_rest / n_rows if n_close >= max(_MIN_ROWS, _NEARLY_ALL * n_rest) else 0
