"""Shares one `--time-limit` among the fits of a command."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlrel.budget import clock
from sqlrel.errors import SqlrelError, SqlrelWarning, warn

_LEAST_SECONDS = 0.01  # with no time left, a fit still takes its first step
_FITTING_SHARE = 0.8  # of a split's time; the rest scores its held-out examples
_SEARCHING_SHARE = 0.65  # for the held-out fits, where the saved model only refits the last one's features


class CommandClock:
    def __init__(self, seconds: float | None, settings: list[str] | None) -> None:
        if seconds is not None and not 0 < seconds < math.inf:
            raise SqlrelError(f"--time-limit must be a number of seconds above 0, not {seconds:g}.")
        if seconds and any(setting.startswith("time_limit=") for setting in settings or ()):
            raise SqlrelError("Give --time-limit for the whole command or --set time_limit for each fit, not both.")
        self._seconds, self._started = seconds, clock()

    @contextmanager
    def fitting(self, estimator: Any, is_scored: bool) -> Iterator[None]:
        """For the model that is kept. It gets all the time left, or half if held-out fits follow."""
        with self._keeping(estimator, 0.5 if is_scored else 1):
            yield

    @contextmanager
    def scoring(self, estimator: Any, n_splits: int, is_quiet: bool) -> Iterator[None]:
        """For the held-out fits, which share the time left. `is_quiet` drops their other warnings."""
        with self._holding_out(estimator, _FITTING_SHARE / n_splits, is_quiet):
            yield

    @contextmanager
    def searching(self, estimator: Any, n_splits: int) -> Iterator[None]:
        """For held-out fits that come before the kept model, which will repeat their warnings."""
        own_limit = estimator.time_limit
        try:
            with self._holding_out(estimator, _SEARCHING_SHARE / n_splits, is_quiet=True):
                yield
        finally:
            estimator.set_params(time_limit=own_limit)

    @contextmanager
    def refitting(self, estimator: Any, scored: Any) -> Iterator[None]:
        """For the kept model, with the features of `scored`. It remembers that search's limit, for later ones."""
        with self._keeping(estimator, _FITTING_SHARE):
            yield
        estimator.set_params(time_limit=scored.time_limit)
        estimator.amend(options=estimator.stored_options())

    @contextmanager
    def _keeping(self, estimator: Any, share: float) -> Iterator[None]:
        with self._limiting(estimator, share, is_quiet=False) as cuts:
            yield
        if cuts:
            from sqlrel.estimators.budgeted import cut_short

            warn(finding := cut_short("--time-limit"))
            reworded = (finding if each.kind == finding.kind else each for each in estimator.findings_)
            estimator.findings_[:] = list(dict.fromkeys(reworded))
            estimator.amend(findings=tuple(estimator.findings_))

    @contextmanager
    def _holding_out(self, estimator: Any, share: float, is_quiet: bool) -> Iterator[None]:
        with self._limiting(estimator, share, is_quiet) as cuts:
            yield
        if cuts:
            warn("--time-limit cut the held-out fits short, so their score may be too low.")

    @contextmanager
    def _limiting(self, estimator: Any, share: float, is_quiet: bool) -> Iterator[list[Warning | str]]:
        """Yields the warnings of fits cut short. They are held back, as they quote a limit that the user never gave."""
        if self._seconds:
            allowed = max(_LEAST_SECONDS, share * (self._seconds - (clock() - self._started)))
            # More time than the kept model had would flatter it.
            estimator.set_params(time_limit=min(allowed, estimator.time_limit or math.inf))
        cuts: list[Warning | str] = []
        show = warnings.showwarning

        def sort_out(message: Warning | str, category: type[Warning], *where: Any) -> None:
            if self._seconds and (finding := getattr(message, "finding", None)) and finding.kind == "time_limit":
                cuts.append(message)
            elif not (is_quiet and issubclass(category, SqlrelWarning)):
                show(message, category, *where)

        with warnings.catch_warnings():
            warnings.showwarning = sort_out  # type: ignore[assignment]
            yield cuts
