"""A path's routes, with the conditions that they suggest."""

from collections.abc import Sequence

from sqlrel.features.categories import Groups
from sqlrel.features.ladders import timed
from sqlrel.features.profile import Spread, profile_routes
from sqlrel.features.routes import RouteStore
from sqlrel.language.candidates import Bias
from sqlrel.language.terms import Aggregate, Attribute


class StoredPath:
    """Conditions may test the attributes in `tested`; the store's others are only there to be counted."""

    def __init__(self, routes: RouteStore, bias: Bias, tested: Sequence[Attribute], groups: Groups) -> None:
        self.routes, self.path = routes, routes.path
        per_context = groups.merged(routes.context_of, routes.n_contexts)
        self.profile = profile_routes(routes, bias, list(dict.fromkeys(tested)), per_context)
        ladders = self.profile.ladders
        routes.set_ladders(ladders, {each: round(spread.median, 6) for each, spread in self.profile.spreads.items()})
        self.conditions = [condition for ladder in ladders for condition in ladder.conditions()]
        self.n_time_conditions = sum(len(ladder.tests) for ladder in timed(ladders))

    def spread_of(self, aggregate: Aggregate) -> Spread | None:
        return self.profile.spreads.get(aggregate.measure) if aggregate.measure else None
