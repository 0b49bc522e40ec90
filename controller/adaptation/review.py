"""A review: look over the recent ticks, and rebuild the fit if they call for it."""

import numpy as np

from lossyloop.controller.adaptation.changes import apply_change, find_change
from lossyloop.controller.adaptation.orders import (
    HASTY,
    MARGIN,
    STRICT,
    Bounds,
    best_form,
    looks_whole,
)
from lossyloop.controller.adaptation.recent import Recent
from lossyloop.controller.fit import Fit, Form, Givens
from lossyloop.controller.learner import FOREVER
from lossyloop.controller.memory import RECENT
from lossyloop.core.layout import Layout

WARY_TICKS = 40
AMPLE = 256  # ticks after a change, before the layout may shrink again


def is_plain(form: Form) -> bool:
    """Whether nothing has yet been found or told that the papers' plant does not have."""
    return not (form.constant or form.layout.history or form.layout.memory or form.eras)


def is_wary(givens: Givens, form: Form, rows: int) -> bool:
    """Whether a missed delay is likelier, or costs more, than a lag taken on by mistake.

    With no gain to fall back on, it makes the first ticks run away. A mistake is undone later.
    """
    return form.constant or (givens.settings.initial_gain is None and rows < WARY_TICKS)


def next_review(givens: Givens, form: Form, rows: int) -> int:
    """Often at first. In the end only an alarm brings one."""
    if not is_plain(form) or is_wary(givens, form, rows):
        return FOREVER if rows >= RECENT else min(max(rows + 1 + rows // 4, 6), RECENT)
    return FOREVER if rows >= 1024 else 4 * rows if rows >= 64 else max(2 * rows, 16)


@np.errstate(all="ignore")  # Evidence that overflows is no evidence.
def review(
    recent: Recent, fit: Fit, givens: Givens, stated: Layout, alarm: bool, rate: float
) -> Fit:  # fmt: skip
    """Returns `fit` itself where it stands.

    A missing lag can pass for a change and a change for a lag. So a change counts only if the
    best form shows it too, and the form is then chosen again with the change allowed for.
    """

    def reformed(fit: Fit) -> Fit:
        bounds = _bounds(recent, fit.form, givens, stated)
        if looks_whole(recent, fit.form, bounds.head_start):
            return fit
        form = best_form(recent, fit.form, bounds)
        if form.layout.columns > fit.form.layout.columns:
            form = form._replace(eras=tuple(era._replace(sure=False) for era in form.eras))
        return fit if form == fit.form else recent.refit(givens, form, rate)

    trial = reformed(fit)
    if not alarm or (change := find_change(recent, trial)) is None:
        return trial
    if trial is not fit and (change := find_change(recent, fit)) is None:
        return trial
    return reformed(apply_change(recent, fit, change, givens, rate))


def _bounds(recent: Recent, form: Form, givens: Givens, stated: Layout) -> Bounds:
    # Once ticks are forgotten, the rest might seem to need less than the rig has shown.
    forgotten = recent.first > 0 or any(recent.end - era.start < AMPLE for era in form.eras)
    least, settings = form.layout if forgotten else stated, givens.settings
    early = recent.end < WARY_TICKS and is_wary(givens, form, recent.end)
    strict = least == stated and not form.constant
    head_start = HASTY if early else STRICT if strict else 2 * MARGIN
    return Bounds(least, settings.history is None, settings.delay_steps is None, head_start)
