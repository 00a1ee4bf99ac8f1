"""`sqlrel learn --threshold`: a fixed probability, or a goal to meet on the held-out examples."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from sqlrel.cli.console import say
from sqlrel.cli.setup import class_named
from sqlrel.errors import SqlrelError

if TYPE_CHECKING:
    import pandas as pd

    from sqlrel.validation.assessment import Trial
    from sqlrel.validation.thresholds import Cut, Goal


class Threshold:
    """What can be refused is refused before the fit."""

    def __init__(self, text: str | None, label: str | None, is_scored: bool) -> None:
        self._label: Any = label
        self._fixed, self.goal = (None, None) if text is None else _parsed(text)
        self._cut: Cut | None = None
        if label is not None and text is None:
            raise SqlrelError("--label names the class that --threshold is about. Give both, or neither.")
        if self.goal and not is_scored:
            raise SqlrelError(
                f"--threshold {text} is chosen on held-out examples. Leave out --no-score, or give a probability."
            )

    def check_target(self, model: Any, y: "pd.Series") -> None:
        from sqlrel.validation.thresholds import check_two_classes

        if self._fixed or self.goal:
            check_two_classes(classes := model.read_labels(y, len(y))[0])
            self._label = classes[1] if self._label is None else class_named(classes, self._label)

    def fix(self, model: Any) -> None:
        if self._fixed:
            model.set_threshold(self._fixed, self._label)

    def settle(self, model: Any, trials: "list[Trial]", held_out: "pd.DataFrame") -> "list[Trial]":
        """Chooses it on what the trials predicted, or only measures a fixed one. Gives them with that threshold."""
        import numpy as np

        from sqlrel.validation.assessment import with_threshold
        from sqlrel.validation.carrying import carry_over
        from sqlrel.validation.thresholds import measure_cut

        if not (self._fixed or self.goal):
            return trials
        position = model.fitted_model().classes.index(self._label)
        has_label = np.concatenate([trial.truth == position for trial in trials])
        chances = np.concatenate([trial.predicted[:, position] for trial in trials])
        if not self.goal:
            self._cut = measure_cut(self._label, self._fixed or 0, has_label, chances)
            return with_threshold(trials, model)
        cut = model.meet_goal(self.goal, position, has_label, chances)
        trials = with_threshold(trials, model)
        self._cut = carry_over(cut, self.goal, [trial.model for trial in trials if trial.model], model, held_out)
        return trials

    def as_json(self) -> dict[str, Any] | None:
        if self._cut:
            return asdict(self._cut)
        return {"label": self._label, "threshold": self._fixed} if self._fixed else None

    def show(self) -> None:
        from sqlrel.wording.decisions import describe_threshold

        if self._fixed or self._cut:
            say(f"\nThreshold{f', for {self.goal}' * bool(self.goal)}", "bold")
            say(self._cut or describe_threshold(self._label, self._fixed or 0))
        if self._cut and self.goal:
            say("Those rows were flagged by the model that was scored. The saved one is set to flag the same share.")
        if self._cut:
            say("The model's accuracies above are at this threshold. The baselines predict their likeliest class.")


def _parsed(text: str) -> "tuple[float | None, Goal | None]":
    from sqlrel.task.inputs import check_between
    from sqlrel.validation.thresholds import GOALS, Goal

    kind, _, given = text.lower().rpartition("=")
    try:
        numbers = tuple(float(each[:-1]) / 100 if each.endswith("%") else float(each) for each in given.split(":"))
    except ValueError:
        numbers = ()
    if kind not in ("", *GOALS) or len(numbers) != 1 + (kind == "costs"):
        raise SqlrelError(
            "--threshold takes a probability such as 0.7, or precision=0.8, recall=0.9, share=0.1, or costs=2:40 "
            f"for a false alarm and a miss, not {text!r}."
        )
    if kind:
        return None, Goal(kind, numbers if kind == "costs" else numbers[0])
    check_between("--threshold", numbers[0], 0, 1)
    return numbers[0], None
