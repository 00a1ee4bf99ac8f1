"""Model-written features for the retail tasks: how lately, how often and for how much a customer buys."""

from pathlib import Path

import pandas as pd

from benchmarks.baselines.query import query

_WINDOWS = ", ".join(
    f"""count(*) FILTER (age <= {days}) AS invoices_{days}d,
        coalesce(sum(amount) FILTER (age <= {days}), 0) AS spend_{days}d"""
    for days in (7, 30, 60, 90, 180)
)
_DECAYED = ", ".join(
    f"sum(exp(-age / {days})) AS invoices_decayed_{days}d, sum(amount * exp(-age / {days})) AS spend_decayed_{days}d"
    for days in (30, 90)
)
# Total spend grows with the cutoff, as the data starts only months before the first. So it is given per day.
_FEATURES = f"""
WITH totals AS (
    SELECT customer_id, invoiced_at, cancelled, sum(quantity * unit_price) AS amount, sum(quantity) AS units,
        count(*) AS n_lines, days_between(lag(invoiced_at) OVER in_order, invoiced_at) AS gap
    FROM invoice JOIN line USING (invoice_no) GROUP BY invoice_no, customer_id, invoiced_at, cancelled
    WINDOW in_order AS (PARTITION BY customer_id ORDER BY invoiced_at, invoice_no)
), seen AS (
    SELECT e.*, t.* EXCLUDE (customer_id), days_between(invoiced_at, e.date) AS age
    FROM example e JOIN totals t ON t.customer_id = e.customer_id AND t.invoiced_at < e.date
)
SELECT split, target, (country = 'United Kingdom')::INT AS is_british,
    count(*) AS invoices, count(DISTINCT invoiced_at::DATE) AS active_days,
    count(DISTINCT floor(age / 30)) AS active_months, avg(cancelled::INT) AS cancelled_share,
    min(age) AS recency, max(age) AS tenure,
    avg(gap) AS mean_gap, stddev(gap) AS gap_spread, max(gap) AS longest_gap,
    min(age) / nullif(avg(gap), 0) AS recency_over_gap,
    avg(amount) AS mean_amount, max(amount) AS largest_amount,
    sum(amount) / (max(age) + 30) AS spend_per_day, arg_min(amount, (age, amount)) AS last_amount,
    median(amount) FILTER (NOT cancelled) AS median_amount, min(age) FILTER (NOT cancelled) AS days_since_order,
    count(DISTINCT floor(age / 30)) FILTER (NOT cancelled) / ceil(max(age) / 30) AS share_of_months_ordering,
    count(DISTINCT invoiced_at::DATE) FILTER (NOT cancelled) / (max(age) + 30) AS order_days_per_day,
    avg(n_lines) AS mean_lines, avg(units) AS mean_units, {_WINDOWS}, {_DECAYED}
FROM seen JOIN customer USING (customer_id)
GROUP BY date, customer_id, split, target, country
ORDER BY date, customer_id
"""


def features(folder: Path, task: str) -> pd.DataFrame:
    rows = query(folder, _FEATURES, task)
    return rows.assign(unit=(30 * rows.spend_per_day).clip(lower=50)) if task == "spend" else rows
