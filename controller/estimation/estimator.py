"""When to identify the plant, and from which part of its history."""

import math
from collections import deque
from collections.abc import Iterator
from itertools import chain

import numpy as np

from lossyloop.controller.estimation.history import History
from lossyloop.controller.estimation.identification import (
    Record,
    Scope,
    default_horizon,
    identify,
    rank_models,
    refine,
)
from lossyloop.controller.estimation.model import Model
from lossyloop.controller.settings import Configuration

WINDOW = 4096  # ticks that a fit takes in, or this many of the observer's time constants over 64
# How much better, as the log of a variance, the newer data alone must predict to start a segment:
CHANGE, FAR = 0.15, 2.5  # after a surprise, and otherwise
HASTE, LEISURE = 0.15, 0.6  # by how much the data grow between fits, before validation and after
SHORTEST = 24  # ticks that a part must have, to be fitted alone
SETTLED = 100  # ticks after a surprise, before they are fitted alone


class Estimator:
    """The data come in segments. A new one begins where the plant has changed."""

    def __init__(self, config: Configuration) -> None:
        settings, scope = (
            config.settings,
            Scope(holds=config.layout.holds, memory=config.settings.stated(config.layout).memory),
        )
        if settings.history is not None:
            scope = scope._replace(orders=range(settings.history + 1, settings.history + 2))
        if (delay := settings.delay_steps) is not None:
            scope = scope._replace(delays=range(math.floor(delay), math.floor(delay) + 1))
        self._scope = scope
        self.start = 0  # the first row of the present segment
        self.onset: int | None = None  # of the last surprise, until it is explained
        self.breaks: deque[int] = deque(
            maxlen=4
        )  # the latest alarms, when the load may have jumped
        self.includes_stop = False
        self.fitted_at = self.not_before = self._searched_at = 0

    def due_at(self, in_haste: bool) -> int:
        """The row of the next fit: when enough has been added to whatever data were last new."""
        age = max(self.fitted_at - max(self.start, self.onset or 0), 0)
        wait = 2 + HASTE * age if in_haste else 16 + LEISURE * age
        return max(self.fitted_at + int(wait), self.not_before)

    def restart(self, row: int) -> None:
        """Forget all before this row."""
        self.start, self.onset, self.fitted_at, self.not_before = row, None, row, 0

    def window(self, model: Model | None) -> int:
        return max(WINDOW, int(WINDOW / 64 * model.smoothing)) if model else 1 << 20

    def fit(self, history: History, old: Model | None = None) -> Iterator[Model]:
        """The segment's models, the best first. If its newer part is far better fitted, of that.

        It is for data with excitation, which is what lets a short part speak for itself. An input
        that acts in the `old` model is kept in the new.
        """
        shown = {j: delay for j, delay in enumerate(old.delays) if old.responds[j]} if old else {}
        scope = self._scope._replace(shown=shown)
        self.fitted_at, start = history.end, max(self.start, history.first)
        # A plant that starts on a stop is not linear until it has left that behind.
        lifted = _last_at_a_stop(history.since(start), first_only=True)
        self.includes_stop = lifted is not None
        if lifted and history.end - lifted >= SHORTEST:
            others = rank_models(history.record(lifted, self.breaks), scope)
            if best := next(others, None):
                self.start, self.includes_stop = lifted, False
                return chain([best], others)
        others = rank_models(history.record(start, self.breaks), scope)
        best, split = next(others, None), self.onset or (start + history.end) // 2
        if min(split - start, history.end - split) >= SHORTEST:
            record = history.record(split, self.breaks)
            newer = next(rest := rank_models(record, scope), None)
            gain = _gain(record, best, newer) if newer else -math.inf
            if gain > (CHANGE if self.onset else FAR):
                self.start, self.onset, best, others = split, None, newer, rest
            elif newer and gain > 0:  # It may be the surer, where the plant began far from linear.
                others = chain(others, [newer])
        return chain([best] if best else [], others)

    def fit_alone(self, history: History, row: int) -> Model | None:
        """The best model of the ticks from this row on."""
        return identify(history.record(row), self._scope)

    def challengers(self, history: History, model: Model) -> Iterator[tuple[Model, int, float]]:
        """Models that may improve on this one, each with the row at which its data start, and how
        much better it predicts them.

        Under feedback alone, a short record fits some simple model of the loop and not the plant.
        So after a surprise the structure is kept. It is searched only in the whole segment, and
        from the model's own order up.
        """
        self.fitted_at = history.end
        if self.onset and _last_at_a_stop(history.since(self.onset)):
            return
        if self.onset and history.end - self.onset > SETTLED:
            record = history.record(self.onset, self.breaks)
            newer = refine(record, model) if model.smoothing else identify(record, self._scope)
            if newer and (gain := _gain(record, model, newer)) > CHANGE:
                yield newer, self.onset, gain
        grown = history.end - self.start > max(
            model.samples, 1.15 * (self._searched_at - self.start)
        )
        if self.start >= history.first and grown:
            self._searched_at = history.end
            orders = range(model.layout.history + 1, self._scope.orders.stop)
            scope = self._scope._replace(orders=orders)
            whole = identify(history.record(self.start, self.breaks), scope)
            if whole:
                yield (
                    whole,
                    self.start,
                    math.log(self.error_ratio(history, model, whole, self.start)),
                )

    @np.errstate(all="ignore")
    def error_ratio(self, history: History, old: Model, new: Model, since: int) -> float:
        """The old model's errors in predicting the ticks from `since` on, over the new one's."""
        record = history.record(max(self.start, history.first), self.breaks)
        since += record.start - max(self.start, history.first)
        ratios = [
            record.prediction_errors(old, horizon, since)
            / record.prediction_errors(new, horizon, since)
            for horizon in (1, default_horizon(new))
        ]
        near, far = np.exp(np.log(ratios).mean(axis=1)).tolist()
        return float(far if near > 0.95 else min(near, far))


@np.errstate(all="ignore")
def _gain(record: Record, old: Model | None, new: Model) -> float:
    """How much better the new model predicts its own record, beyond what fitting it explains."""
    horizon, parameters = default_horizon(new), len(new.rows[0].columns)
    before = record.prediction_errors(old, horizon) if old else math.inf
    chance = 4 * parameters * max(new.smoothing, 1) / new.samples
    return float(np.log(before / record.prediction_errors(new, horizon)).max() - chance)


def _last_at_a_stop(history: History, first_only: bool = False) -> int | None:
    """The last row at which an output lay still at an extreme, where the plant is not linear."""
    y = history.y
    extreme = (y == np.fmin.reduce(y)) | (y == np.fmax.reduce(y))
    extreme &= (y == y[0]) | (not first_only)
    resting = np.flatnonzero((extreme[4:] & extreme[2:-2] & (y[4:] == y[:-4])).any(axis=1))
    return (
        history.first + int(resting[-1]) + 4
        if len(resting) and resting[-1] > SHORTEST / 2
        else None
    )
