"""Sets up searches on small data as they would be on large."""

import numpy as np

from sqlrel.compute.costs import COSTS
from sqlrel.language.bias import Bias
from sqlrel.learners.worth import residuals
from sqlrel.search.config import SEARCH
from sqlrel.search.plan import plan_paths
from sqlrel.search.probe import Judge, Probe
from sqlrel.search.space import Space
from sqlrel.trees.gain import gain_about

# Every history counts as shared and as long.
SHARE_ALL = {"shared_cutoffs": 0, "shared_rows": 0, "joined_per_cutoff": 0}


def configure(monkeypatch, **constants):
    for name, value in constants.items():
        [holder] = (each for each in (SEARCH, COSTS) if hasattr(each, name))
        monkeypatch.setitem(vars(holder), name, value)


def small_space(examples, backend, rng, n_paths=3):
    """A class-blind search of a few random paths."""
    everyone = np.arange(len(examples))
    probe = Probe(examples, everyone, None, Bias(), Judge(gain_about, residuals))
    plan = plan_paths(examples, Bias(), probe)
    plan.paths = dict(rng.sample(list(plan.paths.items()), min(n_paths, len(plan.paths))))
    return Space(examples, everyone, Bias(), plan, probe, backend, None)
