"""Shows a held-out score, and what follows from it."""

import math
from typing import TYPE_CHECKING

from sqlrel.cli.console import say, show_table

if TYPE_CHECKING:
    from sqlrel.validation.assessment import Assessment
    from sqlrel.validation.yardsticks import Yardstick


def show_assessment(assessment: "Assessment", yardstick: "Yardstick", by_split: bool = False) -> None:
    say(f"\nHeld-out score, on {assessment.method}", "bold")
    columns = {"model": assessment.scores, f"{yardstick.guess} baseline": assessment.baseline, **assessment.baselines}
    rows = [
        (name, *(_shown(scores[name]) if name in scores else "" for scores in columns.values()))
        for name in assessment.scores
    ]
    show_table(["metric", *columns], rows, right=range(1, len(columns) + 1))
    if remark := yardstick.remark(assessment.scores):
        say(remark)
    if assessment.single_feature:
        say(f"The best single feature is: {assessment.single_feature}")
    if not (interval := assessment.interval):
        return
    metric, entity = interval["metric"], ", ".join(interval["resampled"])
    if by_split:
        say(f"{metric} at each origin: {', '.join(_shown(each[metric]) for each in assessment.per_split)}")
    together = f", with the examples of one {entity} resampled together" * bool(entity)
    say(f"95% interval of {metric}: {_shown(interval['low'])} to {_shown(interval['high'])}{together}.")
    if added := assessment.search_added(yardstick):
        say(added)
    say(assessment.verdict(yardstick), "bold")


def _shown(value: float) -> str:
    return "undefined" if math.isnan(value) else f"{value:,.3f}" if abs(value) >= 0.01 or not value else f"{value:.2g}"
