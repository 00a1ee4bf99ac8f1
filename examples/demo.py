"""From a synthetic shop database to a report and SQL views that predict churn: python examples/demo.py OUT_DIR"""

import argparse
import warnings
from pathlib import Path

import duckdb
from shop import PLANTED_RULE, generate_shop, write_shop
from sklearn.metrics import accuracy_score
from sklearn.model_selection import train_test_split

import sqlrel

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out_dir", type=Path, help="where the database, the model, the report and the SQL go")
folder = parser.parse_args().out_dir
warnings.showwarning = lambda message, *_: print(f"   Note: {message}")

tables = generate_shop(n_customers=1500, noise=0.05)
database, schema = write_shop(folder, tables)
print(f"1. Generated a synthetic shop in {database}")
print("   " + ", ".join(f"{name}: {len(rows):,} rows" for name, rows in tables.items()))

print("\n2. Learning who churns, from the raw tables (the first run also compiles, and takes longer)", flush=True)
task = sqlrel.Task(sqlrel.connect(database, schema=schema))
X_train, X_test, y_train, y_test = train_test_split(*task.examples(), random_state=0)
model = sqlrel.BoostedTreesClassifier(task, random_state=0).fit(X_train, y_train)
model.save(folder / "model.json")
print(f"   Planted: {PLANTED_RULE}, with 5% of the labels flipped")
print(f"   Found:   {model.features_[0]} ({model.feature_importances_[0]:.0%} of the importance)")
accuracy, majority = accuracy_score(y_test, model.predict(X_test)), y_test.value_counts(normalize=True).max()
print(f"   Held-out accuracy: {accuracy:.1%}, against {majority:.1%} for the majority class")

views = {
    "churn_features": model.to_sql(what="features"),
    "churn_predictions": model.to_sql(),
    # The same model on every customer, at a moment that no checkup has. A live database would use cutoff="now".
    "churn_in_april": model.to_sql(table="customer", cutoff="2024-04-01"),
}
script = "\n".join(f"CREATE VIEW {name} AS\n{query};\n" for name, query in views.items())
(folder / "views.sql").write_text(script)
print(f"\n3. Creating the views {', '.join(views)} from {folder / 'views.sql'}")
with duckdb.connect(database) as connection:
    connection.execute(script)
    for query in (
        "SELECT churned, prediction, count(*) FROM churn_predictions NATURAL JOIN checkup GROUP BY 1, 2 ORDER BY 1, 2",
        "SELECT customer_id, as_of, round(p_True, 3) AS risk FROM churn_in_april ORDER BY risk DESC, 1 LIMIT 5",
    ):
        print(f"\n{query}\n{connection.sql(query)}", end="")

print("\n4. Writing the report, which fits the model again to score it", flush=True)
with warnings.catch_warnings(action="ignore", category=sqlrel.SqlrelWarning):  # they were shown above
    sqlrel.write_report(model, folder / "report.html", X_train, y_train)
print(f"   Open {folder / 'report.html'} in a browser")
