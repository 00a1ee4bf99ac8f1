"""SQL for the baselines' commonest step: to sum up the earlier events that have something in common with an example."""

from collections.abc import Iterable, Mapping


def windowed(measures: Mapping[str, str], windows: Iterable[int]) -> dict[str, str]:
    """Each aggregate over all time, and over each of these numbers of days."""
    recent = {f"{name}_{days}d": f"{sql} FILTER (age <= {days})" for days in windows for name, sql in measures.items()}
    return {**measures, **recent}


def join_history(name: str, shared: Mapping[str, str], measures: Mapping[str, str]) -> str:
    """A join onto `asked`, which has a `date`, of aggregates over the rows of `event` whose `moment` is earlier.

    `shared` maps columns of `asked` to the columns of `event` that must equal them. An aggregate may read `age`, in
    days. Its column is named `past_<name>_<measure>`.
    """
    keys = ", ".join([*shared, "date"])
    matches = "".join(f" AND a.{ours} = event.{theirs}" for ours, theirs in shared.items())
    pairs = f"""
        SELECT a AS asker, event.*, days_between(moment, a.date) AS age
        FROM (SELECT DISTINCT {keys} FROM asked) a JOIN event ON moment < a.date{matches}"""
    columns = ", ".join(f"{sql} AS past_{name}_{measure}" for measure, sql in measures.items())
    return f"LEFT JOIN (SELECT unnest(asker), {columns} FROM ({pairs}) GROUP BY asker) USING ({keys})"
