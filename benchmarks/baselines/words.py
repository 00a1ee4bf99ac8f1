"""A linear model's score for a text, as one feature for the trees."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_predict


def word_scores(texts: pd.Series, y: pd.Series, training: np.ndarray) -> np.ndarray:
    """A training row is scored by a fit on the other folds, or the trees would trust a score that knows its label."""
    model: Any = LogisticRegression() if y.nunique() == 2 else Ridge(alpha=4)
    method = "decision_function" if y.nunique() == 2 else "predict"
    words = TfidfVectorizer(min_df=2, ngram_range=(1, 2)).fit(texts[training]).transform(texts)
    folds, scores = KFold(5, shuffle=True, random_state=0), np.empty(len(texts))
    scores[training] = cross_val_predict(model, words[training], y[training], cv=folds, method=method)
    scores[~training] = getattr(model.fit(words[training], y[training]), method)(words[~training])
    return scores
