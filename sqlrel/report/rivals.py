"""What the report calls the simple rules that a model is compared with."""

from typing import NamedTuple

from sqlrel.report.question import Asked
from sqlrel.validation.assessment import Assessment
from sqlrel.validation.baselines import AVERAGE, LAST, OWN_FEATURES, SINGLE
from sqlrel.validation.lists import SAME_AGAIN

_LONGEST_FEATURE = 50  # characters, to be named on the first screen


class Rival(NamedTuple):
    label: str  # in a table
    phrase: str  # in a sentence
    meaning: str


def rival_named(name: str, assessment: Assessment, asked: Asked) -> Rival:
    one, feature = asked.one, assessment.single_feature or ""
    alone = f"going only by “{feature}”" if len(feature) <= _LONGEST_FEATURE else "the best single feature"
    return {
        LAST: Rival("Same as last time", f"repeating each {one}'s last outcome", f"The {one}'s latest known outcome"),
        AVERAGE: Rival(
            "Own past average", f"each {one}'s own past average", f"The average of the {one}'s earlier outcomes"
        ),
        SINGLE: Rival("Best single feature", alone, f"Going only by: {feature}"),
        OWN_FEATURES: Rival(
            "Own features alone", "the hand-written features alone", "The same learner, with no search"
        ),
        SAME_AGAIN: Rival("The same again", f"what each {one} had before", f"What the {one} has had most, lately"),
    }[name]
