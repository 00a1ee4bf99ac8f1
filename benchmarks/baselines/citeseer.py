"""A model-written baseline for citeseer. Its features are thousands of rare words, so a linear model takes them."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

_OWN_WORD, _NEAR_WORD = 0.3, 0.25  # words are scaled down, so that they are shrunk more than topics


def cross_validate(folder: Path) -> tuple[float, int]:
    """The mean accuracy over the folds, and the number of features."""
    papers = pd.read_parquet(folder / "tables/paper.parquet").merge(pd.read_csv(folder / "folds.csv"))
    words, neighbours = _matrices(folder, pd.Index(papers.paper_id))
    topics, scores = pd.get_dummies(papers.topic).to_numpy(float), []
    for fold in papers.fold.unique():
        test = (papers.fold == fold).to_numpy()
        X = features(words, neighbours, topics * ~test[:, None])
        model = LogisticRegression(max_iter=500).fit(X[~test], papers.topic[~test])
        scores.append(model.score(X[test], papers.topic[test]))
    return float(np.mean(scores)), X.shape[1]


def features(words: sparse.csr_array, neighbours: sparse.csr_array, known_topics: np.ndarray) -> sparse.csr_array:
    """A paper's words, and the words and known topics of the papers that are one and two citations away."""
    second = neighbours @ neighbours
    others = second - sparse.diags_array(second.diagonal())  # or a paper would read its own topic
    parts = [_OWN_WORD * words, _NEAR_WORD * (neighbours + second) @ words]
    return sparse.hstack([*parts, neighbours @ known_topics, others @ known_topics], format="csr")


def _matrices(folder: Path, ids: pd.Index) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Paper by word, and paper by the papers that cite it or that it cites, whose shares add up to 1."""
    content, cited = (pd.read_parquet(folder / f"tables/{name}.parquet") for name in ("content", "citation"))
    places = ids.get_indexer(content.paper_id), content.word.astype("category").cat.codes
    counts = sparse.csr_array((np.ones(len(content)), places), shape=(len(ids), content.word.nunique()))
    cited = cited[cited.paper1_id != cited.paper2_id]
    ends = ids.get_indexer(cited.paper1_id), ids.get_indexer(cited.paper2_id)
    links = sparse.csr_array((np.ones(len(cited)), ends), shape=(len(ids), len(ids)))
    return counts, normalize(links + links.T, "l1")
