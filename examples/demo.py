"""From a synthetic shop's raw tables to a report and SQL views that predict churn: python examples/demo.py OUT_DIR"""

import argparse
import textwrap
import warnings
from pathlib import Path

import duckdb
from shop import PLANTED_RULE, generate_raw_shop, write_shop
from sklearn.metrics import accuracy_score

import sqlrel

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out_dir", type=Path, help="where the database, the model, the report and the SQL go")
folder = parser.parse_args().out_dir
warnings.showwarning = lambda message, *_: print(f"   Note: {message}")

tables = generate_raw_shop(noise=0.05)
database, schema = write_shop(folder, tables)
print(f"1. Generated a synthetic shop in {database}")
print("   " + ", ".join(f"{name}: {len(rows):,} rows" for name, rows in tables.items()))

print("\n2. Asking who will stop buying")
task = sqlrel.Task(
    sqlrel.connect(database, schema=schema),
    table="customer",
    target="count(purchase.*) = 0",
    horizon="30 days",
    where="count(purchase.*) > 0",
    lookback="60 days",
)
print(textwrap.indent(task.describe(), "   "))

print("\n3. Learning from all but the last cutoff (the first run also compiles, and takes longer)", flush=True)
X, y = task.examples()
is_last = X.cutoff == X.cutoff.max()
model = sqlrel.BoostedTreesClassifier(task, random_state=0).fit(X[~is_last], y[~is_last])
model.save(folder / "model.json")
print(f"   Planted: {PLANTED_RULE}, with 5% of the outcomes flipped")
print(f"   Found:   {model.features_[0]} ({model.feature_importances_[0]:.0%} of the importance)")
accuracy, majority = accuracy_score(y[is_last], model.predict(X[is_last])), y[is_last].value_counts(True).max()
print(f"   Held-out accuracy: {accuracy:.1%}, against {majority:.1%} for the majority class")

# A view scores as of now unless it is given a cutoff, and this shop's last day is long past.
views = {f"churn_{what}": model.to_sql(what=what, cutoff="2023-12-27") for what in ("features", "predictions")}
script = "\n".join(f"CREATE VIEW {name} AS\n{query};\n" for name, query in views.items())
(folder / "views.sql").write_text(script)
print(f"\n4. Creating the views {', '.join(views)} from {folder / 'views.sql'}")
with duckdb.connect(database) as connection:
    connection.execute(script)
    query = "SELECT customer_id, cutoff, round(p_True, 3) AS risk FROM churn_predictions ORDER BY risk DESC, 1 LIMIT 5"
    print(f"\n{query}\n{connection.sql(query)}", end="")

print("\n5. Writing the report, which fits the model again to score it", flush=True)
with warnings.catch_warnings(action="ignore", category=sqlrel.SqlrelWarning):  # they were shown above
    sqlrel.write_report(model, folder / "report.html", X[~is_last], y[~is_last])
print(f"   Open {folder / 'report.html'} in a browser")
