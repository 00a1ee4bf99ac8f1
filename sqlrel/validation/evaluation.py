"""A learner's held-out score, as `sqlrel evaluate` prints it and `sqlrel.evaluate` returns it."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any

import pandas as pd

from sqlrel.findings import collecting
from sqlrel.notebook.results import Findings, Result
from sqlrel.validation.assessment import Assessment, assess, run_trials
from sqlrel.validation.splits import Splits
from sqlrel.validation.yardsticks import Yardstick


@dataclass(frozen=True, kw_only=True)
class Evaluation(Assessment, Result):
    estimator: str
    target: str | None
    n_examples: int
    findings: Findings
    yardstick: Yardstick = field(repr=False, compare=False)

    def verdict(self, yardstick: Yardstick | None = None) -> str:
        return super().verdict(yardstick or self.yardstick)

    def as_json(self) -> dict[str, Any]:
        held_out = asdict(Assessment(**{each.name: getattr(self, each.name) for each in fields(Assessment)}))
        about = {"estimator": self.estimator, "target": self.target, "n_examples": self.n_examples}
        return {**about, **held_out, "findings": [each.as_json() for each in self.findings]}

    def to_frame(self) -> pd.DataFrame:
        """A row for each metric, and a column for the model and for each baseline."""
        columns = {"model": self.scores, self.yardstick.guess: self.baseline, **self.baselines}
        return pd.DataFrame(columns, pd.Index(self.scores, name="metric"))

    def __str__(self) -> str:
        table = self.to_frame().reset_index().to_string(index=False, na_rep="", float_format="{:,.3f}".format)
        return "\n".join([self._heading(), table, *self._remarks()])

    def _heading(self) -> str:
        return f"{self.estimator} for {self.target}: held-out score, on {self.method}"

    def _remarks(self) -> list[str]:
        doubts = [f"Before you trust the score: {each}" for each in self.findings if each.is_open]
        spread = self.interval and "95% interval of {metric}: {low:,.3f} to {high:,.3f}.".format(**self.interval)
        single = self.single_feature and f"The best single feature is: {self.single_feature}."
        said = (self.verdict(), self.search_added(self.yardstick), spread, self.yardstick.remark(self.scores), single)
        return [*(str(each) for each in said if each), *doubts]


def evaluate_on(estimator: Any, X: pd.DataFrame, y: pd.Series, splits: Splits) -> Evaluation:
    """Only copies of the estimator are fitted."""
    with collecting() as found:
        trials = run_trials(estimator, X, y, splits)
        assessment = assess(estimator, X, y, splits, trials)
    findings = {(each.kind, each.columns): each for each in (*estimator.task.findings, *found)}  # once, not per split
    return Evaluation(
        **vars(assessment),
        estimator=type(estimator).__name__,
        target=estimator.task.target,
        n_examples=len(y),
        findings=Findings(findings.values()),
        yardstick=trials[0].yardstick,
    )
