"""The flags that say what a fit aims at: a loss for a number, or weights for classes."""

from typing import TYPE_CHECKING, Any

from sqlrel.errors import SqlrelError, resolve_name

if TYPE_CHECKING:
    import pandas as pd


class Objective:
    """Flags that contradict each other are refused here, before any data is read."""

    def __init__(
        self,
        learner: str,
        regression: bool | None,
        loss: str | None,
        tweedie_power: float | None,
        quantile: str | None,
        times: str | None,
        class_weight: list[str] | None,
    ) -> None:
        self._options: dict[str, Any] = {} if loss is None else {"loss": loss}
        flag = "--loss"
        for own_loss, option, value in (
            ("tweedie", "tweedie_power", tweedie_power),
            ("quantile", "quantile", quantile and _quantiles(quantile)),
        ):
            if value is not None:
                flag, self._options[option] = f"--{option.replace('_', '-')}", value
                if (other := self._options.setdefault("loss", own_loss)) != own_loss:
                    raise SqlrelError(f"{flag} belongs to --loss {own_loss}, not {other}. Leave one out.")
        if self._options and learner != "boosting":
            raise SqlrelError(f"{flag} is for --learner boosting, not {learner}. Leave one out.")
        if self._options and (class_weight or regression is False):
            other = "--class-weight" if class_weight else "--classification"
            raise SqlrelError(f"{flag} is for a number, and {other} for classes. Leave one out.")
        if class_weight and regression:
            raise SqlrelError("--regression is for a number, and --class-weight for classes. Leave one out.")
        # A count with few values would otherwise be taken for classes.
        self.regression = True if self._options else False if class_weight else regression
        if times:
            self._options["times"] = [each.strip() for each in times.split(",")]
        self._is_balanced = class_weight == ["balanced"]
        self._weights = [] if self._is_balanced else [_class_and_weight(text) for text in class_weight or ()]

    def options(self, y: "pd.Series") -> dict[str, Any]:
        """For the estimator, with each class as `y` has it."""
        if self._is_balanced:
            return {"class_weight": "balanced"}
        if not self._weights:
            return self._options
        classes = {str(label): label for label in y.drop_duplicates().tolist()}
        missing = "--class-weight: the target has no class"
        return {"class_weight": {classes[resolve_name(name, classes, missing)]: each for name, each in self._weights}}


def _quantiles(text: str) -> float | list[float]:
    try:
        shares = [float(each) for each in text.split(",")]
    except ValueError:
        raise SqlrelError(
            f"--quantile takes a share such as 0.9, or several such as 0.1,0.5,0.9; not {text!r}."
        ) from None
    return shares if shares[1:] else shares[0]


def _class_and_weight(text: str) -> tuple[str, float]:
    try:
        name, weight = text.rsplit("=", 1)
        return name, float(weight)
    except ValueError:
        raise SqlrelError(
            f"--class-weight takes CLASS=WEIGHT, such as true=5, or 'balanced' alone, not {text!r}."
        ) from None
