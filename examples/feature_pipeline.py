"""Learned features feeding a logistic regression, on the synthetic shop."""

from pathlib import Path
from tempfile import TemporaryDirectory

from shop import generate_shop, write_shop
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sqlrel

with TemporaryDirectory() as folder:
    database, schema = write_shop(Path(folder), generate_shop(n_customers=500))
    task = sqlrel.Task(sqlrel.connect(database, schema=schema))
    X, y = task.examples()
    [(training, test)] = task.splitter(1).split(X, y)
    X_train, X_test, y_train, y_test = X.iloc[training], X.iloc[test], y.iloc[training], y.iloc[test]

    # Inside the pipeline the features are chosen on the training rows alone, so the test score is honest.
    features = sqlrel.FeatureLearner(task, n_features=5, max_depth=1, random_state=0)
    pipeline = make_pipeline(features, SimpleImputer(), StandardScaler(), LogisticRegression()).fit(X_train, y_train)

    print(f"AUC: {roc_auc_score(y_test, pipeline.predict_proba(X_test)[:, 1]):.3f}")
    for feature, weight in zip(features.features_, pipeline[-1].coef_[0], strict=True):
        print(f"{weight:+.2f}  {feature}")
