"""Model-written features for retail demand: a product's recent sales, against its usual sales in a fortnight."""

from pathlib import Path

import pandas as pd

from benchmarks.baselines.query import query

_WINDOWS = ", ".join(
    f"""coalesce(sum(quantity) FILTER (age <= {days}), 0) / unit AS units_{days}d,
        coalesce(sum(least(quantity, 48)) FILTER (age <= {days}), 0) / unit AS capped_units_{days}d,
        count(*) FILTER (age <= {days}) AS lines_{days}d, lines_{days}d / lines AS line_share_{days}d"""
    for days in (2, 7, 14, 28, 84)
)
# One bulk order can outweigh a month of others, so units are also counted with each line capped.
_FEATURES = f"""
WITH seen AS (
    SELECT e.*, quantity, unit_price, customer_id, days_between(invoiced_at, date) AS age
    FROM example e JOIN line USING (stock_code) JOIN invoice USING (invoice_no)
    WHERE quantity > 0 AND invoiced_at < date
), usual AS (
    SELECT stock_code, date, 1 + sum(quantity * exp(-age / 28)) / 2 AS unit, 1 + count(*) FILTER (age <= 56) AS lines
    FROM seen GROUP BY ALL
), sold AS (
    SELECT stock_code, date, unit, min(age) AS days_since_sale, max(age) AS days_on_sale,
        count(DISTINCT customer_id) FILTER (age <= 28) AS buyers_28d, median(quantity) AS median_quantity,
        max(quantity) FILTER (age <= 56) / unit AS largest_line, median(unit_price) AS price,
        avg(unit_price) FILTER (age <= 7) / nullif(avg(unit_price), 0) AS price_change, {_WINDOWS}
    FROM seen JOIN usual USING (stock_code, date) GROUP BY stock_code, date, unit, lines
)
SELECT split, target, coalesce(unit, 1) AS unit, sold.* EXCLUDE (stock_code, date, unit)
FROM example LEFT JOIN sold USING (stock_code, date)
ORDER BY date, stock_code
"""


def features(folder: Path) -> pd.DataFrame:
    return query(folder, _FEATURES, "demand", part="more")
