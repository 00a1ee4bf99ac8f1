"""What `monitor` returns."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import pandas as pd

from sqlrel.findings import Severity
from sqlrel.models.training import Training
from sqlrel.monitoring.drift import Drift
from sqlrel.monitoring.performance import Period
from sqlrel.notebook.results import Findings, Result, counted


class Drifts(Result, list[Drift]):
    def to_frame(self) -> pd.DataFrame:
        rows = [vars(each) | {"columns": ", ".join(each.columns), "causes": ", ".join(each.causes)} for each in self]
        return pd.DataFrame(rows, columns=[each.name for each in fields(Drift)])

    def _heading(self) -> str:
        return counted(len(self), "drifted feature")


@dataclass(frozen=True)
class Checkup(Result):
    training: Training | None
    since: str | None  # the first cutoff that is scored
    as_of: str | None
    metric: str  # the one that the intervals and the alarm are about
    periods: list[Period]
    drifts: Drifts
    findings: Findings  # the alarms first

    @property
    def alarm(self) -> bool:
        return any(each.severity is Severity.ALARM for each in self.findings)

    def as_json(self) -> dict[str, Any]:
        training = self.training and asdict(replace(self.training, distributions=()))
        return {
            "alarm": self.alarm,
            **asdict(replace(self, training=None, drifts=Drifts(), findings=Findings())),
            "drifts": list(map(asdict, self.drifts)),
            "training": training and {name: each for name, each in training.items() if name != "distributions"},
            "findings": [each.as_json() for each in self.findings],
        }

    def to_frame(self) -> pd.DataFrame:
        """A row for each period: its scores, the interval of the main metric, and that metric for each baseline."""
        rows = [
            {"n_examples": each.n_examples, "actual": each.actual, "predicted": each.predicted, **each.scores}
            | {"low": each.interval[0], "high": each.interval[1], **each.baselines}
            for each in self.periods
        ]
        return pd.DataFrame(rows, pd.Index([each.name for each in self.periods], name="period"))

    def _heading(self) -> str:
        n_alarms = sum(each.severity is Severity.ALARM for each in self.findings)
        return (counted(n_alarms, "alarm") if n_alarms else "No alarm") + f", as of {self.as_of}" * bool(self.as_of)

    def _tables(self) -> Mapping[str, pd.DataFrame]:
        others = {name for each in self.periods for name in each.scores} - {self.metric}
        scores = self.to_frame().drop(columns=list(others)).dropna(axis="columns", how="all")
        return {
            "Findings": self.findings.to_frame(),
            f"{self.metric} on settled outcomes, with its 95% interval and the baselines": scores,
            "Drifted features": self.drifts.to_frame(),
        }
