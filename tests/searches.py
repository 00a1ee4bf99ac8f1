"""Sets up searches on small data as they would be on large."""

from sqlrel.compute.costs import COSTS
from sqlrel.language.bias import Bias
from sqlrel.search.config import LIMITS, TUNING
from sqlrel.search.plan import plan_paths
from sqlrel.search.space import Space
from sqlrel.search.steering import Steering, Wishes

# Every history counts as shared and as long.
SHARE_ALL = {"shared_cutoffs": 0, "shared_rows": 0, "joined_per_cutoff": 0}


def configure(monkeypatch, **constants):
    for name, value in constants.items():
        [holder] = (each for each in (TUNING, LIMITS, COSTS) if hasattr(each, name))
        monkeypatch.setitem(vars(holder), name, value)


def small_space(examples, backend, rng, n_paths=3):
    """A search of a few random paths."""
    plan = plan_paths(examples, Bias())
    plan.paths = dict(rng.sample(list(plan.paths.items()), min(n_paths, len(plan.paths))))
    return Space(examples, Bias(), plan, backend, Steering(examples.problem, Wishes()))
