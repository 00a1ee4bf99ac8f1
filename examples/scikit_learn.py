"""Cross-validation and a grid search over a relational forest, on the synthetic shop."""

from pathlib import Path
from tempfile import TemporaryDirectory

from shop import generate_shop, write_shop
from sklearn.model_selection import GridSearchCV, cross_val_score

import sqlrel

with TemporaryDirectory() as folder:
    database, schema = write_shop(Path(folder), generate_shop(n_customers=250))
    task = sqlrel.Task(sqlrel.connect(database, schema=schema))
    X, y = task.examples()  # X holds only the checkups' own columns; the forest reads the rest from the database

    folds = task.splitter(2)  # by time, as the checkups have different dates
    forest = sqlrel.ForestClassifier(task, n_estimators=5, max_depth=1, backend="arrays", random_state=0)
    print(f"AUC: {cross_val_score(forest, X, y, cv=folds, scoring='roc_auc').mean():.3f}")

    search = GridSearchCV(forest, {"aggregates": ["none", "refined"]}, cv=folds, scoring="roc_auc").fit(X, y)
    print(f"Best: {search.best_params_}")
    print(f"Top feature: {search.best_estimator_.features_[0]}")
