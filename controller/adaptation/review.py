"""A review: look over the recent ticks, and rebuild the fit if they call for it."""

from lossyloop.controller.adaptation.changes import apply_change, find_change
from lossyloop.controller.adaptation.orders import HASTY, STRICT, Bounds, best_form, looks_whole
from lossyloop.controller.adaptation.recent import Recent
from lossyloop.controller.fit import Fit, Form, Givens
from lossyloop.controller.learner import FOREVER
from lossyloop.controller.memory import RECENT
from lossyloop.core.layout import Layout

WARY_TICKS = 40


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


def review(
    recent: Recent, fit: Fit, givens: Givens, stated: Layout, alarm: bool, rate: float
) -> Fit:  # fmt: skip
    """Returns `fit` itself where it stands.

    A missing lag can pass for a change and a change for a lag. So a change counts only if the
    best form shows it too, and the form is then chosen again with the change allowed for.
    """
    settings = givens.settings
    # Once ticks are forgotten, the rest might seem to need less than the rig has shown.
    least = fit.form.layout if recent.first > 0 or fit.form.eras else stated
    early = recent.end < WARY_TICKS and is_wary(givens, fit.form, recent.end)
    head_start = HASTY if early or least != stated else STRICT
    bounds = Bounds(least, settings.history is None, settings.delay_steps is None, head_start)

    def reformed(fit: Fit) -> Fit:
        if is_plain(fit.form) and looks_whole(recent, fit.form, head_start):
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
